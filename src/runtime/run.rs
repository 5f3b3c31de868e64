//! What lasts from one attempt to the next.

use std::sync::Arc;

use crossbeam_channel::Receiver;
use leister_dsl::__private::{AnySink, Runnable};

use super::controls::Controls;
use super::feeder::BlockingFeeder;
use super::{Control, Shared};
use crate::Error;
use crate::commit::{Ownership, Recovered, RetryPolicy, Spouts, recover};
use crate::compile::Job;
use crate::panics::contain;

/// One run of a topology, from its start to its stop. Each attempt borrows it.
pub(crate) struct Run {
    pub(super) job: Arc<Job>,
    pub(super) shared: Arc<Shared>,
    pub(super) feeder: BlockingFeeder,
    pub(super) sinks: Vec<Box<dyn AnySink>>,
    pub(super) ownership: Ownership,
    pub(super) retry: RetryPolicy,
    pub(super) controls: Controls,
}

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
            job,
            shared,
        }
    }

    /// Takes the stores over, and opens the spouts at the committed positions.
    pub(super) fn recover(&mut self) -> Result<Recovered, Error> {
        let _span = tracing::info_span!("recovery").entered();
        let recovered = contain(|| recover(&self.job, &mut self.ownership, &mut self.sinks))?;
        let head = recovered.committer.head();
        let committed = head.committed.txid;
        self.feeder.open(committed, &recovered.contents)?;
        self.shared.recorder.recovered(committed, |name| head.states.get(name).map(|state| state.keys));
        tracing::info!(committed, epoch = self.ownership.epoch, "recovered");
        Ok(recovered)
    }
}
