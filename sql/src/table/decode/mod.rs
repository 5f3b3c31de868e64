//! Reads a record of any format straight into the bytes of a row.

mod assemble;
mod plan;
mod record;
mod scalar;
mod times;

pub(super) use plan::{Rules, Syntax};
pub(super) use record::RowSeed;
pub(super) use times::{Clock, Clocks};
