//! Runs attempts as a member of an elastic cluster, where each attempt may have other processes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::follower::{self, Ending};
use super::{Control, Run, attempt};
use crate::cluster::{ElasticCluster, Mesh, Message, Place};
use crate::metrics::Status;
use crate::panics::contain;
use crate::{Error, ErrorKind};

/// A change of members that takes longer than this shows as a failure.
const REGROUPING: Duration = Duration::from_secs(3);
/// A process whose own work fails stays out for a while, so that the others get on. The time doubles up to this.
const LONGEST_ABSENCE: Duration = Duration::from_secs(16);
/// A coordinator whose own work fails this often with no commit in between lets another try.
const FAILURES_TO_RESIGN: u32 = 4;
/// How long a process that is asked to stop tries to get a place, to commit the input that only it has.
const LAST_TRY: Duration = Duration::from_secs(15);

pub(crate) fn run(mut run: Run, mut cluster: ElasticCluster) -> Result<(), Error> {
    run.holds_lease = Some(cluster.lease_check());
    let mut failures = OwnFailures::default();
    // The sinks have published all that has committed, and have not been closed.
    let mut sinks_at_rest = false;
    let mut stopping_since = None;
    let mut wait = Duration::ZERO;
    let result = loop {
        let Some(Place { mesh, process, addresses }) =
            connect(&mut run, &mut cluster, wait, &mut stopping_since)?
        else {
            let message = "this process has stopped without a place in its cluster, so what was pushed to it may not have committed";
            break if run.holds_input() { Err(Error::new(ErrorKind::Unavailable, message)) } else { Ok(()) };
        };
        tracing::info!(process, members = addresses.join(", "), "the cluster has formed");
        run.job = Arc::new(run.job.placed(process, addresses.len())?);
        run.shared.recorder.formed(&addresses, process);
        run.controls.stayed = false;

        let (began, seen) = (Instant::now(), run.ownership.seen);
        let ending =
            if process == 0 { lead(&mut run, &mut cluster, &mesh) } else { follower::run(&mut run, &mesh) };
        sinks_at_rest = process == 0 && matches!(ending, Ending::Regroup);
        wait = match ending {
            Ending::Job(result) => return result,
            Ending::Regroup if run.controls.stopping && !run.controls.stayed => break Ok(()),
            Ending::Regroup => Duration::ZERO,
            Ending::Attempt { error, is_own } if process == 0 => {
                run.note_failure(&error);
                let wait = run.backoff(&error).map_err(|last| give_up(&mesh, last))?;
                // Another coordinator would start the count of a batch's retries over.
                let is_outage = is_own && error.kind() == ErrorKind::Unavailable && mesh.has_peers();
                if is_outage && failures.should_resign(run.ownership.seen != seen) {
                    cluster.resign();
                }
                wait
            }
            Ending::Attempt { error, is_own } => {
                run.note_failure(&error);
                if is_own { failures.absence(began.elapsed()) } else { Duration::ZERO }
            }
        };
    };
    if sinks_at_rest { result.and(close_sinks(&mut run)) } else { result }
}

/// Waits, and then gets a place in the next attempt; `None` if this process is to stop instead.
fn connect(
    run: &mut Run,
    cluster: &mut ElasticCluster,
    wait: Duration,
    stopping_since: &mut Option<Instant>,
) -> Result<Option<Place>, Error> {
    let (began, holds_input) = (Instant::now(), run.holds_input());
    let mut pause = |wait: Duration| {
        if began.elapsed() >= REGROUPING && run.shared.recorder.status() != Status::Starting {
            run.shared.recorder.set_status(Status::Failing);
        }
        if run.controls.sleep(wait) {
            return true;
        }
        let goes_on = holds_input && stopping_since.get_or_insert_with(Instant::now).elapsed() < LAST_TRY;
        if goes_on {
            std::thread::sleep(wait.min(Duration::from_millis(100)));
        }
        goes_on
    };
    if pause(wait) { cluster.connect(&run.job.settings, &mut pause) } else { Ok(None) }
}

#[derive(Default)]
struct OwnFailures {
    as_coordinator: u32,
    absence: Duration,
}

impl OwnFailures {
    fn should_resign(&mut self, has_committed: bool) -> bool {
        self.as_coordinator = if has_committed { 1 } else { self.as_coordinator + 1 };
        self.as_coordinator.is_multiple_of(FAILURES_TO_RESIGN)
    }

    /// How long to stay out, after an attempt that has `lasted` this long.
    fn absence(&mut self, lasted: Duration) -> Duration {
        let earlier = if lasted < LONGEST_ABSENCE { self.absence } else { Duration::ZERO };
        self.absence = (2 * earlier).clamp(LONGEST_ABSENCE / 64, LONGEST_ABSENCE);
        self.absence
    }
}

fn lead(run: &mut Run, cluster: &mut ElasticCluster, mesh: &Mesh) -> Ending {
    // The lease entitles this process to take the log from any other.
    run.ownership.epoch = 0;
    if run.controls.stopping {
        run.shared.ask(Control::Stop);
    }
    let result = run.recover().and_then(|recovered| attempt::run(run, recovered, Some(mesh)));
    cluster.note_gone(mesh);
    match result {
        Ok(released) => {
            mesh.broadcast(&Message::Regroup);
            if released { Ending::Job(Ok(())) } else { Ending::Regroup }
        }
        // Whether this process is still to coordinate is for the lease to say. If another has taken over, what that one
        // has done since may look like damage from here.
        Err(error) if error.kind() == ErrorKind::Fenced || !cluster.lease_check()() => {
            Ending::Attempt { error: Error::new(ErrorKind::Unavailable, error), is_own: false }
        }
        Err(error) if run.controls.stopping && error.kind() != ErrorKind::Unavailable => {
            Ending::Job(Err(error))
        }
        Err(error) => Ending::Attempt { error, is_own: !mesh.is_broken() },
    }
}

/// Ends the job everywhere, unless another coordinator could do better.
fn give_up(mesh: &Mesh, error: Error) -> Error {
    if !matches!(error.kind(), ErrorKind::Unavailable | ErrorKind::Config) {
        mesh.broadcast(&Message::End(Err(error.clone())));
    }
    error
}

fn close_sinks(run: &mut Run) -> Result<(), Error> {
    let plan = &run.job.plan;
    run.sinks.iter_mut().zip(&plan.sinks).try_for_each(|(sink, def)| match contain(|| sink.close()) {
        Err(error) if error.kind() != ErrorKind::Fenced => Err(error.at(&plan.nodes[def.node])),
        _ => Ok(()),
    })
}
