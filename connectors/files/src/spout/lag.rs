//! Measures the backlog of followed files while the spout is not asked for batches.

use std::sync::Arc;

use hashbrown::HashMap;
use leister_core::spout::LagGauge;
use parking_lot::Mutex;

use super::listing::Selection;
use super::options::Settings;
use super::tracked::Tracked;

/// The spout's last backlog, and how far the files have grown since it looked.
#[derive(Clone, Default)]
pub(super) struct FileLag(Arc<Mutex<Seen>>);

#[derive(Clone, Default)]
struct Seen {
    selection: Option<Arc<Selection>>,
    /// By the id of each file, the size that `backlog` accounts for.
    sizes: Arc<HashMap<u64, u64>>,
    backlog: u64,
}

impl FileLag {
    pub fn polled(&self, selection: &Arc<Selection>, files: &[Tracked], settings: &Settings) {
        let size = |file: &Tracked| {
            let stat = file.entry.as_ref()?.stat;
            // Which process reads a file is known only once it has a line.
            let is_read = !file.position.skipped && (file.position.key.is_none() || file.is_ours(settings));
            Some((stat.id, if is_read { stat.size } else { u64::MAX }))
        };
        let sizes = Arc::new(files.iter().filter_map(size).collect());
        let mut seen = self.0.lock();
        (seen.selection, seen.sizes) = (Some(selection.clone()), sizes);
    }

    pub fn set_backlog(&self, backlog: u64) {
        self.0.lock().backlog = backlog;
    }
}

impl LagGauge for FileLag {
    fn backlog(&mut self) -> Option<u64> {
        let Seen { selection, sizes, backlog } = self.0.lock().clone();
        let entries = selection?.list().entries.into_iter();
        let grown =
            entries.map(|entry| entry.stat.size.saturating_sub(*sizes.get(&entry.stat.id).unwrap_or(&0)));
        Some(grown.fold(backlog, u64::saturating_add))
    }
}
