use std::collections::HashSet;

use leister_core::{Change, net_changes};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

/// The most that Kafka's framing adds to a message, and to each of its headers, as the client counts it.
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
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    pub fn timestamp(self, timestamp: leister_core::time::Timestamp) -> Self {
        Self { timestamp: Some(timestamp.as_millis()), ..self }
    }

    pub(super) fn has_key(&self) -> bool {
        self.key.is_some()
    }

    pub(super) fn millis(&self) -> Option<i64> {
        self.timestamp
    }

    /// The size that is held against the client's limit.
    pub(super) fn framed_size(&self) -> usize {
        let len = |bytes: &Option<ByteBuf>| bytes.as_ref().map_or(0, |bytes| bytes.len());
        let headers: usize =
            self.headers.iter().map(|(name, value)| HEADER_FRAME + name.len() + value.len()).sum();
        MESSAGE_FRAME + len(&self.key) + len(&self.value) + headers
    }

    /// Its size as the first record of a batch, in version 2 of Kafka's format.
    pub(super) fn record_size(&self) -> usize {
        let varint = |number: usize| (2 * number).max(1).ilog2() as usize / 7 + 1;
        let sized = |len: usize| varint(len) + len;
        let field = |bytes: &Option<ByteBuf>| sized(bytes.as_ref().map_or(0, |bytes| bytes.len()));
        let headers: usize =
            self.headers.iter().map(|(name, value)| sized(name.len()) + sized(value.len())).sum();
        // The attributes, and the differences in time and offset, take a byte each.
        sized(3 + field(&self.key) + field(&self.value) + varint(self.headers.len()) + headers)
    }

    /// The time moves to a header, since it may be what was refused.
    pub(super) fn dead_letter(&self, topic: &str, cause: &str) -> Self {
        let letter = Self { timestamp: None, ..self.clone() };
        let letter = letter.header("leister.topic", topic).header("leister.cause", cause);
        match self.timestamp {
            Some(millis) => letter.header("leister.timestamp", millis.to_string()),
            None => letter,
        }
    }

    /// The delivery report will carry `number`.
    pub(super) fn record<'a>(
        &'a self,
        topic: &'a str,
        number: usize,
    ) -> BaseRecord<'a, Vec<u8>, Vec<u8>, usize> {
        let add = |headers: OwnedHeaders, (name, value): &(String, ByteBuf)| {
            headers.insert(Header { key: name, value: Some(value.as_slice()) })
        };
        BaseRecord {
            key: self.key.as_deref(),
            payload: self.value.as_deref(),
            timestamp: self.timestamp,
            headers: (!self.headers.is_empty()).then(|| self.headers.iter().fold(OwnedHeaders::new(), add)),
            ..BaseRecord::with_opaque_to(topic, number)
        }
    }
}

/// The messages that apply a commit's changes: a tombstone for each key that only loses a row, and the new rows.
pub(super) fn upserts(changes: Vec<Change<KafkaMessage>>) -> Vec<KafkaMessage> {
    let [mut messages, inserted] = net_changes(changes);
    let mut keys: HashSet<_> = inserted.iter().map(|message| message.key.clone()).collect();
    messages.retain(|message| keys.insert(message.key.clone()));
    messages.iter_mut().for_each(|message| message.value = None);
    messages.extend(inserted);
    messages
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
