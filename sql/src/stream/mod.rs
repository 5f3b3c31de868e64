//! Builds a topology from plans, with the library's public verbs.

mod aggregate;
mod builder;
mod distinct;
mod join;
mod nodes;
mod order;
mod sinks;
mod sources;
mod view;
mod windows;

pub(crate) use builder::{Builder, Placement, StateInfo, stored_name};
pub(crate) use view::View;
