//! Exactly-once stream aggregation with millisecond queries, as a library.

mod drpc;
pub mod metrics;
mod pending;
pub mod sink;
pub mod spout;
pub mod store;
pub mod testing;

pub use drpc::Answer;
pub use leister_dsl::{Data, Error, ErrorKind, Guarantee, Key, Rejected, Text, Txid, Value};
pub use pending::Pending;
