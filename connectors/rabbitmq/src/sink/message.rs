use std::collections::BTreeMap;

use leister_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::protocol::message::{
    APPLICATION_PROPERTIES, CONTENT_TYPE, CORRELATION_ID, CREATION_TIME, LIST, MAP, MESSAGE_ID, NULL,
    PROPERTIES, STRING, SYMBOL, TIMESTAMP, write_body, write_section, write_text,
};

/// A message for a [`RabbitSink`](crate::RabbitSink).
///
/// ```
/// let ride = leister_rabbitmq::RabbitMessage::new("matched").message_id("ride-7").header("region", "north");
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RabbitMessage {
    #[serde(with = "serde_bytes")]
    body: Vec<u8>,
    properties: Properties,
    headers: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Properties {
    message_id: Option<String>,
    correlation_id: Option<String>,
    content_type: Option<String>,
    millis: Option<i64>,
}

impl RabbitMessage {
    /// A message with this body and nothing else.
    pub fn new(body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), properties: Properties::default(), headers: BTreeMap::new() }
    }

    /// Sets its id.
    #[must_use]
    pub fn message_id(mut self, id: impl Into<String>) -> Self {
        self.properties.message_id = Some(id.into());
        self
    }

    /// Sets its correlation id.
    #[must_use]
    pub fn correlation_id(mut self, id: impl Into<String>) -> Self {
        self.properties.correlation_id = Some(id.into());
        self
    }

    /// Sets the media type of its body.
    #[must_use]
    pub fn content_type(mut self, media_type: impl Into<String>) -> Self {
        self.properties.content_type = Some(media_type.into());
        self
    }

    /// Sets its time of creation.
    #[must_use]
    pub fn timestamp(mut self, timestamp: Timestamp) -> Self {
        self.properties.millis = Some(timestamp.as_millis());
        self
    }

    /// Sets a header, which AMQP 1.0 calls an application property.
    #[must_use]
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    pub(super) fn write(&self, out: &mut Vec<u8>) {
        if self.properties != Properties::default() {
            write_section(out, PROPERTIES, LIST, |out| self.properties.write(out));
        }
        if !self.headers.is_empty() {
            write_section(out, APPLICATION_PROPERTIES, MAP, |out| {
                out.extend((2 * self.headers.len() as u32).to_be_bytes());
                let texts = self.headers.iter().flat_map(|(name, value)| [name, value]);
                texts.for_each(|text| write_text(out, STRING, text));
            });
        }
        write_body(out, |out| out.extend_from_slice(&self.body));
    }
}

impl Properties {
    fn write(&self, out: &mut Vec<u8>) {
        out.extend((CREATION_TIME as u32 + 1).to_be_bytes());
        for index in 0..CREATION_TIME {
            match (index, &self.message_id, &self.correlation_id, &self.content_type) {
                (MESSAGE_ID, Some(id), ..) | (CORRELATION_ID, _, Some(id), _) => write_text(out, STRING, id),
                (CONTENT_TYPE, .., Some(media_type)) => write_text(out, SYMBOL, media_type),
                _ => out.push(NULL),
            }
        }
        match self.millis {
            Some(millis) => out.extend([TIMESTAMP].into_iter().chain(millis.to_be_bytes())),
            None => out.push(NULL),
        }
    }
}
