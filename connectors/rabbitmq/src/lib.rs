//! Leister's spouts and sink for RabbitMQ.
//!
//! A job depends on `leister` with its `rabbitmq` feature, which re-exports all of this.

mod broker;
mod decoding;
mod protocol;
mod queue;
mod record;
mod sink;
mod stream;

pub use broker::RabbitMq;
pub use queue::RabbitQueueSpout;
pub use record::{RabbitHeader, RabbitRecord};
pub use sink::{RabbitMessage, RabbitSink};
pub use stream::RabbitStreamSpout;
