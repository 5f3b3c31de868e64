//! Decides whether a failed attempt is tried again, and after how long.
//!
//! Times are passed in, as readings of a monotonic clock with any origin.

use std::collections::BTreeMap;
use std::time::Duration;

use leister_dsl::__private::SpoutId;

use crate::config::Settings;
use crate::{Error, ErrorKind, Txid};

const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// After a failure, an attempt that stays idle this long is taken to be healthy.
const PROBATION: Duration = Duration::from_secs(2);

/// It lasts for a whole run, over all of its attempts.
pub(crate) struct RetryPolicy {
    max_retries: u32,
    first_backoff: Duration,
    max_outage: Option<Duration>,
    /// Attempts that have failed since the run was last healthy, outages aside.
    failures: u32,
    /// The spouts that had input in the last batch that failed, and have committed none since. While there are any,
    /// `failures` is kept: other spouts' commits do not show that the bad input is gone.
    suspects: Vec<SpoutId>,
    /// By open batch, the spouts that have input in it.
    open: BTreeMap<Txid, Vec<SpoutId>>,
    /// A batch was too large, and none has committed since.
    shrinking: bool,
    outage: Option<Outage>,
    probation_end: Option<Duration>,
}

struct Outage {
    since: Duration,
    attempts: u32,
}

impl RetryPolicy {
    pub(crate) fn new(settings: &Settings) -> Self {
        Self {
            max_retries: settings.max_retries,
            first_backoff: settings.retry_backoff,
            max_outage: settings.max_outage,
            failures: 0,
            suspects: Vec::new(),
            open: BTreeMap::new(),
            shrinking: false,
            outage: None,
            probation_end: None,
        }
    }

    /// How far the next attempt's first batches must shrink, counted in failures.
    pub(super) fn setbacks(&self) -> u32 {
        if self.shrinking { u32::MAX } else { self.failures }
    }

    /// If the attempt follows a failure and has not yet proved healthy, when it will have done so by staying idle.
    pub(crate) fn probation_end(&self) -> Option<Duration> {
        self.probation_end
    }

    pub(super) fn attempt_began(&mut self, now: Duration) {
        self.open.clear();
        self.probation_end = (self.failures > 0 || self.outage.is_some()).then(|| now + PROBATION);
    }

    pub(super) fn batch_opened(&mut self, txid: Txid, spouts: Vec<SpoutId>) {
        self.open.insert(txid, spouts);
    }

    pub(super) fn batch_failed(&mut self, txid: Txid) {
        // The coordinator discards the later batches too, and ignores their failures.
        if let Some(spouts) = self.open.split_off(&txid).remove(&txid) {
            self.suspects = spouts;
        }
    }

    /// Returns whether the commit ended a probation.
    pub(super) fn committed(&mut self, txid: Txid) -> bool {
        for (_, spouts) in self.open.extract_if(..=txid, |_, _| true) {
            self.shrinking &= spouts.is_empty();
            self.suspects.retain(|suspect| !spouts.contains(suspect));
        }
        self.suspects.is_empty() && self.end_probation()
    }

    /// Returns whether there was one. Suspects keep the count of failures, since they may be slow to bring the bad
    /// input again.
    pub(crate) fn end_probation(&mut self) -> bool {
        if self.suspects.is_empty() {
            self.failures = 0;
        }
        self.outage = None;
        self.probation_end.take().is_some()
    }

    /// Counts a failed attempt. Gives how long to wait before the next one, or the error to stop with.
    pub(crate) fn backoff(&mut self, error: &Error, now: Duration) -> Result<Duration, Error> {
        let earlier = match error.kind() {
            ErrorKind::Unavailable => {
                let Outage { since, attempts } =
                    self.outage.get_or_insert(Outage { since: now, attempts: 0 });
                if let Some(limit) = self.max_outage.filter(|&limit| now.saturating_sub(*since) >= limit) {
                    return Err(error.clone().at(format_args!("gave up after an outage of {limit:?}")));
                }
                std::mem::replace(attempts, attempts.saturating_add(1))
            }
            ErrorKind::Overloaded if !self.shrinking => {
                self.shrinking = true;
                return Ok(Duration::ZERO);
            }
            ErrorKind::Failed | ErrorKind::Timeout if self.failures < self.max_retries => {
                self.failures += 1;
                self.failures - 1
            }
            ErrorKind::Failed | ErrorKind::Timeout => {
                return Err(error.clone().at(format_args!("gave up after {} retries", self.max_retries)));
            }
            _ => return Err(error.clone()),
        };
        Ok(self.first_backoff.saturating_mul(1 << earlier.min(20)).min(LONGEST_BACKOFF))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    fn policy() -> RetryPolicy {
        RetryPolicy::new(&Settings {
            max_retries: 2,
            retry_backoff: SECOND,
            max_outage: Some(60 * SECOND),
            ..Settings::default()
        })
    }

    fn backoff(policy: &mut RetryPolicy, kind: ErrorKind, second: u32) -> Result<u64, String> {
        let wait = policy.backoff(&Error::new(kind, "no"), second * SECOND);
        policy.attempt_began(second * SECOND);
        wait.map(|wait| wait.as_secs()).map_err(|error| error.to_string())
    }

    #[test]
    fn only_a_commit_of_the_suspect_spout_starts_the_count_over() {
        let mut policy = policy();
        policy.batch_opened(1, vec![0]);
        policy.batch_opened(2, vec![1]);
        policy.batch_failed(1);
        policy.batch_failed(2);
        assert_eq!(backoff(&mut policy, ErrorKind::Failed, 0), Ok(1));

        policy.batch_opened(1, vec![1]);
        assert!(!policy.committed(1));
        assert!(policy.end_probation());
        assert_eq!(policy.setbacks(), 1);

        policy.batch_opened(2, vec![0]);
        policy.committed(2);
        assert_eq!(policy.setbacks(), 0);
    }

    #[test]
    fn failures_are_limited_by_their_count() {
        let mut policy = policy();
        assert_eq!(backoff(&mut policy, ErrorKind::Failed, 0), Ok(1));
        assert_eq!(backoff(&mut policy, ErrorKind::Timeout, 1000), Ok(2));
        assert!(backoff(&mut policy, ErrorKind::Failed, 1000).unwrap_err().contains("after 2 retries"));
    }

    #[test]
    fn an_outage_is_limited_by_its_length() {
        let mut policy = policy();
        let waits = [0, 1, 2, 3, 59].map(|second| backoff(&mut policy, ErrorKind::Unavailable, second));
        assert_eq!(waits, [1, 2, 4, 5, 5].map(Ok));
        assert_eq!(policy.probation_end(), Some(61 * SECOND));
        assert!(policy.end_probation());

        assert_eq!(backoff(&mut policy, ErrorKind::Unavailable, 100), Ok(1));
        assert!(backoff(&mut policy, ErrorKind::Unavailable, 160).unwrap_err().contains("outage of 60s"));
    }
}
