use std::time::{Duration, Instant};

use crate::Error;
use crate::commit::Head;
use crate::compile::Job;
use crate::store::{Fence, MapSpec};

/// Watches another run write to the log.
#[derive(Default)]
pub(super) struct Standby {
    /// The log's fence and sequence, and since when they have been so.
    seen: Option<((Fence, u64), Instant)>,
}

impl Standby {
    /// The writer's fence, once it has stopped or has been silent for long enough.
    pub(super) fn look(&mut self, job: &Job, silence: Duration) -> Result<Option<Fence>, Error> {
        // Silence counts only while the store can be seen.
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
