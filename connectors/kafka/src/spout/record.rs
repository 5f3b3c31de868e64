use std::sync::Arc;

use leister_core::spout::Piece;
use leister_core::time::Timestamp;
use leister_core::{Error, Text};
use rdkafka::Message;
use rdkafka::message::BorrowedMessage;
use serde::{Deserialize, Serialize};

use crate::client;

/// A record that a [`KafkaSpout`](super::KafkaSpout) has read.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KafkaRecord {
    /// Its topic.
    pub topic: Text,
    /// Its partition in the topic.
    pub partition: i32,
    /// Its offset in the partition.
    pub offset: i64,
    /// The time that its producer or the broker gave it.
    pub timestamp: Option<Timestamp>,
    /// Its key, unless that is null.
    #[serde(with = "serde_bytes")]
    pub key: Option<Vec<u8>>,
    /// Its value. `None` is a tombstone, which is not the same as an empty value.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
    /// Its headers, in order. A name may repeat.
    pub headers: Vec<KafkaHeader>,
}

/// A header of a [`KafkaRecord`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct KafkaHeader {
    /// Its name. Bytes that are not UTF-8 become U+FFFD.
    pub name: Text,
    /// Its value, unless that is null.
    #[serde(with = "serde_bytes")]
    pub value: Option<Vec<u8>>,
}

impl KafkaRecord {
    pub(super) fn copy_of(topic: &Text, message: &BorrowedMessage<'_>) -> Self {
        let header = |(name, value): (&[u8], Option<&[u8]>)| KafkaHeader {
            name: Text::from(&*String::from_utf8_lossy(name)),
            value: value.map(Vec::from),
        };
        Self {
            topic: topic.clone(),
            partition: message.partition(),
            offset: message.offset(),
            timestamp: message.timestamp().to_millis().map(Timestamp::from_millis),
            key: message.key().map(Vec::from),
            value: message.payload().map(Vec::from),
            headers: client::headers(message).map(header).collect(),
        }
    }

    /// How many bytes count against a batch's room.
    pub(super) fn size(&self) -> usize {
        let len = |bytes: &Option<Vec<u8>>| bytes.as_ref().map_or(0, Vec::len);
        let headers: usize = self.headers.iter().map(|header| header.name.len() + len(&header.value)).sum();
        len(&self.key) + len(&self.value) + headers
    }
}

/// Makes the piece of some records of the partition with this name.
pub(super) type MakePiece<'a, T> = &'a mut dyn FnMut(Arc<str>, Vec<KafkaRecord>) -> Result<Piece<T>, Error>;

/// The piece that emits them as they are.
pub(super) fn piece(partition: Arc<str>, records: Vec<KafkaRecord>) -> Result<Piece<KafkaRecord>, Error> {
    Ok(Piece::new(partition, records.len(), |out| {
        records.into_iter().for_each(|record| out.emit(record));
        Ok(())
    }))
}
