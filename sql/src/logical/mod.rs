//! From a query to DataFusion's logical plan, with nodes of our own for windows and versioned tables.

mod as_of;
mod distinct_on;
mod group_windows;
mod optimize;
mod planner;
mod rewrite;
mod size;
mod table_functions;
mod unnest;
mod windows;

pub(crate) use as_of::AsOf;
pub(crate) use optimize::{analyze, optimize};
pub(crate) use planner::{Planner, Relation};
pub(crate) use windows::{WindowKind, Windowing, interval_millis};
