//! The functions that a query can call: DataFusion's, Flink's spellings, and the job's own.

mod checked;
mod flink;
mod macros;
mod registry;
mod scalar;

pub(crate) use checked::check_arithmetic;
pub(crate) use macros::{Macros, cast};
pub(crate) use registry::{AS_OF, Functions, PROCTIME, WINDOW_BOUNDS, WINDOW_KINDS};
pub(crate) use scalar::scalar;
