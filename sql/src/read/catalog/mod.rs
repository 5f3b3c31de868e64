//! The job's views, listed as PostgreSQL lists its tables: as much of its catalog as psql and drivers ask for.

mod dialect;
mod tables;
mod types;

pub(crate) use dialect::SERVER_VERSION;
pub(super) use dialect::translate;
pub(super) use tables::add_to;
pub(crate) use types::{postgres_type, type_of_parameter};
