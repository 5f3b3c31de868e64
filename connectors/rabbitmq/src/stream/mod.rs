//! Reads streams. The batch log keeps the offsets, and the broker keeps nothing.

mod partition;
mod position;
mod reader;
mod run;
mod subscription;

use std::fmt;

use leister_core::remote::config_error;
use leister_core::spout::{Batch, LagGauge, Next, Open, Positions, Spout, StartAt};
use leister_core::{Error, ErrorKind, Guarantee};
use leister_formats::Format;
use reader::{Memory, Reader};

use crate::broker::{RabbitMq, STREAM, check_name};
use crate::decoding::Decoder;
use crate::record::RabbitRecord;

/// Each stream has its own connection.
const MAX_STREAMS: usize = 256;

/// Reads RabbitMQ streams, each message exactly once. Each stream is a partition.
///
/// ```
/// use leister::Guarantee;
/// use leister::spout::{Spout, StartAt};
/// use leister_rabbitmq::RabbitStreamSpout;
///
/// let spout = RabbitStreamSpout::new("rabbitmq-stream://localhost", ["rides"]).start_at(StartAt::Latest);
/// assert_eq!(spout.guarantee(), Guarantee::Opaque);
/// ```
pub struct RabbitStreamSpout<T = RabbitRecord> {
    broker: RabbitMq,
    streams: Vec<String>,
    decoder: Result<Decoder<T>, Error>,
    memory: Memory,
    reader: Option<Reader>,
}

impl RabbitStreamSpout {
    /// An opaque spout that starts at the earliest messages and never ends. The streams must exist.
    pub fn new(broker: impl Into<RabbitMq>, streams: impl IntoIterator<Item = impl Into<String>>) -> Self {
        let mut streams: Vec<String> = streams.into_iter().map(Into::into).collect();
        streams.sort();
        streams.dedup();
        let decoder = Ok(Decoder::records());
        Self { broker: broker.into(), streams, decoder, memory: Memory::default(), reader: None }
    }

    /// Emits each message's body, which is one line, JSON value or CSV row. One that cannot be decoded is rejected.
    pub fn decode<V: 'static>(self, format: Format<V>) -> RabbitStreamSpout<V> {
        self.with_decoder(Decoder::bodies(&format))
    }

    /// Like [`decode`](Self::decode), but emits each record beside its value.
    pub fn decode_records<V: 'static>(self, format: Format<V>) -> RabbitStreamSpout<(RabbitRecord, V)> {
        self.with_decoder(Decoder::records_and_bodies(&format))
    }

    fn with_decoder<T>(self, decoder: Result<Decoder<T>, Error>) -> RabbitStreamSpout<T> {
        let Self { broker, streams, memory, reader, .. } = self;
        RabbitStreamSpout { broker, streams, decoder, memory, reader }
    }
}

impl<T> RabbitStreamSpout<T> {
    /// Repeats a failed batch exactly, as a transactional state needs. If any of its messages are gone since, the
    /// topology stops.
    #[must_use]
    pub fn transactional(mut self) -> Self {
        self.memory.policy.transactional = true;
        self
    }

    /// Where to start in a stream for which the batch log has no offset. A time is that at which the broker stored a
    /// message.
    #[must_use]
    pub fn start_at(mut self, start: StartAt) -> Self {
        self.memory.policy.start_at = start;
        self
    }

    /// Ends at the messages that were there when the topology started.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.memory.policy.bounded = true;
        self
    }

    /// Goes on with what is left when unread messages are gone, or a stream has been cut back or created again.
    /// Without this the topology stops, and names what was lost.
    #[must_use]
    pub fn skip_lost_offsets(mut self) -> Self {
        self.memory.policy.skip_lost = true;
        self
    }

    fn opened(&mut self) -> Result<(&mut Reader, &mut Memory, &Decoder<T>), Error> {
        let closed = || Error::new(ErrorKind::Stopped, "the RabbitMQ spout is not open");
        let decoder = self.decoder.as_ref().map_err(Error::clone)?;
        Ok((self.reader.as_mut().ok_or_else(closed)?, &mut self.memory, decoder))
    }
}

impl<T: Send + 'static> Spout for RabbitStreamSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        if self.memory.policy.transactional { Guarantee::Transactional } else { Guarantee::Opaque }
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        (!self.memory.policy.bounded).then(|| Box::new(self.memory.lag.clone()) as _)
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.reader = None;
        self.memory.lag.watch(&[]);
        self.decoder.as_ref().map_err(Error::clone)?;
        let count = self.streams.len();
        if !(1..=MAX_STREAMS).contains(&count) {
            return Err(config_error(format_args!(
                "a RabbitMQ spout reads 1 to {MAX_STREAMS} streams, not {count}"
            ))
            .into());
        }
        self.streams.iter().try_for_each(|stream| check_name("stream", stream))?;
        self.reader =
            Some(Reader::open(self.broker.endpoint(&STREAM)?, &self.streams, &mut self.memory, context)?);
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let (reader, memory, decoder) = self.opened()?;
        reader.next_batch(memory.policy.bounded, decoder, batch)
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<()> {
        let (reader, memory, decoder) = self.opened()?;
        reader.repeat_batch(memory, end, decoder, batch)
    }

    /// Where any other start lay is not stored.
    fn can_reread(&self) -> bool {
        self.memory.policy.start_at == StartAt::Earliest
    }

    fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let (reader, _, decoder) = self.opened()?;
        reader.stop_at(end)?;
        reader.next_batch(true, decoder, batch)
    }
}

impl<T> fmt::Debug for RabbitStreamSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut spout = f.debug_struct("RabbitStreamSpout");
        spout.field("streams", &self.streams).field("policy", &self.memory.policy).finish_non_exhaustive()
    }
}
