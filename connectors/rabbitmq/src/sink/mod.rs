//! Writes to a stream. Rows wait in the outbox, and are sent after the commit with ids by which the broker drops
//! repeats. That also disarms an older run: all that it can still send is a commit that its successor has sent.

mod message;
mod outbox;
mod producer;

use std::fmt;

use leister_core::remote::config_error;
use leister_core::sink::{Close, Delivery, Publish, Recover, Sink, Stage, Tick};
use leister_core::{Error, ErrorKind};
pub use message::RabbitMessage;
use producer::Producer;
use serde::Serialize;

use crate::broker::{RabbitMq, STREAM, check_name, outage};
use crate::protocol::message::write_body;

/// The broker takes 255 bytes, of which the sink needs some.
const MAX_PRODUCER_NAME: usize = 230;

type Encode<T> = fn(&T, &mut Vec<u8>) -> serde_json::Result<()>;

/// Writes each commit's rows to a RabbitMQ stream, exactly once and in order.
///
/// ```
/// use leister::sink::{Delivery, Sink};
/// use leister_rabbitmq::RabbitSink;
///
/// let sink = RabbitSink::<(String, u64)>::json("rabbitmq-stream://localhost", "counts");
/// assert_eq!(sink.delivery(), Delivery::ExactlyOnce);
/// ```
pub struct RabbitSink<T = RabbitMessage> {
    broker: RabbitMq,
    stream: String,
    producer_name: Option<String>,
    skip_lost: bool,
    encode: Encode<T>,
    producer: Option<Producer>,
}

impl RabbitSink {
    /// A sink for messages that you put together. The stream must exist.
    pub fn new(broker: impl Into<RabbitMq>, stream: impl Into<String>) -> Self {
        Self::encoding(broker.into(), stream.into(), |message, out| {
            message.write(out);
            Ok(())
        })
    }
}

impl<T> RabbitSink<T> {
    /// A sink that sends each row as a JSON value.
    pub fn json(broker: impl Into<RabbitMq>, stream: impl Into<String>) -> Self
    where
        T: Serialize,
    {
        Self::encoding(broker.into(), stream.into(), |row, out| {
            write_body(out, |out| serde_json::to_writer(out, row))
        })
    }

    fn encoding(broker: RabbitMq, stream: String, encode: Encode<T>) -> Self {
        Self { broker, stream, producer_name: None, skip_lost: false, encode, producer: None }
    }

    /// The name under which the stream remembers what the sink has published. No other sink of the stream may use it.
    /// The default is `leister.<topology>.<sink>`.
    #[must_use]
    pub fn producer_name(mut self, name: impl Into<String>) -> Self {
        self.producer_name = Some(name.into());
        self
    }

    /// Goes on when the stream has lost rows that it had confirmed. Without this the topology stops.
    #[must_use]
    pub fn skip_lost_rows(mut self) -> Self {
        self.skip_lost = true;
        self
    }

    fn send(&mut self, outbox: &[u8]) -> anyhow::Result<()> {
        // A failure leaves no producer: ids that came after a gap would make the broker drop what fills it.
        let mut producer = self.producer.take().ok_or_else(not_connected)?;
        producer.publish(outbox).map_err(|error| error.at(&producer.place))?;
        self.producer = Some(producer);
        Ok(())
    }
}

fn not_connected() -> Error {
    outage("the RabbitMQ sink is not connected")
}

impl<T: 'static> Sink<T> for RabbitSink<T> {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.producer = None;
        check_name("stream", &self.stream)?;
        let default = || format!("leister.{}.{}", context.topology, context.name);
        let name = self.producer_name.clone().unwrap_or_else(default);
        if !(1..=MAX_PRODUCER_NAME).contains(&name.len()) {
            let rule =
                format!("the `producer_name` of a RabbitMQ sink must be 1 to {MAX_PRODUCER_NAME} bytes");
            return Err(config_error(rule).into());
        }
        let endpoint = self.broker.endpoint(&STREAM)?;
        let place = endpoint.place("stream", &self.stream);
        let producer = Producer::recover(endpoint, &self.stream, &name, self.skip_lost, context);
        self.producer = Some(producer.map_err(|error| error.at(place))?);
        Ok(())
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        let producer = self.producer.as_ref().ok_or_else(not_connected)?;
        let (place, room) = (&producer.place, producer.message_room());
        let refuse =
            |cause: String| Error::new(ErrorKind::Input, format_args!("a row cannot go to {place}: {cause}"));
        let first = outbox::first_id(context.id.txid, rows.len()).map_err(|error| error.at(place))?;
        context.outbox = producer.outbox_head(!rows.is_empty());
        for (row, id) in rows.into_iter().zip(first..) {
            let before = context.outbox.len();
            outbox::add_entry(&mut context.outbox, id, |out| (self.encode)(&row, out))
                .map_err(|cause| refuse(cause.to_string()))?;
            // Once it has committed, a message that the broker refuses would hold up every later one.
            let size = context.outbox.len() - before - outbox::ENTRY_HEAD;
            if size > room {
                let cause = format!(
                    "its message has {size} bytes, and the broker's `stream.frame_max` allows {room}"
                );
                return Err(refuse(cause).into());
            }
        }
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.send(context.outbox)
    }

    fn tick(&mut self, _: &Tick) -> anyhow::Result<()> {
        self.send(&[])
    }

    fn wants_ticks(&self) -> bool {
        true
    }

    fn close(&mut self, _: &Close) -> anyhow::Result<()> {
        self.producer = None;
        Ok(())
    }
}

impl<T> fmt::Debug for RabbitSink<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitSink").field("stream", &self.stream).finish_non_exhaustive()
    }
}
