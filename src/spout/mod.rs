//! Sources of tuples, and the trait for adding your own.

#[cfg(feature = "kafka")]
mod kafka;
mod push;

#[cfg(feature = "kafka")]
pub use kafka::{KafkaHeader, KafkaRecord, KafkaSpout, StartAt};
pub use leister_core::spout::*;
#[cfg(feature = "files")]
pub use leister_files::{FileSpout, Line, StdinSpout};
pub use push::{PushSpout, Pusher, TrySendError};
