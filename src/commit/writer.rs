//! Performs an attempt's writes to the stores and sinks, one task after another.

use std::time::Duration;

use leister_dsl::__private::AnySink;

use super::{Committer, Event, Prepared, Sealed};
use crate::{Error, Txid};

pub(crate) enum WriterTask {
    Prepare(Prepared),
    Commit(Vec<Sealed>),
    Publish,
    /// Nothing has been written for about a second.
    Tick,
    /// Writes nothing. It is reached once all of a bounded input has been published.
    Drained,
    /// Records a clean stop. It is the last task.
    Release,
    /// The same, but the sinks stay open, since this run will recover them again.
    Handover,
}

/// After any error it must be dropped, since what the stores hold is then unknown.
pub(crate) struct Writer {
    committer: Committer,
    /// Between a commit and its publication, a sink must be left alone.
    unpublished: bool,
}

impl Writer {
    pub(crate) fn new(committer: Committer) -> Self {
        Self { committer, unpublished: false }
    }

    pub(crate) fn committed(&self) -> Txid {
        self.committer.head().committed.txid
    }

    /// By state.
    pub(crate) fn disk_bytes(&self) -> Vec<Option<u64>> {
        self.committer.lanes.disk_bytes()
    }

    pub(crate) fn wants_ticks(&self, sinks: &[Box<dyn AnySink>]) -> bool {
        !self.unpublished && self.committer.wants_ticks(sinks)
    }

    /// Gives the event for the coordinator, if there is one. `elapsed` says how long the task has taken.
    pub(crate) fn perform(
        &mut self,
        task: WriterTask,
        sinks: &mut [Box<dyn AnySink>],
        elapsed: impl FnOnce() -> Duration,
    ) -> Result<Option<Event>, Error> {
        match task {
            WriterTask::Prepare(input) => self.committer.prepare(&input).map(|()| Some(Event::Prepared)),
            WriterTask::Commit(batches) => {
                let txid = self.committed() + batches.len() as u64;
                let committed = self.committer.commit(batches, sinks);
                committed.map_err(|error| error.at(format_args!("committing batch {txid}")))?;
                self.unpublished = true;
                Ok(Some(Event::Committed(elapsed())))
            }
            WriterTask::Publish => {
                self.committer.publish(sinks)?;
                self.unpublished = false;
                Ok(Some(Event::Published(elapsed())))
            }
            WriterTask::Tick if self.wants_ticks(sinks) => self.committer.tick(sinks).map(|()| None),
            WriterTask::Tick | WriterTask::Drained => Ok(None),
            WriterTask::Handover => self.committer.release(&mut []).map(|()| None),
            WriterTask::Release => self.committer.release(sinks).map(|()| None),
        }
    }
}
