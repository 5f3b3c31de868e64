//! Runs attempts until one stops cleanly, or fails in a way that may not be retried.

use std::ops::ControlFlow;
use std::time::Duration;

use super::follower::{self, Ending};
use super::{Run, attempt, clock, standby};
use crate::cluster::{Endpoint, Mesh, Message};
use crate::metrics::Status;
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
        let wait = backoff(&mut run, &error)?;
        tracing::warn!(%error, ?wait, "trying again");
        if !run.controls.sleep(wait) {
            return Err(error);
        }
        recovered = run.recover();
    }
}

/// Runs as one process of a cluster.
pub(crate) fn run_in_cluster(mut run: Run, mut endpoint: Endpoint) -> Result<(), Error> {
    loop {
        let timeout = run.job.settings.peer_timeout;
        let bytes_sent = run.shared.recorder.bytes_sent.clone();
        let Some(mesh) = endpoint.connect_all(timeout, bytes_sent, |wait| run.controls.sleep(wait))? else {
            return Ok(());
        };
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
                Ending::Attempt(error) => (error, Duration::ZERO),
            }
        };
        run.shared.recorder.failed(&error);
        run.shared.recorder.set_status(Status::Failing);
        tracing::warn!(%error, "the attempt is dropped");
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
    match backoff(run, &error) {
        // When all processes are stopped at once, the others may go first. That is no failure.
        Ok(_) if run.controls.stopping && error.kind() == ErrorKind::Unavailable => {
            ControlFlow::Break(Ok(()))
        }
        Ok(_) if run.controls.stopping => ControlFlow::Break(Err(error)),
        Ok(wait) => ControlFlow::Continue((error, wait)),
        Err(last) => ControlFlow::Break(Err(last)),
    }
}

/// How long to wait before the next attempt, or the error to stop with.
fn backoff(run: &mut Run, error: &Error) -> Result<Duration, Error> {
    run.retry.backoff(error, clock::monotonic()).inspect(|_| run.shared.recorder.set_status(Status::Failing))
}
