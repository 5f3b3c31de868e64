use leister_core::Text;
use leister_core::time::Timestamp;
use serde::{Deserialize, Serialize};

/// A message that a spout has read from a stream or a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RabbitRecord {
    /// Its stream or queue.
    pub source: Text,
    /// Its offset, if it is from a stream.
    pub offset: Option<u64>,
    /// The time that its publisher gave it, or else the time at which its stream stored it.
    pub timestamp: Option<Timestamp>,
    /// The id that its publisher gave it, as text.
    pub message_id: Option<Text>,
    /// Its correlation id, as text.
    pub correlation_id: Option<Text>,
    /// The media type of its body.
    pub content_type: Option<Text>,
    /// Its routing key, if it came through an exchange.
    pub routing_key: Option<Text>,
    /// Whether its queue has delivered it before, so that it may have been counted.
    pub redelivered: bool,
    /// Its headers, or application properties. Those that hold a list, a table, a decimal or nothing are left out.
    pub headers: Vec<RabbitHeader>,
    /// Its body.
    #[serde(with = "serde_bytes")]
    pub body: Vec<u8>,
}

/// A header of a [`RabbitRecord`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct RabbitHeader {
    /// Its name.
    pub name: Text,
    /// Its value. Numbers and booleans are spelled as text, and times as milliseconds since 1970.
    #[serde(with = "serde_bytes")]
    pub value: Vec<u8>,
}
