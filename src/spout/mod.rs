//! Sources of tuples, and the trait for adding your own.

mod push;

pub use leister_core::spout::*;
#[cfg(feature = "files")]
pub use leister_files::{FileSpout, Line, StdinSpout, TypedStdinSpout};
#[cfg(feature = "kafka")]
pub use leister_kafka::{KafkaHeader, KafkaRecord, KafkaSpout, StartAt, TypedKafkaSpout};
#[cfg(feature = "files")]
pub use leister_lake::ObjectSpout;
pub use push::{PushSpout, Pusher, TrySendError};
