//! Holds a queue's messages from their delivery until their batch has committed.

use std::collections::VecDeque;
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use futures_util::StreamExt;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::{Channel, Connection};
use leister_core::bridge::Task;
use leister_core::remote::timed_out;
use leister_core::spout::{Batch, Next, PartitionStatus, Piece};
use leister_core::{Error, Text, Txid};
use leister_formats::Place;
use parking_lot::Mutex;

use super::amqp::{self, failure};
use crate::broker::{BRIDGE, Endpoint, outage};
use crate::decoding::{Decoder, PIECE_BYTES, PIECE_RECORDS};
use crate::record::RabbitRecord;

/// How often the broker is asked for the queue's length, which also shows that it is there.
const POLL_INTERVAL: Duration = Duration::from_secs(1);

/// Deliveries can trail the answer that the queue is empty, so it takes this many in a row with none between.
const EMPTY_POLLS: u32 = 3;

/// What the background task shares with the spout.
#[derive(Default)]
pub(super) struct Inbox {
    /// Those that are not acknowledged, with their delivery tags.
    held: VecDeque<(u64, Arc<RabbitRecord>)>,
    /// How many of them are in batches.
    taken: usize,
    /// About how many the broker has yet to deliver.
    ready: u64,
    empty_polls: u32,
    failure: Option<Error>,
    waker: Option<Waker>,
}

impl Inbox {
    pub fn backlog(&self) -> Option<u64> {
        self.failure.is_none().then(|| self.ready + (self.held.len() - self.taken) as u64)
    }

    fn wake(&self) {
        self.waker.iter().for_each(Waker::wake_by_ref);
    }
}

pub(super) struct Consumer {
    endpoint: Endpoint,
    queue: Arc<str>,
    connection: Connection,
    channel: Channel,
    pub inbox: Arc<Mutex<Inbox>>,
    /// How many messages each batch in flight has.
    batches: VecDeque<(Txid, usize)>,
    /// If it is bounded, how many are yet to be acknowledged.
    bound: Option<usize>,
    _task: Task,
}

impl Consumer {
    pub fn connect(endpoint: Endpoint, queue: &str, prefetch: u16, is_bounded: bool) -> Result<Self, Error> {
        let consume = async {
            let connection = amqp::connect(&endpoint).await?;
            let channel = connection.create_channel().await?;
            let ready = length(&channel, queue).await?;
            channel.basic_qos(prefetch, <_>::default()).await?;
            let deliveries =
                channel.basic_consume(queue.into(), "".into(), <_>::default(), <_>::default()).await?;
            Ok((connection, channel, ready, deliveries))
        };
        let consumed = endpoint.call(async { consume.await.map_err(failure) });
        let place = endpoint.place("queue", queue);
        let (connection, channel, ready, deliveries) = consumed.map_err(|error| error.at(&place))?;

        let inbox = Arc::new(Mutex::new(Inbox { ready: ready.into(), ..Inbox::default() }));
        let (shared, polled, name, timeout) =
            (inbox.clone(), channel.clone(), Text::from(queue), endpoint.timeout);
        let task = BRIDGE.spawn(async move {
            let failure = tokio::select! {
                failure = receive(deliveries, &name, &shared) => failure,
                failure = poll(&polled, &name, timeout, &shared) => failure,
            };
            let mut inbox = shared.lock();
            inbox.failure = Some(failure.at(place));
            inbox.wake();
        })?;
        let (batches, bound) = (VecDeque::new(), is_bounded.then_some(ready as usize));
        Ok(Self { endpoint, queue: queue.into(), connection, channel, inbox, batches, bound, _task: task })
    }

    pub fn has_failed(&self) -> bool {
        self.inbox.lock().failure.is_some()
    }

    /// Offers all that it holds again. Giving it back to the broker would count against a quorum queue's delivery
    /// limit, past which messages are dropped.
    pub fn rewind(&mut self, waker: &Waker) {
        self.batches.clear();
        let mut inbox = self.inbox.lock();
        inbox.taken = 0;
        inbox.waker = Some(waker.clone());
    }

    pub fn next_batch<T: Send + 'static>(
        &mut self,
        decoder: &Decoder<T>,
        batch: &mut Batch<T>,
    ) -> Result<Next, Error> {
        let inbox = &mut *self.inbox.lock();
        inbox.failure.clone().map_or(Ok(()), Err)?;
        let (began, available) = (inbox.taken, inbox.held.len().min(self.bound.unwrap_or(usize::MAX)));
        while inbox.taken < available && batch.room() > 0 {
            let (mut messages, mut bytes) = (Vec::new(), 0);
            for message in inbox.held.range(inbox.taken..available).take(batch.room().min(PIECE_RECORDS)) {
                bytes += message.1.body.len();
                messages.push(message.clone());
                if bytes >= batch.byte_room().min(PIECE_BYTES) {
                    break;
                }
            }
            inbox.taken += messages.len();
            batch.add(piece(&self.queue, messages, decoder).bytes(bytes));
        }
        if inbox.taken > began {
            self.batches.push_back((batch.txid(), inbox.taken - began));
        }

        // Messages can expire, or go to another consumer, before the bound is reached.
        let is_dry = inbox.taken == available && inbox.empty_polls >= EMPTY_POLLS;
        let has_ended = self.bound.is_some_and(|bound| inbox.taken == bound || is_dry);
        let backlog = inbox.backlog().filter(|_| !has_ended).unwrap_or(0);
        let status = match backlog {
            _ if has_ended => PartitionStatus::Ended,
            0 => PartitionStatus::CaughtUp,
            _ => PartitionStatus::Behind,
        };
        batch.set_backlog(backlog);
        batch.set_status(self.queue.clone(), status);
        Ok(match has_ended {
            true => Next::Done,
            false if inbox.taken < available => Next::Now,
            false => Next::WhenWoken,
        })
    }

    pub fn acknowledge(&mut self, committed: Txid) -> Result<(), Error> {
        let done = std::iter::from_fn(|| self.batches.pop_front_if(|(txid, _)| *txid <= committed));
        let count: usize = done.map(|(_, count)| count).sum();
        let mut inbox = self.inbox.lock();
        let Some((tag, _)) = inbox.held.drain(..count).next_back() else { return Ok(()) };
        inbox.taken -= count;
        drop(inbox);
        self.bound = self.bound.map(|bound| bound - count);
        let ack = self.channel.basic_ack(tag, BasicAckOptions { multiple: true });
        let sent = self.endpoint.call(async { ack.await.map_err(failure) });
        sent.map_err(|error| {
            let error = error.at(self.endpoint.place("queue", &self.queue));
            self.inbox.lock().failure.insert(error).clone()
        })
    }
}

impl Drop for Consumer {
    /// Waits until the broker has the acknowledgements, so that a clean stop repeats nothing.
    fn drop(&mut self) {
        if !self.has_failed() {
            let _ = BRIDGE.block_on_timeout(self.endpoint.timeout, async {
                self.channel.close(200, "OK".into()).await?;
                self.connection.close(200, "OK".into()).await
            });
        }
    }
}

fn piece<T: 'static>(
    queue: &Arc<str>,
    messages: Vec<(u64, Arc<RabbitRecord>)>,
    decoder: &Decoder<T>,
) -> Piece<T> {
    let (name, decoder) = (queue.clone(), decoder.clone());
    Piece::new(queue.clone(), messages.len(), move |out| {
        for (tag, record) in messages {
            decoder.emit(&record.body, &|| RabbitRecord::clone(&record), Place::new(&name, tag), out);
        }
        Ok(())
    })
}

async fn length(channel: &Channel, queue: &str) -> lapin::Result<u32> {
    let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
    Ok(channel.queue_declare(queue.into(), passive, <_>::default()).await?.message_count())
}

async fn receive(mut deliveries: lapin::Consumer, queue: &Text, inbox: &Mutex<Inbox>) -> Error {
    loop {
        let delivery = match deliveries.next().await {
            Some(Ok(delivery)) => delivery,
            Some(Err(error)) => return failure(error),
            None => return outage("the broker has cancelled the consumer"),
        };
        let message = (delivery.delivery_tag, Arc::new(amqp::record(queue, delivery)));
        let mut inbox = inbox.lock();
        inbox.held.push_back(message);
        (inbox.ready, inbox.empty_polls) = (inbox.ready.saturating_sub(1), 0);
        if inbox.held.len() == inbox.taken + 1 {
            inbox.wake();
        }
    }
}

async fn poll(channel: &Channel, queue: &str, timeout: Duration, inbox: &Mutex<Inbox>) -> Error {
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let ready = match tokio::time::timeout(timeout, length(channel, queue)).await {
            Ok(Ok(ready)) => ready,
            Ok(Err(error)) => return failure(error),
            Err(_) => return timed_out(timeout),
        };
        let mut inbox = inbox.lock();
        inbox.ready = ready.into();
        inbox.empty_polls = if ready == 0 { inbox.empty_polls.saturating_add(1) } else { 0 };
        inbox.wake();
    }
}
