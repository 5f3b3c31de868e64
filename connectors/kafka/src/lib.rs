//! Leister's spout and sink for Kafka.
//!
//! A job depends on `leister` with its `kafka` feature, which re-exports all of this.

mod client;
mod sink;
mod spout;

pub use sink::{KafkaMessage, KafkaSink};
pub use spout::{KafkaHeader, KafkaRecord, KafkaSpout, StartAt};
