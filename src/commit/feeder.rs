//! Holds the coordinator's request for a batch until the spouts have something to answer it with.

use std::task::Waker;

use super::{BatchInput, BatchRequest, LogContents, Spouts};
use crate::{Error, Txid};

pub(crate) enum FeederTask {
    Fetch(BatchRequest),
    /// Answer the waiting request at once, even with nothing.
    Hurry,
    Committed(Txid),
}

/// What the spouts said to a request.
pub(crate) enum Polled {
    /// The answer for the coordinator.
    Ready(BatchInput),
    /// The request goes on waiting: until a spout calls its waker, or for the input's `retry_after`.
    Empty(BatchInput),
}

pub(crate) struct Feeder {
    spouts: Spouts,
    request: Option<BatchRequest>,
    waker: Waker,
}

impl Feeder {
    /// The spouts call `waker` when they have input.
    pub(crate) fn new(spouts: Spouts, waker: Waker) -> Self {
        Self { spouts, request: None, waker }
    }

    /// For the next [`open`](Self::open), if this process has another place in its cluster.
    pub(crate) fn set_job(&mut self, job: std::sync::Arc<crate::compile::Job>) {
        self.spouts.job = job;
    }

    /// Takes the spouts back to the committed positions, for a new attempt.
    pub(crate) fn open(&mut self, committed: Txid, contents: &LogContents) -> Result<(), Error> {
        self.request = None;
        self.spouts.open(committed, contents, &self.waker)
    }

    pub(crate) fn has_request(&self) -> bool {
        self.request.is_some()
    }

    #[cfg(test)]
    pub(crate) fn request(&self) -> Option<&BatchRequest> {
        self.request.as_ref()
    }

    pub(crate) fn perform(&mut self, task: FeederTask) -> Result<(), Error> {
        match task {
            FeederTask::Fetch(request) => {
                self.spouts.learn(&request);
                self.request = Some(request);
            }
            FeederTask::Hurry => self.request.iter_mut().for_each(|request| request.hurry = true),
            FeederTask::Committed(txid) => self.spouts.committed(txid)?,
        }
        Ok(())
    }

    /// Asks the spouts once, if a request is waiting. `now` is in milliseconds since 1970.
    pub(crate) fn poll(&mut self, now: i64) -> Result<Option<Polled>, Error> {
        let Some(request) = self.request.take() else { return Ok(None) };
        let fetched = self.spouts.fetch(&request, now)?;
        if fetched.answers(&request) {
            return Ok(Some(Polled::Ready(fetched)));
        }
        self.request = Some(request);
        Ok(Some(Polled::Empty(fetched)))
    }
}
