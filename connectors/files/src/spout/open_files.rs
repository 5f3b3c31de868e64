//! Limits the files that pieces hold open, to read them on the workers.

use std::sync::Arc;

use leister_formats::PIECE_BYTES;

/// With less than this left in a file, its pieces carry their bytes instead of holding it open.
const LAZY_BYTES: u64 = 4 * PIECE_BYTES as u64;
const MAX_OPEN_FILES: usize = 128;

/// Counts the files that pieces hold open, by its clones.
#[derive(Clone, Default)]
pub(super) struct OpenFiles(Arc<()>);

impl OpenFiles {
    /// Counts one more, if that is worth it for a file with so many bytes left, and there is room.
    pub fn hold(&self, left: u64) -> Option<Self> {
        (left >= LAZY_BYTES && Arc::strong_count(&self.0) <= MAX_OPEN_FILES).then(|| self.clone())
    }
}
