//! Outputs that show each batch after its commit, and the trait for adding your own.

mod collect;

pub use collect::CollectSink;
pub use leister_core::sink::*;
#[cfg(feature = "files")]
pub use leister_files::FileSink;
pub use leister_files::StdoutSink;
#[cfg(feature = "kafka")]
pub use leister_kafka::{KafkaMessage, KafkaSink};
#[cfg(feature = "files")]
pub use leister_lake::{ObjectSink, PartitionPath};
#[cfg(feature = "opensearch")]
pub use leister_opensearch::{OpenSearchChangeSink, OpenSearchSink};
#[cfg(feature = "postgres")]
pub use leister_postgres::{PostgresChangeSink, PostgresSink};
#[cfg(feature = "rabbitmq")]
pub use leister_rabbitmq::{RabbitMessage, RabbitSink};
