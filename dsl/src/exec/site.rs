//! Which worker has which turn, and which keys.

use std::ops::Range;

use crate::Txid;
use crate::store::{KEY_GROUPS, key_group};

/// A worker's place among all workers.
#[derive(Clone, Debug)]
pub struct Site {
    pub worker: usize,
    pub workers: usize,
    /// The workers of this process.
    pub local: Range<usize>,
    /// Encode even the tuples that stay in this process, so that tests find types that cannot leave it.
    pub encode_all: bool,
}

impl Site {
    /// The worker's turn in a batch. Input is dealt in contiguous runs by rank, and chunks are read by their sender's
    /// rank, which keeps tuples in order. Ranks rotate so that small batches do not all land on one worker.
    pub fn rank(&self, txid: Txid) -> usize {
        let count = self.local.len();
        self.local.start + (self.worker - self.local.start + count - txid as usize % count) % count
    }

    /// The worker of this process that has the `turn`th rank in it.
    pub fn worker_at(local: &Range<usize>, turn: usize, txid: Txid) -> usize {
        local.start + (turn + txid as usize) % local.len()
    }

    /// The owner of an encoded key among the first `workers`.
    #[inline]
    pub fn owner(key: &[u8], workers: usize) -> usize {
        Self::owner_of_group(key_group(key), workers)
    }

    #[inline]
    pub(crate) fn owner_of_group(group: u32, workers: usize) -> usize {
        group as usize * workers / KEY_GROUPS as usize
    }

    /// Whether tuples for `worker` must be encoded.
    pub(crate) fn is_remote(&self, worker: usize) -> bool {
        self.encode_all || !self.local.contains(&worker)
    }

    /// The key groups that this worker owns.
    pub(super) fn groups(&self) -> Range<u32> {
        Self::groups_of(self.worker..self.worker + 1, self.workers)
    }

    /// The key groups that some of so many workers own.
    pub fn groups_of(some: Range<usize>, workers: usize) -> Range<u32> {
        let first = |worker: usize| (worker * KEY_GROUPS as usize).div_ceil(workers) as u32;
        first(some.start)..first(some.end)
    }
}
