//! Sources of tuples, and the trait for adding your own.

#[cfg(feature = "files")]
mod file;
#[cfg(feature = "kafka")]
mod kafka;
mod push;
#[cfg(feature = "files")]
mod stdin;

#[cfg(feature = "files")]
pub use file::{FileSpout, Line};
#[cfg(feature = "kafka")]
pub use kafka::{KafkaHeader, KafkaRecord, KafkaSpout, StartAt};
pub use leister_core::spout::*;
pub use push::{PushSpout, Pusher, TrySendError};
#[cfg(feature = "files")]
pub use stdin::StdinSpout;
