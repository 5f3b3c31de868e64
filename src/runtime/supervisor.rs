//! Runs attempts until one stops cleanly, or fails in a way that may not be retried.

use std::ops::ControlFlow;
use std::time::Duration;

use super::follower::{self, Ending};
use super::{Run, attempt, standby};
use crate::cluster::{FixedCluster, Mesh, Message};
use crate::{Error, ErrorKind};

/// Runs as the only process. Calls `started` once the topology is known to fit its stores, or at once for a standby.
pub(crate) fn run_alone(mut run: Run, started: impl FnOnce()) -> Result<(), Error> {
    let mut recovered = match run.job.settings.standby {
        Some(silence) => {
            started();
            let Some(recovered) = standby::take_over(&mut run, silence) else { return Ok(()) };
            recovered
        }
        None => Ok(run.recover().inspect(|_| started())?),
    };
    loop {
        let Err(error) = recovered.and_then(|recovered| attempt::run(&mut run, recovered, None)) else {
            return Ok(());
        };
        run.shared.recorder.failed(&error);
        let wait = run.backoff(&error)?;
        tracing::warn!(%error, ?wait, "trying again");
        if !run.controls.sleep(wait) {
            return Err(error);
        }
        recovered = run.recover();
    }
}

/// Runs as one process of a fixed cluster.
pub(crate) fn run_in_cluster(mut run: Run, mut cluster: FixedCluster) -> Result<(), Error> {
    loop {
        let timeout = run.job.settings.peer_timeout;
        let bytes_sent = run.shared.recorder.bytes_sent.clone();
        let Some(mesh) = cluster.connect_all(timeout, bytes_sent, |wait| run.controls.sleep(wait))? else {
            return Ok(());
        };
        run.shared.recorder.formed(cluster.addresses(), run.job.settings.process);
        let (error, wait) = if run.job.settings.process == 0 {
            match lead(&mut run, &mesh) {
                ControlFlow::Continue(retry) => retry,
                ControlFlow::Break(result) => {
                    mesh.broadcast(&Message::End(result.clone()));
                    return result;
                }
            }
        } else {
            match follower::run(&mut run, &mesh) {
                Ending::Job(result) => return result,
                Ending::Attempt { error, .. } => (error, Duration::ZERO),
                Ending::Regroup => continue,
            }
        };
        run.note_failure(&error);
        drop(mesh);
        if !run.controls.sleep(wait) {
            return Ok(());
        }
    }
}

/// One attempt as process 0. Gives the job's result, or the attempt's error and how long to wait.
fn lead(run: &mut Run, mesh: &Mesh) -> ControlFlow<Result<(), Error>, (Error, Duration)> {
    let Err(error) = run.recover().and_then(|recovered| attempt::run(run, recovered, Some(mesh))) else {
        return ControlFlow::Break(Ok(()));
    };
    match run.backoff(&error) {
        // When all processes are stopped at once, the others may go first. That is no failure.
        Ok(_) if run.controls.stopping && error.kind() == ErrorKind::Unavailable => {
            ControlFlow::Break(Ok(()))
        }
        Ok(_) if run.controls.stopping => ControlFlow::Break(Err(error)),
        Ok(wait) => ControlFlow::Continue((error, wait)),
        Err(last) => ControlFlow::Break(Err(last)),
    }
}
