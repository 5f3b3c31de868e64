//! The feeder, with the queue and the waker that its thread would have.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;

use super::Move;
use crate::commit::{BatchInput, Feeder, FeederTask, LogContents, Polled, Spouts};
use crate::{Error, Txid};

pub(crate) struct SteppedFeeder {
    feeder: RefCell<Feeder>,
    tasks: RefCell<VecDeque<FeederTask>>,
    retry_at: Cell<Option<i64>>,
    woken: Arc<FlagWaker>,
}

#[derive(Default)]
struct FlagWaker(AtomicBool);

impl Wake for FlagWaker {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }
}

impl SteppedFeeder {
    pub(super) fn new(spouts: Spouts) -> Self {
        let woken = Arc::new(FlagWaker::default());
        Self {
            feeder: RefCell::new(Feeder::new(spouts, woken.clone().into())),
            tasks: RefCell::default(),
            retry_at: Cell::default(),
            woken,
        }
    }

    pub(super) fn open(&self, committed: Txid, contents: &LogContents) -> Result<(), Error> {
        self.tasks.take();
        self.feeder.borrow_mut().open(committed, contents)
    }

    pub(super) fn send(&self, task: FeederTask) {
        self.tasks.borrow_mut().push_back(task);
    }

    pub(super) fn wake(&self) {
        self.woken.0.store(true, Ordering::Release);
    }

    /// Whether it is in the middle of a move.
    pub(super) fn is_busy(&self) -> bool {
        self.feeder.try_borrow().is_err()
    }

    pub(super) fn next_move(&self, now: i64) -> Option<Move> {
        let feeder = self.feeder.try_borrow().ok()?;
        if !self.tasks.borrow().is_empty() {
            return Some(Move::Feed);
        }
        let woken = self.woken.0.load(Ordering::Acquire) || self.retry_at.get().is_some_and(|at| at <= now);
        (woken && feeder.has_request()).then_some(Move::Fetch)
    }

    /// The txid and the clock of the batch that a fetch at `now` would cut.
    #[cfg(test)]
    pub(crate) fn requested(&self, now: i64) -> Option<(Txid, i64)> {
        let feeder = self.feeder.borrow();
        feeder.request().map(|it| (it.txid, it.repeat.as_ref().map_or(now, |attempt| attempt.clock)))
    }

    pub(super) fn perform_task(&self) -> Result<(), Error> {
        self.wake();
        let task = self.tasks.borrow_mut().pop_front();
        task.map_or(Ok(()), |task| self.feeder.borrow_mut().perform(task))
    }

    /// Gives the batch, unless there is nothing to tell the coordinator yet.
    pub(super) fn fetch(&self, now: i64) -> Result<Option<BatchInput>, Error> {
        self.woken.0.store(false, Ordering::Release);
        match self.feeder.borrow_mut().poll(now)? {
            Some(Polled::Ready(fetched)) => return Ok(Some(fetched)),
            Some(Polled::Empty(BatchInput { retry_after, .. })) => {
                // At least a millisecond, so that a spout that has nothing cannot keep the caller busy for ever.
                let millis =
                    retry_after.map(|wait| i64::try_from(wait.as_millis().max(1)).unwrap_or(i64::MAX));
                self.retry_at.set(millis.map(|millis| now.saturating_add(millis)));
            }
            None => {}
        }
        Ok(None)
    }
}
