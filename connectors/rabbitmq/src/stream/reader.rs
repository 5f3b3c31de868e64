//! Cuts batches from this process's streams.

use std::collections::HashMap;
use std::sync::{Arc, mpsc};
use std::task::{Wake, Waker};

use leister_core::remote::timed_out;
use leister_core::spout::{Batch, LagGauge, Next, Open, Positions};
use leister_core::{Error, ErrorKind};
use parking_lot::Mutex;

use super::partition::{FirstSeen, Partition, Policy};
use super::position::Position;
use super::subscription::{Inbox, Settings};
use crate::broker::{Endpoint, owns};
use crate::decoding::Decoder;

/// How much a spout reads ahead. Its streams share that, but each gets a minimum.
const READ_AHEAD: usize = 32 << 20;
const MIN_READ_AHEAD: usize = 1 << 20;

/// What outlasts an attempt.
#[derive(Default)]
pub(super) struct Memory {
    pub policy: Policy,
    pub lag: Lag,
    first_seen: HashMap<String, FirstSeen>,
}

#[derive(Clone, Default)]
pub(super) struct Lag(Arc<Mutex<Vec<Arc<Inbox>>>>);

impl LagGauge for Lag {
    fn backlog(&mut self) -> Option<u64> {
        let inboxes = self.0.lock();
        let backlogs = inboxes.iter().map(|inbox| (!inbox.has_failed()).then(|| inbox.backlog()));
        backlogs.sum::<Option<u64>>().filter(|_| !inboxes.is_empty())
    }
}

impl Lag {
    pub fn watch(&self, partitions: &[Partition]) {
        *self.0.lock() = partitions.iter().map(|partition| partition.inbox().clone()).collect();
    }
}

pub(super) struct Reader {
    endpoint: Endpoint,
    settings: Settings,
    partitions: Vec<Partition>,
}

impl Reader {
    pub fn open(
        endpoint: Endpoint,
        streams: &[String],
        memory: &mut Memory,
        context: &Open<'_>,
    ) -> Result<Self, Error> {
        let owned = streams.iter().enumerate().filter(|(index, _)| owns(context, *index));
        let capacity = (READ_AHEAD / owned.clone().count().max(1)).max(MIN_READ_AHEAD);
        let settings = Settings { capacity, timeout: endpoint.timeout, waker: context.waker.clone() };
        let mut reader = Self { endpoint, settings, partitions: Vec::new() };
        for (_, stream) in owned {
            let partition = reader.open_one(stream, context.positions.get(stream)?, memory)?;
            reader.partitions.push(partition);
        }
        memory.lag.watch(&reader.partitions);
        Ok(reader)
    }

    fn open_one(
        &self,
        stream: &str,
        saved: Option<Position>,
        memory: &mut Memory,
    ) -> Result<Partition, Error> {
        let first_seen = memory.first_seen.entry(stream.to_owned()).or_default();
        Partition::open(&self.endpoint, stream, saved, memory.policy, first_seen, &self.settings)
    }

    /// Has each stream end at its position among these.
    pub fn stop_at(&mut self, end: &Positions) -> Result<(), Error> {
        for partition in &mut self.partitions {
            let end = end.get::<Position>(&partition.name)?.map_or(0, |end| end.offset);
            partition.stop = Some(end);
        }
        Ok(())
    }

    pub fn next_batch<T: Send + 'static>(
        &mut self,
        is_bounded: bool,
        decoder: &Decoder<T>,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<Next> {
        // The streams take turns. With little room, the same one must not always come first.
        let count = self.partitions.len();
        let (mut turn, mut idle) = (batch.txid() as usize, 0);
        let (mut records, mut bytes, mut runs) = (batch.room(), batch.byte_room(), Vec::new());
        let share = records.div_ceil(count.max(1));
        while idle < count && records > 0 && bytes > 0 {
            let run = self.partitions[turn % count].take(share.min(records), bytes)?;
            idle = if run.records == 0 { idle + 1 } else { 0 };
            (records, bytes) = (records - run.records, bytes.saturating_sub(run.bytes));
            runs.extend((run.records > 0).then_some((turn % count, run)));
            turn += 1;
        }
        // A repeat has them in this order too.
        runs.sort_by_key(|(at, _)| *at);
        runs.into_iter().for_each(|(at, run)| batch.add(run.into_piece(&self.partitions[at].name, decoder)));
        self.partitions.iter_mut().try_for_each(|partition| partition.finish(batch))?;
        let backlog = self.partitions.iter().map(Partition::backlog).sum();
        batch.set_backlog(backlog);
        Ok(if is_bounded && self.partitions.iter().all(Partition::has_ended) {
            Next::Done
        } else if (idle < count && backlog > 0) || self.partitions.iter().any(Partition::is_at_gap) {
            Next::Now
        } else {
            Next::WhenWoken
        })
    }

    pub fn repeat_batch<T: Send + 'static>(
        &mut self,
        memory: &mut Memory,
        end: &Positions,
        decoder: &Decoder<T>,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<()> {
        for at in 0..self.partitions.len() {
            let name = self.partitions[at].name.clone();
            if let Some(end) = end.get::<Position>(&name)? {
                self.read_again(&name, end, decoder, batch)?;
                batch.set_position(&name, &end)?;
                self.partitions[at] = self.open_one(&name, Some(end), memory)?;
            }
            self.partitions[at].report_status(batch);
        }
        memory.lag.watch(&self.partitions);
        Ok(())
    }

    /// Adds the messages of the batch that ended here, and waits for them.
    fn read_again<T: Send + 'static>(
        &self,
        stream: &str,
        end: Position,
        decoder: &Decoder<T>,
        batch: &mut Batch<T>,
    ) -> Result<(), Error> {
        let Some(began) = end.batch.filter(|began| *began < end.offset) else { return Ok(()) };
        let (sender, wakeups) = mpsc::sync_channel(1);
        let settings = Settings { waker: Waker::from(Arc::new(Signal(sender))), ..self.settings };
        let policy = Policy { bounded: true, skip_lost: true, ..Policy::default() };
        let from = Some(Position::at(began));
        let mut again =
            Partition::open(&self.endpoint, stream, from, policy, &mut <_>::default(), &settings)?;
        again.stop = again.stop.min(Some(end.offset));
        while !again.has_ended() && !again.is_at_gap() {
            let run = again.take(usize::MAX, usize::MAX)?;
            if run.records > 0 {
                batch.add(run.into_piece(&again.name, decoder));
            } else if !again.has_ended() && !again.is_at_gap() {
                wakeups
                    .recv_timeout(settings.timeout)
                    .map_err(|_| timed_out(settings.timeout).at(&again.place))?;
            }
        }
        if again.moved() != Some(end) {
            let (txid, last) = (batch.txid(), end.offset - 1);
            let problem =
                format!("batch {txid} cannot be repeated, since some of offsets {began} to {last} are gone");
            return Err(Error::new(ErrorKind::Input, problem).at(&again.place));
        }
        Ok(())
    }
}

struct Signal(mpsc::SyncSender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        // If the channel is full, a wake-up is pending already.
        let _ = self.0.try_send(());
    }
}
