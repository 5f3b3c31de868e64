//! The verbs, aggregators and traits of Leister, the plan that they build, and its operators.
//!
//! Depend on `leister`, which re-exports what users need.

pub mod aggregate;
mod clock;
#[cfg(doctest)]
mod compile_fail;
mod data;
mod emitter;
mod error;
#[doc(hidden)]
pub mod exec;
mod grouped;
mod guarantee;
#[doc(hidden)]
pub mod plan;
mod rejected;
pub mod sink;
pub mod spout;
pub mod state;
pub mod store;
mod stream;
mod text;
pub mod time;
mod timestamp;
mod topology;
mod verbs;

pub use data::{Data, Key, Value};
pub use emitter::Emitter;
pub use error::{Error, ErrorKind};
pub use grouped::{GroupedStream, KeyRef, KeyedEmitter};
pub use guarantee::Guarantee;
pub use rejected::Rejected;
pub use stream::Stream;
pub use text::Text;
pub use topology::Topology;
pub use verbs::{Function, Partition};

/// The number of a batch. Txids count from 1 without gaps; 0 means that nothing has committed.
pub type Txid = u64;
