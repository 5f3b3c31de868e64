//! Followed files that wait at an open quote or bracket.
//!
//! A buffered writer may pause inside a cell for any time, but closes it with its next write. So a quote counts as
//! stray only if the file has grown again, some time later, and it is still open.

use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;
use leister_formats::Progress;
use parking_lot::Mutex;

/// The offset of the record that waits, since when, and the warning.
type Waiting = (u64, Instant, String);

/// By partition.
#[derive(Clone, Default)]
pub(super) struct Unclosed(Arc<Mutex<HashMap<Arc<str>, Waiting>>>);

impl Unclosed {
    /// The offset of the file's record that has waited this long.
    pub fn overdue(&self, partition: &str, wait: Duration) -> Option<u64> {
        self.0
            .lock()
            .get(partition)
            .filter(|(_, since, _)| since.elapsed() >= wait)
            .map(|&(offset, ..)| offset)
    }

    pub fn note(&self, partition: &Arc<str>, source: &str, at: &Progress) {
        let mut waiting = self.0.lock();
        if waiting.get(partition).is_none_or(|&(offset, ..)| offset != at.offset) {
            let line = at.lines + 1;
            let warning =
                format!("{source}:{line}: a quote or bracket is still open, and the lines after it wait");
            tracing::warn!("{warning}");
            waiting.insert(partition.clone(), (at.offset, Instant::now(), warning));
        }
    }

    /// The warnings about those of these files that have waited this long.
    pub fn warnings<'a>(&self, partitions: impl Iterator<Item = &'a str>, wait: Duration) -> Vec<String> {
        let waiting = self.0.lock();
        if waiting.is_empty() {
            return Vec::new();
        }
        let overdue =
            partitions.filter_map(|name| waiting.get(name)).filter(|(_, since, _)| since.elapsed() >= wait);
        overdue.map(|(.., warning)| warning.clone()).collect()
    }

    pub fn clear(&self, partition: &str) {
        self.0.lock().remove(partition);
    }
}
