use std::sync::Arc;

use super::{Batch, Next, Open, PartitionStatus, Positions, Spout};
use crate::{Error, ErrorKind, Guarantee};

const PARTITION: &str = "tuples";

/// A fixed list of tuples, for tests and examples. It is transactional, and resumes where it stopped.
///
/// ```
/// # use leister::{prelude::*, sink::CollectSink};
/// let topology = Topology::new("sizes");
/// let sizes = CollectSink::new();
/// topology.new_stream("numbers", FixedBatchSpout::new(2, 1..=5)).aggregate(Count).sink("sizes", sizes.clone());
/// topology.start(Config::new())?.wait()?;
/// assert_eq!(sizes.rows().iter().sum::<u64>(), 5);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug)]
pub struct FixedBatchSpout<T> {
    tuples: Arc<[T]>,
    /// Where each batch ends.
    ends: Vec<usize>,
    /// A batch may be cut short, to fit the topology's limit.
    splits: bool,
    cycle: bool,
    /// Batches and tuples given so far, over all cycles.
    position: (usize, usize),
    idle: bool,
}

impl<T: Clone + Send + Sync + 'static> FixedBatchSpout<T> {
    /// Gives the tuples in batches of at most `batch_size`, or of one if that is 0.
    pub fn new(batch_size: usize, tuples: impl IntoIterator<Item = T>) -> Self {
        let tuples: Vec<T> = tuples.into_iter().collect();
        Self { splits: true, ..Self::from_batches(tuples.chunks(batch_size.max(1)).map(<[T]>::to_vec)) }
    }

    /// Gives exactly these batches, empty ones included, whatever the topology's batch limit is.
    pub fn from_batches(batches: impl IntoIterator<Item = impl IntoIterator<Item = T>>) -> Self {
        let mut tuples = Vec::new();
        let mut ends = Vec::new();
        for batch in batches {
            tuples.extend(batch);
            ends.push(tuples.len());
        }
        Self { tuples: tuples.into(), ends, splits: false, cycle: false, position: (0, 0), idle: false }
    }

    /// Starts over at the end, for ever.
    #[doc(alias = "setCycle")]
    #[must_use]
    pub fn cycle(self) -> Self {
        Self { cycle: true, ..self }
    }

    fn is_done(&self) -> bool {
        self.idle || self.ends.is_empty() || !self.cycle && self.position.0 >= self.ends.len()
    }

    fn advance_to(&mut self, end: (usize, usize), batch: &mut Batch<T>) -> anyhow::Result<()> {
        if !self.cycle && end.1 > self.tuples.len() || self.tuples.is_empty() && end.1 > 0 {
            return Err(
                Error::new(ErrorKind::Input, "the list is shorter than it was in an earlier run").into()
            );
        }
        let tuples = (self.position.1..end.1).map(|index| self.tuples[index % self.tuples.len()].clone());
        batch.add_tuples(PARTITION, tuples);
        self.position = end;
        batch.set_status(
            PARTITION,
            if self.is_done() { PartitionStatus::Ended } else { PartitionStatus::Behind },
        );
        batch.set_position(PARTITION, &end)
    }
}

impl<T: Clone + Send + Sync + 'static> Spout for FixedBatchSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.idle = context.process != 0;
        self.position = context.positions.get(PARTITION)?.unwrap_or_default();
        // The list may have grown or been cut otherwise since; the tuples given are what counts.
        if !self.cycle {
            let (batches, given) = self.position;
            let reached = self.ends.partition_point(|&end| end < given);
            self.position.0 = batches.clamp(reached, self.ends.partition_point(|&end| end <= given));
        }
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        if !self.is_done() && batch.is_held() {
            batch.set_status(PARTITION, PartitionStatus::Behind);
        } else if !self.is_done() {
            let (batches, given) = self.position;
            let cycles = batches / self.ends.len();
            let end = (cycles * self.tuples.len() + self.ends[batches % self.ends.len()]).max(given);
            let reached = if self.splits { end.min(given.saturating_add(batch.room())) } else { end };
            self.advance_to((batches + usize::from(reached == end), reached), batch)?;
        }
        Ok(if self.is_done() { Next::Done } else { Next::Now })
    }

    fn can_reread(&self) -> bool {
        true
    }

    fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let (_, end): (usize, usize) = end.get(PARTITION)?.unwrap_or_default();
        let reached = end.min(self.position.1.saturating_add(batch.room()));
        self.advance_to((0, reached), batch)?;
        Ok(if reached == end { Next::Done } else { Next::Now })
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<()> {
        end.get(PARTITION)?.filter(|_| !self.idle).map_or(Ok(()), |end| self.advance_to(end, batch))
    }
}
