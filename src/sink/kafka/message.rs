use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most that Kafka's framing adds to a message, and to each of its headers.
const MESSAGE_FRAME: usize = 100;
const HEADER_FRAME: usize = 10;

/// A message for a [`KafkaSink`](super::KafkaSink).
///
/// ```
/// use leister::sink::KafkaMessage;
///
/// let ride = KafkaMessage::new("matched").key("ride-7").header("region", "north");
/// assert_ne!(ride, KafkaMessage::tombstone("ride-7"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct KafkaMessage {
    key: Option<ByteBuf>,
    value: Option<ByteBuf>,
    headers: Vec<(String, ByteBuf)>,
    timestamp: Option<i64>,
}

impl KafkaMessage {
    /// A message with this value and no key.
    pub fn new(value: impl Into<Vec<u8>>) -> Self {
        Self { key: None, value: Some(ByteBuf::from(value)), headers: Vec::new(), timestamp: None }
    }

    /// A message with a null value, which deletes its key from a compacted topic.
    pub fn tombstone(key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(ByteBuf::from(key)), value: None, headers: Vec::new(), timestamp: None }
    }

    /// Sets the key, which picks the partition as it does in Kafka's Java client.
    #[must_use]
    pub fn key(self, key: impl Into<Vec<u8>>) -> Self {
        Self { key: Some(ByteBuf::from(key)), ..self }
    }

    /// Adds a header.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<Vec<u8>>) -> Self {
        self.headers.push((name.into(), ByteBuf::from(value)));
        self
    }

    /// Sets the time, which must be after the start of 1970. The default is the time of sending.
    #[must_use]
    pub fn timestamp(self, timestamp: crate::time::Timestamp) -> Self {
        Self { timestamp: Some(timestamp.as_millis()), ..self }
    }

    /// Why Kafka could never take this message.
    pub(super) fn flaw(&self, max_bytes: usize) -> Option<String> {
        let len = |bytes: &Option<ByteBuf>| bytes.as_ref().map_or(0, |bytes| bytes.len());
        let headers: usize =
            self.headers.iter().map(|(name, value)| HEADER_FRAME + name.len() + value.len()).sum();
        let size = MESSAGE_FRAME + len(&self.key) + len(&self.value) + headers;
        if size > max_bytes {
            return Some(format!(
                "it takes {size} bytes and the limit is {max_bytes}; raise the sink's property \
                 `message.max.bytes` and the topic's `max.message.bytes`"
            ));
        }
        let time = self.timestamp.filter(|time| *time <= 0)?;
        Some(format!("its timestamp is {time}; give it one after 1970, or none"))
    }

    pub(super) fn record<'a>(&'a self, topic: &'a str) -> BaseRecord<'a, Vec<u8>, Vec<u8>> {
        let add = |headers: OwnedHeaders, (name, value): &(String, ByteBuf)| {
            headers.insert(Header { key: name, value: Some(value.as_slice()) })
        };
        BaseRecord {
            key: self.key.as_deref(),
            payload: self.value.as_deref(),
            timestamp: self.timestamp,
            headers: (!self.headers.is_empty()).then(|| self.headers.iter().fold(OwnedHeaders::new(), add)),
            ..BaseRecord::to(topic)
        }
    }
}

#[cfg(test)]
mod tests {
    use super::KafkaMessage;

    #[test]
    fn a_message_in_an_outbox_of_format_1_is_read() {
        let stored = b"\x84\xa3key\xc4\x01k\xa5value\xc0\xa7headers\x91\x92\xa1h\xc4\x01v\xa9timestamp\x07";
        let headers = vec![("h".to_owned(), b"v".to_vec().into())];
        let message = KafkaMessage { headers, timestamp: Some(7), ..KafkaMessage::tombstone("k") };
        assert_eq!(rmp_serde::from_slice::<KafkaMessage>(stored).unwrap(), message);
    }
}
