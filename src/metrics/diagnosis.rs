//! Says in one sentence why a job is not making progress.

use std::time::{Duration, SystemTime};

use super::{Metrics, StateMetrics, Status};
use crate::time::Timestamp;

/// A wait is no news until it has lasted this long.
const PATIENCE: Duration = Duration::from_secs(5);
/// Clocks differ, but not by this much.
const FAR_AHEAD: Duration = Duration::from_secs(3600);

/// `ending` is the error that has stopped the job.
pub(super) fn diagnose(metrics: &Metrics, ending: Option<&str>, batch_time: Duration) -> Option<String> {
    let last_error = metrics.recent_errors.last().map(|error| &error.message);
    Some(match (metrics.status, ending, last_error) {
        (_, Some(error), _) => format!("It has stopped on an error: {error}."),
        (Status::Stopped, ..) => "It has been stopped.".into(),
        (Status::Starting, ..) if metrics.standby => {
            "It is a standby, and waits until the run that writes to the store stops or falls silent.".into()
        }
        (Status::Starting, ..) => {
            "It is restoring its stores, or waiting for the rest of its cluster.".into()
        }
        (Status::Failing, _, Some(error)) => format!("It is trying again after a failure: {error}."),
        (Status::Failing, ..) => "An attempt has failed, and is being wound up.".into(),
        (status, ..) => {
            return slow_step(metrics, PATIENCE.max(5 * batch_time)).or_else(|| match status {
                Status::Paused => Some("It is paused, and takes no input until it is resumed.".into()),
                Status::Running => {
                    unreadable(metrics).or_else(|| metrics.states.iter().find_map(out_of_time))
                }
                _ => None,
            });
        }
    })
}

fn slow_step(metrics: &Metrics, patience: Duration) -> Option<String> {
    if let Some(waited) = metrics.writing_for.filter(|&waited| waited >= patience) {
        return Some(format!("A store or sink has not finished a write for {} s.", waited.as_secs()));
    }
    let mut batches = metrics.recent_batches.iter();
    let oldest = batches.find(|batch| batch.committed.is_none() && batch.discarded.is_none())?;
    let waited = metrics.uptime.saturating_sub(oldest.opened);
    (oldest.processed.is_none() && waited >= patience).then(|| {
        format!(
            "Batch {} has been with the workers for {} s: a function is slow, or a store does not answer a read.",
            oldest.txid,
            waited.as_secs()
        )
    })
}

fn unreadable(metrics: &Metrics) -> Option<String> {
    let (name, warning) =
        metrics.spouts.iter().find_map(|spout| Some((&spout.name, spout.warnings.first()?)))?;
    Some(format!("Spout \"{name}\" is held up: {warning}."))
}

fn out_of_time(StateMetrics { name, watermark, .. }: &StateMetrics) -> Option<String> {
    let watermark = watermark.as_ref()?;
    if let Some(time) = watermark.time.filter(|&time| time > Timestamp::from(SystemTime::now() + FAR_AHEAD)) {
        return Some(format!(
            "The watermark of state \"{name}\" is at {time}, ahead of the clock, so today's tuples are late; \
             `max_ahead` rejects such dates."
        ));
    }
    watermark.stuck_for.filter(|&stuck| stuck >= PATIENCE)?;
    Some(format!(
        "Nothing closes in state \"{name}\", since its watermark waits for partition `{}`, which has nothing to read \
         while others have reached {}; `idle_after` limits that wait.",
        watermark.held_by.as_ref()?,
        watermark.latest?
    ))
}
