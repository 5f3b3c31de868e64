//! Keeping the cache within its size.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::cache::AnyShard;
use super::table::Version;

/// What the index takes per entry, on average.
const INDEX_BYTES: usize = 16;
/// Keys and values up to this size together are taken to live inline.
const INLINE_BYTES: usize = 32;
/// A generation ends once the shard has grown by one part in so many.
const GENERATIONS: usize = 16;

const SAMPLES: usize = 1024;

impl AnyShard {
    /// An estimate of the memory that the shard takes.
    pub(super) fn bytes(&self) -> usize {
        let replaced: usize = self.layers.iter().map(|layer| layer.replaced.len()).sum();
        self.table.count() * self.entry_bytes() + replaced * self.replaced_bytes()
    }

    /// What the open batch keeps in memory until it commits.
    pub(super) fn changed_bytes(&self) -> usize {
        self.changed().len() * (self.entry_bytes() + self.replaced_bytes())
    }

    /// `all_bytes` is shared by the shards of one worker. It is atomic only so that a `Slot` is `Send` and `Sync`.
    pub(crate) fn share_cache(&mut self, all_bytes: &Arc<AtomicUsize>) {
        self.all_bytes = all_bytes.clone();
    }

    /// An equal share of the cache, or all that the other shards leave.
    pub(super) fn budget(&self) -> usize {
        let others = self.all_bytes.load(Relaxed) - self.own_bytes;
        self.binding.cache_bytes.saturating_sub(others).max(self.binding.cache_bytes / self.binding.shards)
    }

    /// Whether so many copies of values may be kept in memory.
    pub(crate) fn has_room_for_copies(&self, count: usize) -> bool {
        self.binding.map.is_none() || count * self.replaced_bytes() <= self.budget()
    }

    fn publish_size(&mut self) {
        if self.binding.map.is_some() {
            let bytes = self.bytes();
            self.all_bytes.store(
                self.all_bytes.load(Relaxed) - std::mem::replace(&mut self.own_bytes, bytes) + bytes,
                Relaxed,
            );
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.binding.map.is_some() && self.bytes() > self.budget().max(self.evict_at)
    }

    fn replaced_bytes(&self) -> usize {
        size_of::<Version>() + self.layout.value_bytes + self.heap_bytes / 256
    }

    fn entry_bytes(&self) -> usize {
        self.layout.entry_bytes + INDEX_BYTES + self.heap_bytes / 256
    }

    /// Feeds an encoded size to a moving average, in 256ths of a byte. Decoded values take about twice as much.
    pub(super) fn note_size(&mut self, encoded: usize) {
        if self.layout.on_heap {
            let heap = if encoded > INLINE_BYTES { 2 * encoded } else { 0 };
            self.heap_bytes = self.heap_bytes - self.heap_bytes.div_ceil(256) + heap;
        }
    }

    /// Drops absent keys once they are many, and the longest unused keys once the cache is full.
    pub(crate) fn trim(&mut self) {
        if self.table.count() > self.generation_began + self.generation_began / GENERATIONS {
            self.generation = self.generation.wrapping_add(1);
            self.generation_began = self.table.count();
        }
        if self.open || Arc::strong_count(&self.scans) > 1 {
            return;
        }
        self.publish_size();
        let full = self.is_full();
        if !full && self.vacant < (self.table.count() / 2).max(SAMPLES) {
            return;
        }
        self.drop_old_layers(false);
        // Everything up to the floor is in the store, and its older versions are not needed.
        let floor = self.floor();
        let evict_from = full.then(|| self.half_full_age());
        let generation = self.generation;
        let mut evicted = false;
        let mut still_vacant = 0;
        self.table.retain(&mut |version, has_value| {
            if !has_value {
                still_vacant += usize::from(version.txid > floor);
                return version.txid > floor;
            }
            let evict = version.txid <= floor
                && evict_from.is_some_and(|age| generation.wrapping_sub(version.used) >= age);
            evicted |= evict;
            !evict
        });
        self.complete &= !evicted;
        self.too_large |= evicted;
        self.reindex();
        // Those that had to stay count only in part, or the next call would start over.
        self.vacant = still_vacant / 4;
        self.evict_at = self.bytes() / 4 * 5;
        self.generation_began = self.table.count();
        self.publish_size();
    }

    /// The age, in generations, from which entries must go for the rest to fill half the budget.
    fn half_full_age(&self) -> u16 {
        let stride = self.table.count().div_ceil(SAMPLES).max(1);
        let sampled = (0..self.table.count()).step_by(stride);
        let mut ages: Vec<u16> =
            sampled.map(|place| self.generation.wrapping_sub(self.table.version(place).used)).collect();
        ages.sort_unstable();
        let kept = self.budget() / 2 / self.entry_bytes() / stride;
        ages.get(kept).copied().unwrap_or(u16::MAX)
    }
}
