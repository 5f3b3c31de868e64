//! Outputs that show each batch after its commit, and the trait for adding your own.

mod collect;
#[cfg(feature = "files")]
mod file;
#[cfg(feature = "kafka")]
mod kafka;
mod stdout;

pub use collect::CollectSink;
#[cfg(feature = "files")]
pub use file::FileSink;
#[cfg(feature = "kafka")]
pub use kafka::{KafkaMessage, KafkaSink};
pub use leister_core::sink::*;
#[cfg(feature = "postgres")]
pub use leister_postgres::PostgresSink;
pub use stdout::StdoutSink;
