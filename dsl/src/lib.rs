//! The verbs, aggregators and traits of Leister, and the plan that they build.
//!
//! This crate starts no thread and does no I/O. Depend on `leister`, which re-exports what users need.

mod data;
mod error;
mod guarantee;
mod rejected;
pub mod sink;
pub mod spout;
pub mod store;
mod text;

pub use data::{Data, Key, Value};
pub use error::{Error, ErrorKind};
pub use guarantee::Guarantee;
pub use rejected::Rejected;
pub use text::Text;

/// The number of a batch. Txids count from 1 without gaps; 0 means that nothing has committed.
pub type Txid = u64;
