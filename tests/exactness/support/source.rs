//! A spout whose cuts a test chooses, and which remembers them.

use std::collections::BTreeMap;
use std::sync::Arc;

use leister::spout::{Batch, Committed, Next, Open, Piece, Positions, Spout};
use leister::{Guarantee, Txid};
use parking_lot::{Mutex, MutexGuard};
use serde::{Deserialize, Serialize};

use super::Counts;

/// So small that several workers share each partition's part of a batch.
const PIECE: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Tuple {
    pub partition: usize,
    pub offset: usize,
    pub key: u32,
}

/// What a source is asked: how many tuples does this partition give?
pub struct Ask {
    /// Counts the times that the source was opened, from 1 and over all runs.
    pub attempt: usize,
    pub txid: Txid,
    pub partition: usize,
}

#[derive(Default)]
pub struct Seen {
    pub attempts: usize,
    /// What the latest attempt at each batch held.
    pub batches: BTreeMap<Txid, Vec<Tuple>>,
    pub acknowledged: Txid,
    /// The most tuples that were ever given out and not yet acknowledged.
    pub most_in_flight: usize,
}

/// Clones share what has been [`Seen`], so a clone is the same source in another run.
#[derive(Clone)]
pub struct Source {
    guarantee: Guarantee,
    partitions: Arc<Vec<Vec<Tuple>>>,
    cut: Arc<dyn Fn(Ask) -> usize + Send + Sync>,
    last_batch: Txid,
    seen: Arc<Mutex<Seen>>,
    attempt: usize,
    offsets: Vec<usize>,
}

impl Source {
    /// Gives these keys, by partition. Each batch takes four tuples from every partition.
    pub fn new(guarantee: Guarantee, keys: Vec<Vec<u32>>) -> Self {
        let tuples = |(partition, keys): (usize, Vec<u32>)| {
            keys.into_iter().enumerate().map(|(offset, key)| Tuple { partition, offset, key }).collect()
        };
        Self {
            guarantee,
            offsets: vec![0; keys.len()],
            partitions: Arc::new(keys.into_iter().enumerate().map(tuples).collect()),
            cut: Arc::new(|_| 4),
            last_batch: Txid::MAX,
            seen: Arc::default(),
            attempt: 0,
        }
    }

    /// One partition, of which each batch holds the keys 0 to 3 once.
    pub fn of_batches(guarantee: Guarantee, batches: u32) -> Self {
        Self::new(guarantee, vec![(0..4 * batches).map(|offset| offset % 4).collect()])
    }

    pub fn cut_by(self, cut: impl Fn(Ask) -> usize + Send + Sync + 'static) -> Self {
        Self { cut: Arc::new(cut), ..self }
    }

    /// The same source, for a run whose input ends with this batch.
    pub fn until(&self, last_batch: Txid) -> Self {
        Self { last_batch, ..self.clone() }
    }

    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.seen.lock()
    }

    pub fn tuples(&self) -> Vec<Tuple> {
        self.partitions.concat()
    }

    /// The right count of each key.
    pub fn counts(&self) -> Counts {
        let mut counts = Counts::new();
        self.tuples().iter().for_each(|tuple| *counts.entry(tuple.key).or_default() += 1);
        counts
    }

    fn left(&self, partition: usize) -> usize {
        self.partitions[partition].len() - self.offsets[partition]
    }

    fn give(&mut self, partition: usize, count: usize, batch: &mut Batch<Tuple>) -> anyhow::Result<()> {
        if count == 0 {
            return Ok(());
        }
        let name = name(partition);
        let tuples = &self.partitions[partition][self.offsets[partition]..][..count];
        for piece in tuples.chunks(PIECE).map(<[Tuple]>::to_vec) {
            let first = piece[0].offset as u64;
            let piece = Piece::new(&*name, piece.len(), |out| {
                piece.into_iter().for_each(|tuple| out.emit(tuple));
                Ok(())
            });
            batch.add(piece.at(&*name, first));
        }
        let seen = &mut *self.seen.lock();
        seen.batches.entry(batch.txid()).or_default().extend(tuples);
        let in_flight = seen.batches.range(seen.acknowledged + 1..).map(|(_, tuples)| tuples.len()).sum();
        seen.most_in_flight = seen.most_in_flight.max(in_flight);
        self.offsets[partition] += count;
        batch.set_position(&name, &self.offsets[partition])
    }
}

fn name(partition: usize) -> String {
    format!("part{partition}")
}

impl Spout for Source {
    type Item = Tuple;

    fn guarantee(&self) -> Guarantee {
        self.guarantee
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        let mut seen = self.seen.lock();
        seen.attempts += 1;
        seen.batches.retain(|&txid, _| txid <= context.committed);
        seen.acknowledged = context.committed;
        self.attempt = seen.attempts;
        // One that cannot replay just carries on.
        if self.guarantee != Guarantee::NonTransactional {
            for (partition, offset) in self.offsets.iter_mut().enumerate() {
                *offset = context.positions.get(&name(partition))?.unwrap_or(0);
            }
        }
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<Tuple>) -> anyhow::Result<Next> {
        let txid = batch.txid();
        let room = batch.room();
        let partitions = 0..self.partitions.len();
        if txid > self.last_batch {
            return Ok(Next::Done);
        }
        for partition in partitions.clone() {
            let wanted = (self.cut)(Ask { attempt: self.attempt, txid, partition });
            self.give(partition, wanted.min(self.left(partition)).min(batch.room()), batch)?;
        }
        // The same txid would be offered again, and cut in the same way.
        if let Some(partition) = partitions.clone().find(|&partition| self.left(partition) > 0)
            && batch.room() == room
        {
            self.give(partition, room.min(1), batch)?;
        }
        Ok(if partitions.into_iter().any(|partition| self.left(partition) > 0) {
            Next::Now
        } else {
            Next::Done
        })
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<Tuple>) -> anyhow::Result<()> {
        assert_eq!(self.guarantee, Guarantee::Transactional, "only a transactional spout is asked to repeat");
        for partition in 0..self.partitions.len() {
            if let Some(end) = end.get::<usize>(&name(partition))? {
                self.give(partition, end - self.offsets[partition], batch)?;
            }
        }
        Ok(())
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        self.seen.lock().acknowledged = context.txid;
        Ok(())
    }
}
