//! Turns spooled messages into tuples, on the workers.

use std::fmt::Write;
use std::net::SocketAddr;
use std::ops::Deref;
use std::sync::Arc;

use leister_core::spout::SpoutEmitter;
use leister_core::time::{TimeFormat, Timestamp};
use leister_core::{Error, ErrorKind, Rejected};
use leister_formats::{Format, MessageDecoder, Place};
use serde::{Deserialize, Serialize};

use crate::spool::{Message, Messages, Origin, Shape};

/// What a [`SocketSpout`](crate::SocketSpout) has received, from whom and when. It derefs to its value.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Received<T> {
    /// The line, record or syslog message.
    pub value: T,
    /// Where its connection or datagram came from.
    pub sender: SocketAddr,
    /// When it was read from the socket. A replay has the same time.
    pub received: Timestamp,
    /// Its place in the spool, counted from 0.
    pub number: u64,
}

impl<T> Deref for Received<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Reads a message's text, given when it came and the zone of its times.
pub(crate) type Parse<T> = fn(&str, Timestamp, Option<&TimeFormat>) -> Result<T, String>;

pub(crate) enum Decoder<T> {
    Text(Parse<T>, Option<TimeFormat>),
    Records(Box<MessageDecoder<T>>),
}

impl<T> Decoder<T> {
    pub(crate) fn of_format(format: &Format<T>) -> Result<Self, Error> {
        if format.has_blocks() {
            return Err(Error::new(ErrorKind::Config, "Parquet and Avro cannot be sent as lines"));
        }
        Ok(Self::Records(Box::new(MessageDecoder::new(format)?)))
    }

    pub(crate) fn emit(&self, mut messages: Messages, out: &mut SpoutEmitter<'_, Received<T>>) {
        let mut name = None;
        while let Some(message) = messages.pop() {
            let Message { number, origin: Origin { sender, received }, .. } = message;
            name.take_if(|(named, _)| *named != sender);
            let (_, source) = name.get_or_insert_with(|| (sender, Arc::<str>::from(sender.to_string())));
            match self.decode(&message, Place::new(source, number)) {
                Ok(value) => out.emit(Received { value, sender, received, number }),
                // An empty line is no record.
                Err(_) if message.shape == Shape::Whole && message.bytes.trim_ascii().is_empty() => {}
                Err(rejected) => out.reject(rejected),
            }
        }
    }

    fn decode(&self, message: &Message<'_>, place: Place<'_>) -> Result<T, Rejected<String>> {
        let reject =
            |cause: &str| Rejected::new(escaped(message.bytes), cause).at(&**place.source, place.line);
        match (message.shape, self) {
            (Shape::Overlong, _) => Err(reject("this is part of a message that is longer than the limit")),
            (Shape::Cut, _) => Err(reject("the connection ended in the middle of the message")),
            (Shape::Whole, Self::Text(parse, zone)) => {
                let text =
                    str::from_utf8(message.bytes).map_err(|_| reject("the message is not valid UTF-8"))?;
                let text = text.strip_prefix('\u{feff}').unwrap_or(text);
                parse(text, message.origin.received, zone.as_ref()).map_err(|cause| reject(&cause))
            }
            (Shape::Whole, Self::Records(records)) => {
                records.decode(message.bytes, place).map_err(|rejected| {
                    // The spool is the only copy, so no byte may be replaced.
                    let is_lossy = rejected.tuple.contains(char::REPLACEMENT_CHARACTER);
                    if is_lossy { reject(&rejected.cause) } else { rejected }
                })
            }
        }
    }
}

/// Writes each byte that is not UTF-8 as `\xNN`.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        let _ = write!(text, "{}{}", chunk.valid(), chunk.invalid().escape_ascii());
    }
    text
}
