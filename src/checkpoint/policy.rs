use std::sync::Arc;
use std::time::Duration;

use super::background::Task;

/// When background work is done, and in what sizes. Sizes are in bytes.
#[derive(Clone)]
pub(crate) struct Policy {
    /// How long a commit can be gone back to.
    pub retention: Duration,
    /// The fewest entries between two roots.
    pub entries_per_root: u64,
    /// What one more object costs a restore, as the bytes that could be read in its time.
    pub object_weight: u64,
    /// A lighter tail is not worth a snapshot.
    pub least_tail: u64,
    /// A snapshot of several parts is followed by none for so many times as long as it took.
    pub rest: u32,
    /// About the most that a snapshot puts in one object, or that a restore writes at once.
    pub part: u64,
    /// How many objects are read at once.
    pub readers: usize,
    /// Takes the background work, which otherwise gets threads.
    pub scheduler: Option<Arc<dyn Fn(Task) + Send + Sync>>,
}

impl Policy {
    pub(crate) fn keeping(retention: Duration) -> Self {
        Self {
            retention,
            entries_per_root: 64,
            object_weight: 512 << 10,
            least_tail: 128 << 20,
            rest: 4,
            part: 16 << 20,
            readers: 16,
            scheduler: None,
        }
    }

    /// The weight of the tail at which a snapshot of this size is made again. So a restore reads up to about
    /// three times the state.
    pub(super) fn longest_tail(&self, snapshot: u64) -> u64 {
        self.least_tail.max(2 * snapshot)
    }
}
