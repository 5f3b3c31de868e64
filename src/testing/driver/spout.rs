use std::fmt;
use std::sync::Arc;
use std::task::Waker;

use parking_lot::Mutex;

use crate::spout::{Batch, Next, Open, PartitionStatus, Positions, Spout};
use crate::{Error, ErrorKind, Guarantee};

const PARTITION: &str = "tuples";

/// A transactional spout that a test adds batches to. Its clones share the batches, and it keeps them all, so that a
/// restarted topology can read them again.
///
/// A batch is split only if it is over the engine's limit, which starts at 4,096 tuples and is lower for the retry of
/// a function that failed. It does not wait for other spouts in event time, so the test decides what a batch holds.
pub struct TestSpout<T> {
    input: Arc<Mutex<Input<T>>>,
    /// Whole batches given, and tuples of the next.
    position: (usize, usize),
    /// Only process 0 reads.
    idle: bool,
}

struct Input<T> {
    batches: Vec<Vec<T>>,
    closed: bool,
    waker: Waker,
}

impl<T: Clone + Send + 'static> TestSpout<T> {
    /// A spout with no batches.
    pub fn new() -> Self {
        let input = Input { batches: Vec::new(), closed: false, waker: Waker::noop().clone() };
        Self { input: Arc::new(Mutex::new(input)), position: (0, 0), idle: false }
    }

    /// Adds a batch, which may be empty. What is pushed to several spouts between two steps shares a batch.
    pub fn push(&self, batch: impl IntoIterator<Item = T>) {
        let batch = batch.into_iter().collect();
        let mut input = self.input.lock();
        input.batches.push(batch);
        input.waker.wake_by_ref();
    }

    /// Ends the input after the batches that have been pushed.
    pub fn close(&self) {
        let mut input = self.input.lock();
        input.closed = true;
        input.waker.wake_by_ref();
    }

    /// Gives the tuples up to `end`, which is in the current batch or at the start of the next.
    fn advance_to(&mut self, end: (usize, usize), batch: &mut Batch<T>) -> anyhow::Result<()> {
        let (index, given) = self.position;
        let input = self.input.lock();
        let tuples = input
            .batches
            .get(index)
            .and_then(|all| all.get(given..if end.0 > index { all.len() } else { end.1 }));
        let gone = || {
            Error::new(
                ErrorKind::Input,
                "it lacks a batch of an earlier run; give each run a clone of one spout",
            )
        };
        batch.add_tuples(PARTITION, tuples.ok_or_else(gone)?.iter().cloned());
        self.position = end;
        batch.set_position(PARTITION, &end)
    }

    fn report(&self, batch: &mut Batch<T>) -> Next {
        let input = self.input.lock();
        let (status, next) = match (self.position.0 < input.batches.len(), input.closed) {
            (true, _) => (PartitionStatus::Behind, Next::Now),
            (false, true) => (PartitionStatus::Ended, Next::Done),
            (false, false) => (PartitionStatus::CaughtUp, Next::WhenWoken),
        };
        batch.set_status(PARTITION, status);
        next
    }
}

impl<T: Clone + Send + 'static> Spout for TestSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Transactional
    }

    fn is_aligned(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.idle = context.process != 0;
        self.position = context.positions.get(PARTITION)?.unwrap_or_default();
        if !self.idle {
            self.input.lock().waker = context.waker.clone();
        }
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        if self.idle {
            return Ok(Next::Done);
        }
        let (index, given) = self.position;
        let size = self.input.lock().batches.get(index).map(Vec::len);
        if let Some(size) = size.filter(|_| batch.room() > 0) {
            let reached = given.saturating_add(batch.room());
            self.advance_to(if reached < size { (index, reached) } else { (index + 1, 0) }, batch)?;
        }
        Ok(self.report(batch))
    }

    fn can_reread(&self) -> bool {
        true
    }

    fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let end: (usize, usize) = end.get(PARTITION)?.unwrap_or_default();
        if self.position < end {
            let (index, given) = self.position;
            let size = self.input.lock().batches.get(index).map_or(0, Vec::len);
            let reached = given.saturating_add(batch.room());
            self.advance_to(end.min(if reached < size { (index, reached) } else { (index + 1, 0) }), batch)?;
        }
        Ok(if self.position < end { Next::Now } else { Next::Done })
    }

    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<()> {
        if !self.idle {
            end.get(PARTITION)?.map_or(Ok(()), |end| self.advance_to(end, batch))?;
            self.report(batch);
        }
        Ok(())
    }
}

impl<T> Clone for TestSpout<T> {
    fn clone(&self) -> Self {
        Self { input: self.input.clone(), position: (0, 0), idle: false }
    }
}

impl<T: Clone + Send + 'static> Default for TestSpout<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> fmt::Debug for TestSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TestSpout").field("position", &self.position).finish_non_exhaustive()
    }
}
