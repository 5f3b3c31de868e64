//! Runs attempts as a member of an elastic cluster, where each attempt may have other processes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::follower::{self, Ending};
use super::{Run, attempt};
use crate::cluster::{ElasticCluster, Mesh, Message, Place};
use crate::metrics::Status;
use crate::panics::contain;
use crate::{Error, ErrorKind};

/// A change of members that takes longer than this shows as a failure.
const REGROUPING: Duration = Duration::from_secs(3);
/// A process whose own work fails stays out for a while, so that the others get on. The time doubles up to this.
const LONGEST_ABSENCE: Duration = Duration::from_secs(16);

pub(crate) fn run(mut run: Run, mut cluster: ElasticCluster) -> Result<(), Error> {
    run.holds_lease = Some(cluster.lease_check());
    let mut absence = Duration::ZERO;
    // The sinks have published all that has committed, and have not been closed.
    let mut sinks_at_rest = false;
    loop {
        let began = Instant::now();
        let mut pause = |wait| {
            if began.elapsed() >= REGROUPING && run.shared.recorder.status() != Status::Starting {
                run.shared.recorder.set_status(Status::Failing);
            }
            run.controls.sleep(wait)
        };
        let Some(Place { mesh, process, addresses }) = cluster.connect(&run.job.settings, &mut pause)? else {
            return if sinks_at_rest { close_sinks(&mut run) } else { Ok(()) };
        };
        tracing::info!(process, members = addresses.join(", "), "the cluster has formed");
        run.job = Arc::new(run.job.placed(process, addresses.len())?);
        run.shared.recorder.formed(&addresses, process);

        let began = Instant::now();
        let ending =
            if process == 0 { lead(&mut run, &mut cluster, &mesh) } else { follower::run(&mut run, &mesh) };
        sinks_at_rest = process == 0 && matches!(ending, Ending::Regroup);
        let wait = match ending {
            Ending::Job(result) => return result,
            Ending::Regroup => Duration::ZERO,
            Ending::Attempt { error, is_own } => {
                run.note_failure(&error);
                if process == 0 {
                    match run.backoff(&error) {
                        Ok(wait) => wait,
                        Err(last) => return Err(give_up(&mesh, last)),
                    }
                } else if is_own {
                    let earlier = if began.elapsed() < LONGEST_ABSENCE { absence } else { Duration::ZERO };
                    absence = (2 * earlier).clamp(LONGEST_ABSENCE / 64, LONGEST_ABSENCE);
                    absence
                } else {
                    Duration::ZERO
                }
            }
        };
        drop(mesh);
        if !run.controls.sleep(wait) {
            return if sinks_at_rest { close_sinks(&mut run) } else { Ok(()) };
        }
    }
}

fn lead(run: &mut Run, cluster: &mut ElasticCluster, mesh: &Mesh) -> Ending {
    // The lease entitles this process to take the log from any other.
    run.ownership.epoch = 0;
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
            Ending::Attempt { error: Error::new(ErrorKind::Unavailable, error), is_own: true }
        }
        Err(error) if run.controls.stopping && error.kind() != ErrorKind::Unavailable => {
            Ending::Job(Err(error))
        }
        Err(error) => Ending::Attempt { error, is_own: true },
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
