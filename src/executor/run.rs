//! What lasts from one attempt to the next.

use std::cell::{Cell, RefCell};
use std::sync::Arc;
use std::time::Duration;

use leister_dsl::__private::{AnySink, Runnable};

use super::feeder::SteppedFeeder;
use crate::Txid;
use crate::commit::{RetryPolicy, Spouts};
use crate::compile::Job;
use crate::drpc::QueryQueue;

pub(crate) struct Run {
    pub job: Arc<Job>,
    /// Milliseconds since 1970. Only the caller moves it.
    pub now: Cell<i64>,
    /// The last batch that this run knows to have committed.
    pub committed: Cell<Txid>,
    /// What each commit is said to have taken.
    pub commit_time: Cell<Duration>,
    pub retry: RefCell<RetryPolicy>,
    pub(crate) feeder: SteppedFeeder,
    pub(super) sinks: RefCell<Vec<Box<dyn AnySink>>>,
    pub(super) queries: RefCell<QueryQueue>,
}

impl Run {
    pub(super) fn new(job: Arc<Job>, runnable: Runnable) -> Self {
        Self {
            now: Cell::new(0),
            committed: Cell::new(0),
            commit_time: Cell::default(),
            retry: RefCell::new(RetryPolicy::new(&job.settings)),
            feeder: SteppedFeeder::new(Spouts::new(job.clone(), runnable.spouts)),
            sinks: RefCell::new(runnable.sinks),
            queries: RefCell::new(QueryQueue::new(&job.plan, 0, job.settings.max_queued_queries)),
            job,
        }
    }

    /// The same clock, as the retry policy reads it.
    pub(super) fn monotonic(&self) -> Duration {
        Duration::from_millis(self.now.get().max(0).unsigned_abs())
    }
}
