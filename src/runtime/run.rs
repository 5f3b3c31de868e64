//! What lasts from one attempt to the next.

use std::sync::Arc;
use std::time::Duration;

use crossbeam_channel::Receiver;
use leister_dsl::__private::{AnySink, Runnable};

use super::controls::Controls;
use super::feeder::BlockingFeeder;
use super::{Control, Shared, epochs};
use crate::commit::{LogContents, Ownership, Recovered, RetryPolicy, Spouts, recover};
use crate::compile::Job;
use crate::metrics::Status;
use crate::panics::contain;
use crate::{Error, ErrorKind, Guarantee, Txid, clock};

/// One run of a topology, from its start to its stop. Each attempt borrows it.
pub(crate) struct Run {
    pub(super) job: Arc<Job>,
    pub(super) shared: Arc<Shared>,
    pub(super) feeder: BlockingFeeder,
    pub(super) sinks: Vec<Box<dyn AnySink>>,
    pub(super) ownership: Ownership,
    pub(super) retry: RetryPolicy,
    pub(super) controls: Controls,
    /// In an elastic cluster.
    pub(super) holds_lease: Option<LeaseCheck>,
    /// The epoch that the spouts were last opened for.
    spouts_epoch: Option<u64>,
}

pub(super) type LeaseCheck = Arc<dyn Fn() -> bool + Send + Sync>;

impl Run {
    pub(crate) fn new(
        job: Job,
        runnable: Runnable,
        shared: Arc<Shared>,
        controls: Receiver<Control>,
    ) -> Self {
        let job = Arc::new(job);
        Self {
            feeder: BlockingFeeder::new(Spouts::new(job.clone(), runnable.spouts)),
            sinks: runnable.sinks,
            ownership: Ownership::new(fastrand::u64(..)),
            retry: RetryPolicy::new(&job.settings),
            controls: Controls::new(controls),
            holds_lease: None,
            spouts_epoch: None,
            job,
            shared,
        }
    }

    /// Takes the stores over, and opens the spouts at the committed positions.
    pub(super) fn recover(&mut self) -> Result<Recovered, Error> {
        let _span = tracing::info_span!("recovery").entered();
        let mut recovered = contain(|| recover(&self.job, &mut self.ownership, &mut self.sinks))?;
        let head = recovered.committer.head();
        let committed = head.committed.txid;
        let epoch = recovered.committer.epoch();
        if self.job.settings.joins {
            epochs::note(&mut recovered.contents.saved, head.committed, epoch)?;
        }
        self.open_spouts(committed, epoch, &recovered.contents)?;
        self.shared.recorder.recovered(committed, |name| head.states.get(name).map(|state| state.keys));
        tracing::info!(committed, epoch = self.ownership.epoch, "recovered");
        Ok(recovered)
    }

    pub(super) fn open_spouts(
        &mut self,
        committed: Txid,
        epoch: u64,
        contents: &LogContents,
    ) -> Result<(), Error> {
        if self.job.settings.joins {
            self.feeder.set_job(self.job.clone());
            if let Some(last) = self.spouts_epoch {
                match epochs::end_of(&contents.saved, last)? {
                    // The spouts settle their own batches first, or they would take later commits for theirs.
                    Some(end) if end < committed => self.feeder.open(end, contents)?,
                    None if self.job.rereads.contains(&false) => {
                        let message = "this process has been away too long to tell which of its input has \
                                       committed; start it again";
                        return Err(Error::new(ErrorKind::Config, message));
                    }
                    _ => {}
                }
            }
        }
        self.feeder.open(committed, contents)?;
        self.spouts_epoch = Some(epoch);
        Ok(())
    }

    /// Whether this member of an elastic cluster may have input that no other process could read.
    pub(super) fn holds_input(&self) -> bool {
        let mut spouts = self.job.spouts.iter().zip(&self.job.rereads);
        self.job.settings.joins
            && !self.shared.drained.subscribe().is_ready()
            && spouts.any(|(&guarantee, &rereads)| guarantee != Guarantee::Transactional && !rereads)
    }

    /// Shows that an attempt of a cluster has failed.
    pub(super) fn note_failure(&self, error: &Error) {
        self.shared.recorder.failed(error);
        self.shared.recorder.set_status(Status::Failing);
        tracing::warn!(%error, "the attempt is dropped");
    }

    /// How long to wait before the next attempt, or the error to stop with.
    pub(super) fn backoff(&mut self, error: &Error) -> Result<Duration, Error> {
        self.retry
            .backoff(error, clock::monotonic())
            .inspect(|_| self.shared.recorder.set_status(Status::Failing))
    }
}
