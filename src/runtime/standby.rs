//! Waits for another run to stop writing to the log, and then takes over from it.

use std::time::{Duration, Instant};

use super::Run;
use crate::commit::{Head, Recovered};
use crate::compile::Job;
use crate::panics::contain;
use crate::store::{Fence, MapSpec};
use crate::{Error, ErrorKind};

const POLL: Duration = Duration::from_millis(200);

/// The first recovery, once the writer is gone; `None` if this run is stopped first.
pub(super) fn take_over(run: &mut Run, silence: Duration) -> Option<Result<Recovered, Error>> {
    tracing::info!("standing by");
    run.shared.recorder.set_standby(true);
    let mut watch = LogWatch::default();
    loop {
        match contain(|| watch.poll(&run.job, silence)) {
            Ok(Some(fence)) => {
                run.ownership.expected_fence = Some(fence);
                match run.recover() {
                    // Another standby was quicker.
                    Err(error) if error.kind() == ErrorKind::Fenced && run.ownership.epoch == 0 => {}
                    recovered => return Some(recovered),
                }
            }
            Err(error) if error.kind() != ErrorKind::Unavailable => return Some(Err(error)),
            _ => {}
        }
        if !run.controls.sleep(POLL) {
            return None;
        }
    }
}

#[derive(Default)]
struct LogWatch {
    /// The log's fence and sequence, and since when they have been unchanged.
    seen: Option<((Fence, u64), Instant)>,
}

impl LogWatch {
    /// The writer's fence, once it has stopped or has been silent for long enough.
    fn poll(&mut self, job: &Job, silence: Duration) -> Result<Option<Fence>, Error> {
        // Taken, so that an error below starts the wait over: silence counts only while the store can be read.
        let earlier = self.seen.take();
        let log = job.log_store.open(&MapSpec::log(&job.plan.name))?;
        let fence = log.fence()?;
        let (head, sequence) = Head::read(&*log)?;
        let (_, since) = *self.seen.insert(
            earlier
                .filter(|(seen, _)| *seen == (fence, sequence))
                .unwrap_or(((fence, sequence), Instant::now())),
        );
        let vacant = fence.epoch == 0 || head.is_some_and(|head| head.released == Some(fence.epoch));
        Ok((vacant || since.elapsed() >= silence).then_some(fence))
    }
}
