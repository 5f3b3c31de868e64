//! Reads a classic or quorum queue. It has no offsets, so messages are acknowledged once they have committed.

mod amqp;
mod consumer;

use std::fmt;
use std::sync::{Arc, Weak};

use consumer::{Consumer, Inbox};
use leister_core::spout::{Batch, Committed, LagGauge, Next, Open, Spout};
use leister_core::{Error, Guarantee};
use leister_formats::Format;
use parking_lot::Mutex;

use crate::broker::{AMQP, RabbitMq, check_name, owns};
use crate::decoding::Decoder;
use crate::record::RabbitRecord;

const DEFAULT_PREFETCH: u16 = 5000;

/// Reads a RabbitMQ queue, each message at least once. A crash between a commit and its acknowledgement repeats
/// messages, so a topology with states needs `accept_inexact`.
///
/// ```
/// use leister::Guarantee;
/// use leister::spout::Spout;
/// use leister_rabbitmq::RabbitQueueSpout;
///
/// let spout = RabbitQueueSpout::new("amqp://localhost", "orders").prefetch(1000);
/// assert_eq!(spout.guarantee(), Guarantee::NonTransactional);
/// ```
pub struct RabbitQueueSpout<T = RabbitRecord> {
    settings: Settings,
    decoder: Result<Decoder<T>, Error>,
    lag: Lag,
    /// Only in the process that reads the queue.
    consumer: Option<Consumer>,
}

#[derive(Debug)]
struct Settings {
    broker: RabbitMq,
    queue: String,
    prefetch: u16,
    bounded: bool,
}

#[derive(Clone, Default)]
struct Lag(Arc<Mutex<Weak<Mutex<Inbox>>>>);

impl LagGauge for Lag {
    fn backlog(&mut self) -> Option<u64> {
        self.0.lock().upgrade()?.lock().backlog()
    }
}

impl RabbitQueueSpout {
    /// A spout that never ends. The queue must exist.
    pub fn new(broker: impl Into<RabbitMq>, queue: impl Into<String>) -> Self {
        let settings = Settings {
            broker: broker.into(),
            queue: queue.into(),
            prefetch: DEFAULT_PREFETCH,
            bounded: false,
        };
        Self { settings, decoder: Ok(Decoder::records()), lag: Lag::default(), consumer: None }
    }

    /// Emits each message's body, which is one line, JSON value or CSV row. One that cannot be decoded is rejected.
    pub fn decode<V: 'static>(self, format: Format<V>) -> RabbitQueueSpout<V> {
        self.with_decoder(Decoder::bodies(&format))
    }

    /// Like [`decode`](Self::decode), but emits each record beside its value.
    pub fn decode_records<V: 'static>(self, format: Format<V>) -> RabbitQueueSpout<(RabbitRecord, V)> {
        self.with_decoder(Decoder::records_and_bodies(&format))
    }

    fn with_decoder<T>(self, decoder: Result<Decoder<T>, Error>) -> RabbitQueueSpout<T> {
        RabbitQueueSpout { settings: self.settings, decoder, lag: self.lag, consumer: self.consumer }
    }
}

impl<T> RabbitQueueSpout<T> {
    /// The most messages that are held in memory until they commit, at least 1. The default is 5,000.
    #[must_use]
    pub fn prefetch(mut self, messages: u16) -> Self {
        self.settings.prefetch = messages.max(1);
        self
    }

    /// Ends after as many messages as the queue had when the spout connected, or once the queue is empty.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.settings.bounded = true;
        self
    }
}

impl<T: Send + 'static> Spout for RabbitQueueSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        Guarantee::NonTransactional
    }

    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        (!self.settings.bounded).then(|| Box::new(self.lag.clone()) as _)
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        let Settings { broker, queue, prefetch, bounded } = &self.settings;
        self.decoder.as_ref().map_err(Error::clone)?;
        check_name("queue", queue)?;
        let endpoint = broker.endpoint(&AMQP)?;
        self.consumer.take_if(|consumer| consumer.has_failed() || !owns(context, 0));
        if self.consumer.is_none() && owns(context, 0) {
            self.consumer = Some(Consumer::connect(endpoint, queue, *prefetch, *bounded)?);
        }
        if let Some(consumer) = &mut self.consumer {
            consumer.acknowledge(context.committed)?;
            consumer.rewind(context.waker);
            *self.lag.0.lock() = Arc::downgrade(&consumer.inbox);
        }
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        Ok(match &mut self.consumer {
            Some(consumer) => consumer.next_batch(self.decoder.as_ref().map_err(Error::clone)?, batch)?,
            None if self.settings.bounded => Next::Done,
            None => Next::WhenWoken,
        })
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        Ok(self.consumer.iter_mut().try_for_each(|consumer| consumer.acknowledge(context.txid))?)
    }
}

impl<T> fmt::Debug for RabbitQueueSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitQueueSpout").field("settings", &self.settings).finish_non_exhaustive()
    }
}
