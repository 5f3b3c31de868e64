//! How records are written in files and messages, for any spout or sink.

pub use leister_formats::{DataType, Field, Format, Place, RecordSeed, Schema, WriteFormat, with_digits};
#[cfg(all(feature = "avro", feature = "kafka"))]
pub use leister_kafka::SchemaRegistry;
