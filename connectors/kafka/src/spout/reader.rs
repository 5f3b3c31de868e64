//! One attempt at reading the topics: everything between one `open` and the next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leister_core::spout::{Batch, Next, Open, Positions};
use leister_core::{Error, Text, Txid};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::fetcher::{Fetcher, Polled};
use super::lag::KafkaLag;
use super::partition::{Partition, Position};
use super::record::MakePiece;
use super::source::Source;
use super::start::StartPolicy;
use super::watcher::{GroupOffset, Watcher};
use crate::client::{REQUEST_TIMEOUT, Settings};

/// The waker is called only when the consumer's queue stops being empty, and a log line in the queue can make
/// it look empty when it is not. The watcher's metadata is picked up at these times too.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// How many records one topic gives before the next has its turn.
const RECORDS_PER_TURN: usize = 256;

pub(super) struct Reader {
    source: Source,
    fetchers: Vec<Fetcher>,
    watcher: Watcher,
    lag: KafkaLag,
    /// Where the latest batch leaves every partition.
    positions: Positions,
    uncommitted: VecDeque<(Txid, Vec<GroupOffset>)>,
}

/// Begins to fetch this process's share of a topic.
fn start_fetcher(
    source: &Source,
    topic: &str,
    starts: &mut StartPolicy,
    positions: &Positions,
) -> Result<Fetcher, Error> {
    let (metadata, partitions) = starts.partitions(source, topic, positions)?;
    Fetcher::start(source, topic, metadata, partitions)
}

impl Reader {
    pub fn open(
        settings: &Settings,
        group: String,
        topics: &[String],
        starts: &mut StartPolicy,
        lag: &KafkaLag,
        context: &Open<'_>,
    ) -> Result<Self, Error> {
        let source = Source::new(settings, group, context)?;
        let fetchers = topics.iter().map(|topic| start_fetcher(&source, topic, starts, context.positions));
        let fetchers = fetchers.collect::<Result<Vec<_>, _>>()?;

        let watcher = Watcher::start(&source, topics.to_vec(), lag.clone())?;
        for fetcher in &fetchers {
            for partition in &fetcher.partitions {
                let saved: Option<Position> = context.positions.get(&partition.name)?;
                watcher.copy_to_group(
                    saved.map(|saved| ((fetcher.topic.clone(), partition.index), saved.offset)),
                );
            }
        }
        Ok(Self {
            source,
            fetchers,
            watcher,
            lag: lag.clone(),
            positions: context.positions.clone(),
            uncommitted: VecDeque::new(),
        })
    }

    /// With `end`, it reads no further than that.
    pub fn next_batch<T: Send + 'static>(
        &mut self,
        starts: &mut StartPolicy,
        end: Option<&Positions>,
        batch: &mut Batch<T>,
        make: MakePiece<'_, T>,
    ) -> anyhow::Result<Next> {
        let update = self.watcher.take_update()?;
        for fetcher in &mut self.fetchers {
            if let Some(metadata) = update.as_ref().and_then(|update| update.get(fetcher.topic.as_str())) {
                fetcher.observe(metadata.as_ref());
            }
            if fetcher.is_stale {
                *fetcher = start_fetcher(&self.source, &fetcher.topic, starts, &self.positions)?;
            }
            if let Some(end) = end {
                fetcher.partitions.iter_mut().try_for_each(|partition| partition.stop_at(end))?;
            }
        }

        let drained = self.fill(batch)?;
        let mut moves = Vec::new();
        for fetcher in &mut self.fetchers {
            for partition in &mut fetcher.partitions {
                partition.add_pieces(batch, make)?;
                if let Some(position) = partition.finish(drained, batch) {
                    moves.push((fetcher.topic.clone(), partition.index, partition.name.clone(), position));
                }
            }
        }
        self.record(moves, batch)?;
        self.lag.report(self.fetchers.iter().flat_map(|fetcher| &fetcher.partitions), batch);

        Ok(if (starts.bounded || end.is_some()) && self.fetchers.iter().all(Fetcher::has_ended) {
            Next::Done
        } else if drained {
            Next::After(POLL_INTERVAL)
        } else {
            Next::Now
        })
    }

    /// Takes records from the topics in turn. Returns whether they ran out before the batch's room did.
    fn fill<T: Send + 'static>(&mut self, batch: &Batch<T>) -> Result<bool, Error> {
        let mut room = batch.room();
        let mut byte_room = batch.byte_room();
        // With little room, the same topic must not always come first.
        let first = batch.txid() as usize % self.fetchers.len();
        let (later, sooner) = self.fetchers.split_at_mut(first);
        loop {
            let mut drained = true;
            for fetcher in sooner.iter_mut().chain(&mut *later) {
                let mut polls = 0;
                while polls < RECORDS_PER_TURN && !fetcher.is_stale {
                    if room == 0 || byte_room == 0 {
                        return Ok(false);
                    }
                    match fetcher.poll(Duration::ZERO)? {
                        Polled::Record { bytes } => {
                            room -= 1;
                            byte_room = byte_room.saturating_sub(bytes);
                        }
                        Polled::Other => {}
                        Polled::Nothing => break,
                    }
                    polls += 1;
                }
                drained &= polls < RECORDS_PER_TURN;
            }
            if drained {
                return Ok(true);
            }
        }
    }

    fn record<T: Send + 'static>(&mut self, moves: Vec<Move>, batch: &mut Batch<T>) -> anyhow::Result<()> {
        let mut offsets = Vec::new();
        for (topic, index, name, position) in moves {
            batch.set_position(&name, &position)?;
            self.positions.set(&name, &position)?;
            offsets.push(((topic, index), position.offset));
        }
        if !offsets.is_empty() {
            self.uncommitted.push_back((batch.txid(), offsets));
        }
        Ok(())
    }

    pub fn repeat_batch<T: Send + 'static>(
        &mut self,
        starts: &mut StartPolicy,
        end: &Positions,
        batch: &mut Batch<T>,
        make: MakePiece<'_, T>,
    ) -> anyhow::Result<()> {
        for at in 0..self.fetchers.len() {
            let topic = self.fetchers[at].topic.clone();
            let mut moves = Vec::new();
            let mut again = Vec::new();
            for partition in &self.fetchers[at].partitions {
                let Some(position) = end.get::<Position>(&partition.name)? else { continue };
                if let Some(taken) =
                    position.batch.filter(|_| !position.is_of_another_topic(&partition.position.topic_id))
                {
                    let name = partition.name.to_string();
                    let held = partition.held.clone();
                    let from =
                        Position { offset: taken.first.max(held.start), batch: None, ..position.clone() };
                    let stop = Some(position.offset.min(held.end));
                    again.push(Partition::new(partition.index, name, from, None, held, stop));
                }
                moves.push((topic.clone(), partition.index, partition.name.clone(), position));
            }
            if moves.is_empty() {
                continue;
            }

            let read = read_to_end(Fetcher::replay(&self.source, &topic, again)?, batch, make)?;
            for (_, index, name, position) in &moves {
                let Some(taken) = position.batch else { continue };
                let again = read.iter().find(|partition| partition.index == *index);
                let found =
                    again.and_then(|partition| partition.position.batch).map_or(0, |found| found.records);
                if found != taken.records {
                    let txid = batch.txid();
                    let first = taken.first;
                    let last = position.offset - 1;
                    let records = taken.records;
                    starts.report_loss(&format!(
                        "batch {txid} cannot be repeated: offsets {first} to {last} of Kafka partition `{name}` \
                         held {records} records, and now hold {found}"
                    ))?;
                }
            }
            self.record(moves, batch)?;
            self.fetchers[at] = start_fetcher(&self.source, &topic, starts, &self.positions)?;
        }
        for partition in self.fetchers.iter().flat_map(|fetcher| &fetcher.partitions) {
            batch.set_status(partition.name.clone(), partition.status(true));
        }
        Ok(())
    }

    pub fn committed(&mut self, txid: Txid) {
        while let Some((_, offsets)) = self.uncommitted.pop_front_if(|(batch, _)| *batch <= txid) {
            self.watcher.copy_to_group(offsets);
        }
    }
}

/// A partition's topic, index and name, and the position that a batch moves it to.
type Move = (Text, i32, Arc<str>, Position);

/// Adds all that a bounded fetcher has to the batch, however many fetches that takes.
fn read_to_end<T: Send + 'static>(
    mut fetcher: Fetcher,
    batch: &mut Batch<T>,
    make: MakePiece<'_, T>,
) -> Result<Vec<Partition>, Error> {
    let mut deadline = Instant::now() + REQUEST_TIMEOUT;
    while !fetcher.has_ended() {
        if let Polled::Record { .. } = fetcher.poll(POLL_INTERVAL)? {
            deadline = Instant::now() + REQUEST_TIMEOUT;
        } else if fetcher.is_stale || Instant::now() >= deadline {
            let code = if fetcher.is_stale { Code::OffsetOutOfRange } else { Code::OperationTimedOut };
            return Err(fetcher.failure(&KafkaError::MessageConsumption(code)));
        }
    }
    fetcher.partitions.iter_mut().try_for_each(|partition| partition.add_pieces(batch, make))?;
    Ok(fetcher.partitions)
}
