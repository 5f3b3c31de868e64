//! Leister's spout and sink for Kafka.
//!
//! A job depends on `leister` with its `kafka` feature, which re-exports all of this.

#[cfg(feature = "avro")]
mod avro;
mod client;
mod sink;
mod spout;

#[cfg(feature = "avro")]
pub use avro::SchemaRegistry;
pub use sink::{KafkaMessage, KafkaSink};
pub use spout::{KafkaHeader, KafkaRecord, KafkaSpout, StartAt, TypedKafkaSpout};
