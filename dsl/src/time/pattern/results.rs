//! What a pattern gives.

use leister_core::time::Timestamp;
use serde::{Deserialize, Serialize};

use crate::time::stream::TimedStream;
use crate::{Rejected, Stream};

/// What [`pattern`](crate::time::TimedGroups::pattern) gives.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct Matched<K, T> {
    /// Each match once, at the time that decided it: that of a tuple, or the end of the pattern's time.
    pub matches: TimedStream<Match<K, T>>,
    /// The tuples that were older than the watermark. No attempt has seen them.
    pub late: Stream<(K, T)>,
    /// The keys that have lost attempts to the [`limit`](super::Pattern::limit), or have a tuple that could never be
    /// stored. If nothing reads this stream, that stops the job.
    pub rejected: Stream<Rejected<K>>,
}

/// The tuples of one key that fit a [`Pattern`](super::Pattern).
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Match<K, T> {
    /// The key.
    pub key: K,
    /// The time of the first tuple.
    pub start: Timestamp,
    /// For each `then` and `next`, its tuples in time order. None is empty.
    pub steps: Vec<Vec<T>>,
}

impl<K, T> Match<K, T> {
    /// The tuples of all steps, in time order.
    pub fn tuples(&self) -> impl DoubleEndedIterator<Item = &T> {
        self.steps.iter().flatten()
    }
}
