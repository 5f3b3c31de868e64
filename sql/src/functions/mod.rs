//! The functions that a query can call: DataFusion's, Flink's spellings, and the job's own.

mod checked;
mod closures;
mod flink;
mod json;
mod macros;
mod registry;
mod scalar;
mod spellings;

pub(crate) use checked::check_arithmetic;
pub use closures::ScalarFunction;
pub(crate) use flink::check_pattern;
pub(crate) use macros::{Macros, cast};
pub(crate) use registry::{AS_OF, Functions, PROCTIME, WINDOW_BOUNDS, WINDOW_KINDS, proctime};
pub(crate) use scalar::scalar;
pub(crate) use spellings::near_spellings;
