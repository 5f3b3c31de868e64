//! The part that asks the spouts for batches.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::Wake;

use leister_dsl::__private::AnySpout;

use super::Move;
use crate::commit::{BatchInput, BatchRequest, LogContents, Spouts};
use crate::compile::Job;
use crate::{Error, Txid};

pub(super) enum Feed {
    Fetch(BatchRequest),
    Hurry,
    Committed(Txid),
}

pub(super) struct Feeder {
    spouts: RefCell<Spouts>,
    feeds: RefCell<VecDeque<Feed>>,
    wanted: RefCell<Option<BatchRequest>>,
    retry_at: Cell<Option<i64>>,
    bell: Arc<Bell>,
}

#[derive(Default)]
struct Bell(AtomicBool);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }
}

impl Feeder {
    pub(super) fn new(job: Arc<Job>, spouts: Vec<Box<dyn AnySpout>>) -> Self {
        Self {
            spouts: RefCell::new(Spouts::new(job, spouts)),
            feeds: RefCell::default(),
            wanted: RefCell::default(),
            retry_at: Cell::default(),
            bell: Arc::default(),
        }
    }

    pub(super) fn open(&self, committed: Txid, contents: &LogContents) -> Result<(), Error> {
        self.feeds.take();
        self.wanted.take();
        self.spouts.borrow_mut().open(committed, contents, &self.bell.clone().into())
    }

    pub(super) fn send(&self, feed: Feed) {
        self.feeds.borrow_mut().push_back(feed);
    }

    pub(super) fn ring(&self) {
        self.bell.0.store(true, Ordering::Release);
    }

    pub(super) fn is_busy(&self) -> bool {
        self.spouts.try_borrow_mut().is_err()
    }

    pub(super) fn next_move(&self, now: i64) -> Option<Move> {
        if self.is_busy() {
            return None;
        }
        if !self.feeds.borrow().is_empty() {
            return Some(Move::Listen);
        }
        let woken = self.bell.0.load(Ordering::Acquire) || self.retry_at.get().is_some_and(|at| at <= now);
        (woken && self.wanted.borrow().is_some()).then_some(Move::Fetch)
    }

    pub(super) fn listen(&self) -> Result<(), Error> {
        self.ring();
        let feed = self.feeds.borrow_mut().pop_front();
        match feed {
            Some(Feed::Fetch(request)) => drop(self.wanted.replace(Some(request))),
            Some(Feed::Hurry) => self.wanted.borrow_mut().iter_mut().for_each(|request| request.hurry = true),
            Some(Feed::Committed(txid)) => self.spouts.borrow_mut().committed(txid)?,
            None => {}
        }
        Ok(())
    }

    /// Returns the cut, unless there is nothing to tell the coordinator yet.
    pub(super) fn fetch(&self, now: i64) -> Result<Option<BatchInput>, Error> {
        let Some(request) = self.wanted.take() else { return Ok(None) };
        self.bell.0.store(false, Ordering::Release);
        let fetched = self.spouts.borrow_mut().fetch(&request, now)?;
        if request.hurry || !fetched.is_empty() || fetched.input.end_of_input {
            return Ok(Some(fetched));
        }
        // At least a millisecond, so that a spout that has nothing cannot keep the caller busy for ever.
        let millis =
            fetched.retry_after.map(|wait| i64::try_from(wait.as_millis().max(1)).unwrap_or(i64::MAX));
        self.retry_at.set(millis.map(|millis| now.saturating_add(millis)));
        self.wanted.replace(Some(request));
        Ok(None)
    }
}
