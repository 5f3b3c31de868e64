//! Outputs that show each batch after its commit, and the trait for adding your own.

mod collect;
#[cfg(feature = "kafka")]
mod kafka;

pub use collect::CollectSink;
#[cfg(feature = "kafka")]
pub use kafka::{KafkaMessage, KafkaSink};
pub use leister_core::sink::*;
#[cfg(feature = "files")]
pub use leister_files::FileSink;
pub use leister_files::StdoutSink;
#[cfg(feature = "postgres")]
pub use leister_postgres::PostgresSink;
