//! Runs attempts until one stops cleanly, or fails in a way that trying again cannot mend.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::task::Waker;
use std::time::{Duration, Instant};

use crossbeam_channel::Receiver;
use leister_dsl::__private::{AnySink, Connectors, SpoutId};

use super::follower::{self, Ending};
use super::standby::Standby;
use super::{Control, Shared, attempt, feeder};
use crate::cluster::{Endpoint, Mesh, Message};
use crate::commit::{Ownership, Recovered, Spouts, recover};
use crate::compile::Job;
use crate::metrics::Status;
use crate::panics::contain;
use crate::pending::Promise;
use crate::{Error, ErrorKind, Txid};

const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
const STANDBY_POLL: Duration = Duration::from_millis(200);

pub(crate) struct Supervisor {
    pub job: Arc<Job>,
    pub shared: Arc<Shared>,
    pub spouts: Spouts,
    pub sinks: Vec<Box<dyn AnySink>>,
    pub ownership: Ownership,
    pub wishes: Wishes,
    pub controls: Receiver<Control>,
    pub rung: Receiver<()>,
    pub waker: Waker,
}

/// What lasts from one attempt to the next: what the user has asked for, and how things have been going.
#[derive(Default)]
pub(crate) struct Wishes {
    pub paused: bool,
    pub pausing: Vec<Promise<Txid>>,
    pub stopping: bool,
    /// Attempts that have failed since things last went well, outages aside.
    pub failures: u32,
    /// The spouts that had input in the last batch that failed, and have committed none since. Commits of the others
    /// do not show that things go well.
    pub suspects: Vec<SpoutId>,
    /// When the present outage began, and how many attempts it has cost.
    pub outage: Option<(Instant, u32)>,
}

impl Wishes {
    pub(crate) fn note(&mut self, control: Control) {
        match control {
            Control::Pause(promise) => {
                self.paused = true;
                self.pausing.push(promise);
            }
            Control::Resume => {
                self.paused = false;
                let resumed = Error::new(ErrorKind::Failed, "the topology was resumed before it had paused");
                self.pausing.drain(..).for_each(|promise| promise.keep(Err(resumed.clone())));
            }
            Control::Stop => self.stopping = true,
            Control::Stuck => {}
        }
    }
}

impl Supervisor {
    pub(crate) fn new(
        job: Job,
        connectors: Connectors,
        shared: Arc<Shared>,
        controls: Receiver<Control>,
    ) -> Self {
        let job = Arc::new(job);
        let (waker, rung) = feeder::bell();
        let spouts = Spouts::new(job.clone(), connectors.spouts);
        let ownership = Ownership::new(fastrand::u64(..));
        Self {
            job,
            shared,
            spouts,
            sinks: connectors.sinks,
            ownership,
            wishes: Wishes::default(),
            controls,
            rung,
            waker,
        }
    }

    /// Calls `started` once the topology is known to fit its stores, or at once for a standby.
    pub(crate) fn run(mut self, started: impl FnOnce()) -> Result<(), Error> {
        let mut recovered = match self.job.settings.standby {
            Some(silence) => {
                started();
                let Some(recovered) = self.stand_by(silence) else { return Ok(()) };
                recovered
            }
            None => Ok(self.recover().inspect(|_| started())?),
        };
        loop {
            let Err(error) = recovered.and_then(|recovered| attempt::run(&mut self, recovered, None)) else {
                return Ok(());
            };
            self.shared.recorder.failed(&error);
            let wait = self.backoff(&error)?;
            tracing::warn!(%error, ?wait, "trying again");
            if !self.sleep(wait) {
                return Err(error);
            }
            recovered = self.recover();
        }
    }

    /// Runs as one process of a cluster.
    pub(crate) fn run_in_cluster(mut self, mut endpoint: Endpoint) -> Result<(), Error> {
        loop {
            let timeout = self.job.settings.peer_timeout;
            let bytes_sent = self.shared.recorder.bytes_sent.clone();
            let Some(mesh) = endpoint.connect_all(timeout, bytes_sent, |wait| self.sleep(wait))? else {
                return Ok(());
            };
            let (error, wait) = if self.job.settings.process == 0 {
                match self.lead(&mesh) {
                    ControlFlow::Continue(retry) => retry,
                    ControlFlow::Break(result) => {
                        mesh.broadcast(&Message::End(result.clone()));
                        return result;
                    }
                }
            } else {
                match follower::run(&mut self, &mesh) {
                    Ending::Job(result) => return result,
                    Ending::Attempt(error) => (error, Duration::ZERO),
                }
            };
            self.shared.recorder.failed(&error);
            self.shared.recorder.set_status(Status::Failing);
            tracing::warn!(%error, "the attempt is dropped");
            drop(mesh);
            if !self.sleep(wait) {
                return Ok(());
            }
        }
    }

    /// One attempt as process 0. Gives the job's result, or the attempt's error and how long to wait.
    fn lead(&mut self, mesh: &Mesh) -> ControlFlow<Result<(), Error>, (Error, Duration)> {
        let Err(error) = self.recover().and_then(|recovered| attempt::run(self, recovered, Some(mesh)))
        else {
            return ControlFlow::Break(Ok(()));
        };
        match self.backoff(&error) {
            // It is no failure that the others went first when all are stopped at once.
            Ok(_) if self.wishes.stopping && error.kind() == ErrorKind::Unavailable => {
                ControlFlow::Break(Ok(()))
            }
            Ok(_) if self.wishes.stopping => ControlFlow::Break(Err(error)),
            Ok(wait) => ControlFlow::Continue((error, wait)),
            Err(last) => ControlFlow::Break(Err(last)),
        }
    }

    fn recover(&mut self) -> Result<Recovered, Error> {
        let _span = tracing::info_span!("recovery").entered();
        let recovered = contain(|| recover(&self.job, &mut self.ownership, &mut self.sinks))?;
        let committed = recovered.committer.head().committed.txid;
        self.spouts.open(committed, &recovered.contents, &self.waker)?;
        let states = &recovered.committer.head().states;
        self.shared.recorder.recovered(committed, |name| states.get(name).map(|state| state.keys));
        tracing::info!(committed, epoch = self.ownership.epoch, "recovered");
        Ok(recovered)
    }

    /// The first recovery, once the writer is gone; `None` if this run is stopped first.
    fn stand_by(&mut self, silence: Duration) -> Option<Result<Recovered, Error>> {
        tracing::info!("standing by");
        let mut standby = Standby::default();
        loop {
            match contain(|| standby.look(&self.job, silence)) {
                Ok(Some(fence)) => {
                    self.ownership.expected_fence = Some(fence);
                    match self.recover() {
                        // Another standby was quicker.
                        Err(error) if error.kind() == ErrorKind::Fenced && self.ownership.epoch == 0 => {}
                        recovered => return Some(recovered),
                    }
                }
                Err(error) if error.kind() != ErrorKind::Unavailable => return Some(Err(error)),
                _ => {}
            }
            if !self.sleep(STANDBY_POLL) {
                return None;
            }
        }
    }

    /// How long to wait before the next attempt, or the error to stop with.
    fn backoff(&mut self, error: &Error) -> Result<Duration, Error> {
        let settings = &self.job.settings;
        let wishes = &mut self.wishes;
        let earlier = match error.kind() {
            ErrorKind::Unavailable => {
                let (since, attempts) = wishes.outage.get_or_insert((Instant::now(), 0));
                if let Some(limit) = settings.max_outage.filter(|&limit| since.elapsed() >= limit) {
                    return Err(error.clone().at(format_args!("gave up after an outage of {limit:?}")));
                }
                std::mem::replace(attempts, attempts.saturating_add(1))
            }
            ErrorKind::Failed | ErrorKind::Timeout if wishes.failures < settings.max_retries => {
                wishes.failures += 1;
                wishes.failures - 1
            }
            ErrorKind::Failed | ErrorKind::Timeout => {
                return Err(error.clone().at(format_args!("gave up after {} retries", settings.max_retries)));
            }
            _ => return Err(error.clone()),
        };
        self.shared.recorder.set_status(Status::Failing);
        Ok(settings.retry_backoff.saturating_mul(1 << earlier.min(20)).min(LONGEST_BACKOFF))
    }

    /// Returns whether the topology is still wanted.
    fn sleep(&mut self, time: Duration) -> bool {
        let end = Instant::now() + time;
        while !self.wishes.stopping
            && let Ok(control) = self.controls.recv_deadline(end)
        {
            self.wishes.note(control);
        }
        !self.wishes.stopping
    }
}
