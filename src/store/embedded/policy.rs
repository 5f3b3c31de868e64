//! How memory is shared out, and when to fold, merge and hold back.

use std::sync::atomic::Ordering::Relaxed;

use super::blobs::Snapshot;
use super::catalog::{Catalog, Map, Name};
use super::error::Result;

const MIB: u64 = 1 << 20;

/// The memory that a block takes in its run's index and in the directory of blobs.
const INDEX_PER_BLOCK: u64 = 14;

/// Folding waits for merging at this many runs in a map, since a read may look into each.
pub const MOST_RUNS: usize = 48;

/// Sizes in bytes.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    /// The filters of runs, and their indexes.
    pub filters: u64,
    /// A shorter journal is left alone.
    pub least_fold: u64,
    /// How much of a journal one fold loads.
    pub most_fold: u64,
    /// All journals together, since a reader loads them into memory.
    pub most_unfolded: u64,
    /// One sorted table of unfolded changes.
    pub table: usize,
    /// What background work writes in one transaction.
    pub step: usize,
    /// Otherwise each commit is followed by the work that is due, which makes tests repeatable.
    pub in_background: bool,
}

impl Policy {
    pub fn for_cache(bytes: usize) -> Self {
        let cache = (bytes as u64).max(4 * MIB);
        // The upper limit keeps the first read after a restart quick.
        let most_unfolded = (cache / 8).max((cache / 2).saturating_sub(32 * MIB)).min(128 * MIB);
        Self {
            filters: cache.saturating_sub(4 * most_unfolded).max(cache / 8),
            least_fold: 2 * MIB,
            most_fold: 32 * MIB,
            most_unfolded,
            table: (most_unfolded / 8) as usize,
            step: MIB as usize,
            in_background: true,
        }
    }

    /// The map whose journal is to be looked at now, and folded if that [pays](Self::fold_pays).
    pub fn fold(&self, catalog: &Catalog) -> Option<Name> {
        let waits = |map: &Map| map.runs.len() >= MOST_RUNS && self.runs_to_merge(map).is_some();
        let due = self.overgrown(catalog, |map| map.journal.weight());
        due.filter(|(_, map)| !waits(map)).map(|(name, _)| name.clone())
    }

    /// While memory allows, a fold must halve the map. One that mostly gains new keys is spared the work.
    pub fn fold_pays(&self, catalog: &Catalog, snapshot: &Snapshot, map: &Map) -> Result<bool> {
        if self.is_crowded(catalog, |map| map.journal.weight()) {
            return Ok(true);
        }
        let weight = map.journal.weight();
        let folded = map.folded_bytes();
        let pays = weight + folded >= 2 * folded.max(map.journal.distinct_bytes(snapshot)?);
        if !pays {
            map.journal.spared_at.store(weight, Relaxed);
        }
        Ok(pays)
    }

    /// Whether commits must wait for folding. One large commit alone does not make them.
    pub fn holds_back(&self, catalog: &Catalog) -> bool {
        self.overgrown(catalog, |map| map.journal.weight_before_last_write() / 5 * 4).is_some()
    }

    fn is_crowded(&self, catalog: &Catalog, weight: impl Fn(&Map) -> u64) -> bool {
        catalog.maps.values().map(weight).sum::<u64>() >= self.most_unfolded
    }

    /// A limit in proportion to what the map holds bounds the disk, and keeps the total work linear.
    fn overgrown<'a>(
        &self,
        catalog: &'a Catalog,
        weight: impl Fn(&Map) -> u64,
    ) -> Option<(&'a Name, &'a Map)> {
        let crowded = self.is_crowded(catalog, &weight);
        let limit =
            |map: &Map| self.least_fold.max(2 * map.folded_bytes().max(map.journal.spared_at.load(Relaxed)));
        let maps = catalog.maps.iter().filter(|(_, map)| crowded || weight(map) >= limit(map));
        maps.max_by_key(|(_, map)| weight(map))
    }

    /// The map whose newest runs are to be merged now, and the first of those runs.
    pub fn merge(&self, catalog: &Catalog) -> Option<(Name, usize)> {
        let due = catalog.maps.iter().filter_map(|(name, map)| Some((name, map, self.runs_to_merge(map)?)));
        due.max_by_key(|(_, map, _)| map.runs.len()).map(|(name, _, first)| (name.clone(), first))
    }

    /// A run is merged with all newer ones once they are three times its size. For the oldest run it is
    /// enough that they match it, because that merge is what frees the disk.
    fn runs_to_merge(&self, map: &Map) -> Option<usize> {
        let mut bytes = 0;
        let mut keys = 0;
        let mut first = None;
        for (index, run) in map.runs.iter().enumerate().rev() {
            let ratio = if index == 0 { 1 } else { 3 };
            // Keys count too, since removals are small.
            if bytes >= ratio * run.bytes || keys >= ratio * run.keys {
                first = Some(index);
            }
            bytes += run.bytes;
            keys += run.keys;
        }
        first
    }

    /// The most memory that one run's filter may take, for all to fit their share. Only the largest give way:
    /// a filter that is halved lets more through whatever its size.
    pub fn filter_limit(&self, catalog: &Catalog) -> u64 {
        let runs = catalog.maps.values().flat_map(|map| &map.runs);
        let indexes: u64 = runs.clone().map(|run| run.blocks.parts.end * INDEX_PER_BLOCK).sum();
        let mut sizes: Vec<_> = runs.map(|run| run.filter_bytes()).collect();
        sizes.sort_unstable();
        let mut left = self.filters.saturating_sub(indexes).max(self.filters / 2);
        for (index, size) in sizes.iter().enumerate() {
            let share = left / (sizes.len() - index) as u64;
            if *size > share {
                return share.max(1);
            }
            left -= size;
        }
        self.filters
    }
}
