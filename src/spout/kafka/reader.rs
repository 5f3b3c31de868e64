//! One attempt at reading the topics: everything between one `open` and the next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};

use super::KafkaRecord;
use super::feed::{Feed, Polled};
use super::partition::{Partition, Position};
use super::source::Source;
use super::start::Starts;
use super::watcher::{GroupOffset, Watcher};
use crate::kafka::{PATIENCE, Settings};
use crate::spout::{Batch, Next, Open, Positions};
use crate::{Error, Text, Txid};

/// The waker is called only when the consumer's queue stops being empty, and a log line in the queue can make
/// it look empty when it is not. The watcher's news is picked up at these times too.
const LOOK_AGAIN: Duration = Duration::from_millis(200);

/// How many records one topic gives before the next has its turn.
const TURN: usize = 256;

pub(super) struct Reader {
    source: Source,
    feeds: Vec<Feed>,
    watcher: Watcher,
    /// Where the last batch that was cut leaves every partition.
    positions: Positions,
    uncommitted: VecDeque<(Txid, Vec<GroupOffset>)>,
}

/// Starts to fetch this process's share of a topic.
fn feed_from(
    source: &Source,
    topic: &str,
    starts: &mut Starts,
    positions: &Positions,
) -> Result<Feed, Error> {
    let (survey, partitions) = starts.partitions(source, topic, positions)?;
    Feed::start(source, topic, survey, partitions)
}

impl Reader {
    pub fn open(
        settings: &Settings,
        group: String,
        topics: &[String],
        starts: &mut Starts,
        context: &Open<'_>,
    ) -> Result<Self, Error> {
        let source = Source::new(settings, group, context)?;
        let feeds = topics.iter().map(|topic| feed_from(&source, topic, starts, context.positions));
        let feeds = feeds.collect::<Result<Vec<_>, _>>()?;

        let watcher = Watcher::start(source.surveyor.clone(), topics.to_vec())?;
        for feed in &feeds {
            for partition in &feed.partitions {
                let saved: Option<Position> = context.positions.get(&partition.name)?;
                watcher
                    .copy_to_group(saved.map(|saved| ((feed.topic.clone(), partition.index), saved.offset)));
            }
        }
        Ok(Self {
            source,
            feeds,
            watcher,
            positions: context.positions.clone(),
            uncommitted: VecDeque::new(),
        })
    }

    pub fn next_batch(
        &mut self,
        starts: &mut Starts,
        batch: &mut Batch<KafkaRecord>,
    ) -> anyhow::Result<Next> {
        let news = self.watcher.news()?;
        for feed in &mut self.feeds {
            if let Some(survey) = news.as_ref().and_then(|news| news.get(feed.topic.as_str())) {
                feed.observe(survey.as_ref());
            }
            if feed.is_stale {
                *feed = feed_from(&self.source, &feed.topic, starts, &self.positions)?;
            }
        }

        let drained = self.fill(batch)?;
        let mut moves = Vec::new();
        for feed in &mut self.feeds {
            for partition in &mut feed.partitions {
                if let Some(position) = partition.finish(drained, batch) {
                    moves.push((feed.topic.clone(), partition.index, partition.name.clone(), position));
                }
            }
        }
        self.record(moves, batch)?;
        batch.set_backlog(self.feeds.iter().flat_map(|feed| &feed.partitions).map(Partition::backlog).sum());

        Ok(if starts.bounded && self.feeds.iter().all(Feed::has_ended) {
            Next::Done
        } else if drained {
            Next::After(LOOK_AGAIN)
        } else {
            Next::Now
        })
    }

    /// Takes records from the topics in turn. Returns whether they ran out before the batch's room did.
    fn fill(&mut self, batch: &Batch<KafkaRecord>) -> Result<bool, Error> {
        let (mut room, mut byte_room) = (batch.room(), batch.byte_room());
        // With little room, the same topic must not always come first.
        let first = batch.txid() as usize % self.feeds.len();
        let (later, sooner) = self.feeds.split_at_mut(first);
        loop {
            let mut drained = true;
            for feed in sooner.iter_mut().chain(&mut *later) {
                let mut polls = 0;
                while polls < TURN && !feed.is_stale {
                    if room == 0 || byte_room == 0 {
                        return Ok(false);
                    }
                    match feed.poll(Duration::ZERO)? {
                        Polled::Record { bytes } => {
                            (room, byte_room) = (room - 1, byte_room.saturating_sub(bytes))
                        }
                        Polled::Other => {}
                        Polled::Nothing => break,
                    }
                    polls += 1;
                }
                drained &= polls < TURN;
            }
            if drained {
                return Ok(true);
            }
        }
    }

    fn record(&mut self, moves: Vec<Move>, batch: &mut Batch<KafkaRecord>) -> anyhow::Result<()> {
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

    pub fn repeat_batch(
        &mut self,
        starts: &mut Starts,
        end: &Positions,
        batch: &mut Batch<KafkaRecord>,
    ) -> anyhow::Result<()> {
        for at in 0..self.feeds.len() {
            let topic = self.feeds[at].topic.clone();
            let (mut moves, mut again) = (Vec::new(), Vec::new());
            for partition in &self.feeds[at].partitions {
                let Some(position) = end.get::<Position>(&partition.name)? else { continue };
                if let Some(taken) =
                    position.batch.filter(|_| !position.is_of_another_topic(&partition.position.topic_id))
                {
                    let (name, held) = (partition.name.to_string(), partition.held.clone());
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

            let read = read_to_end(Feed::replay(&self.source, &topic, again)?, batch)?;
            for (_, index, name, position) in &moves {
                let Some(taken) = position.batch else { continue };
                let again = read.iter().find(|partition| partition.index == *index);
                let found =
                    again.and_then(|partition| partition.position.batch).map_or(0, |found| found.records);
                if found != taken.records {
                    let (txid, first, last, records) =
                        (batch.txid(), taken.first, position.offset - 1, taken.records);
                    starts.lose(&format!(
                        "batch {txid} cannot be repeated: offsets {first} to {last} of Kafka partition `{name}` \
                         held {records} records, and now hold {found}"
                    ))?;
                }
            }
            self.record(moves, batch)?;
            self.feeds[at] = feed_from(&self.source, &topic, starts, &self.positions)?;
        }
        for partition in self.feeds.iter().flat_map(|feed| &feed.partitions) {
            batch.set_status(partition.name.clone(), partition.status(true));
        }
        Ok(())
    }

    pub fn committed(&mut self, txid: Txid) {
        while let Some((_, offsets)) = self.uncommitted.pop_front_if(|(cut, _)| *cut <= txid) {
            self.watcher.copy_to_group(offsets);
        }
    }
}

/// A partition's topic, index and name, and the position that a batch moves it to.
type Move = (Text, i32, Arc<str>, Position);

/// Adds all that a bounded feed has to the batch, however many fetches that takes.
fn read_to_end(mut feed: Feed, batch: &mut Batch<KafkaRecord>) -> Result<Vec<Partition>, Error> {
    let mut give_up = Instant::now() + PATIENCE;
    while !feed.has_ended() {
        if let Polled::Record { .. } = feed.poll(LOOK_AGAIN)? {
            give_up = Instant::now() + PATIENCE;
        } else if feed.is_stale || Instant::now() >= give_up {
            let code = if feed.is_stale { Code::OffsetOutOfRange } else { Code::OperationTimedOut };
            return Err(feed.failure(&KafkaError::MessageConsumption(code)));
        }
    }
    feed.partitions.iter_mut().for_each(|partition| partition.add_pieces(batch));
    Ok(feed.partitions)
}
