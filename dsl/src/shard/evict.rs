//! Keeping the cache within its size.

use super::cache::AnyShard;
use super::table::Version;
use crate::Txid;

/// What the index takes per entry, on average.
const INDEX_BYTES: usize = 16;
/// Keys and values up to this size together are taken to live inline.
const INLINE_BYTES: usize = 32;
const SAMPLES: usize = 1024;

impl AnyShard {
    /// An estimate of the memory that the shard takes.
    pub(super) fn bytes(&self) -> usize {
        let replaced: usize = self.layers.iter().map(|layer| layer.replaced.len()).sum();
        let replaced_bytes = size_of::<Version>() + self.layout.value_bytes + self.heap_bytes / 256;
        self.table.count() * self.entry_bytes() + replaced * replaced_bytes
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

    /// Drops absent keys once they are many, and the longest unchanged keys once the cache is full.
    pub(crate) fn trim(&mut self) {
        if self.open {
            return;
        }
        let full = self.binding.map.is_some() && self.bytes() > self.evict_at;
        if !full && self.vacant < (self.table.count() / 2).max(SAMPLES) {
            return;
        }
        self.drop_old_layers(false);
        // Everything up to the floor is in the store, and its older versions are not needed.
        let floor = self.floor();
        let evict_through = full.then(|| self.half_full_cutoff().min(floor));
        let mut evicted = false;
        let mut still_vacant = 0;
        self.table.retain(&mut |version, has_value| {
            if !has_value {
                still_vacant += usize::from(version.txid > floor);
                return version.txid > floor;
            }
            let evict = evict_through.is_some_and(|cutoff| version.txid <= cutoff);
            evicted |= evict;
            !evict
        });
        self.complete &= !evicted;
        self.too_large |= evicted;
        self.reindex();
        // Those that had to stay count only in part, or the next call would start over.
        self.vacant = still_vacant / 4;
        self.evict_at = self.binding.cache_bytes.max(self.bytes() / 4 * 5);
    }

    /// The txid up to which entries must go for the rest to fill half the cache.
    fn half_full_cutoff(&self) -> Txid {
        let stride = self.table.count().div_ceil(SAMPLES).max(1);
        let sampled = (0..self.table.count()).step_by(stride);
        let mut txids: Vec<Txid> = sampled.map(|place| self.table.version(place).txid).collect();
        txids.sort_unstable_by(|a, b| b.cmp(a));
        let kept = self.binding.cache_bytes / 2 / self.entry_bytes() / stride;
        txids.get(kept).copied().unwrap_or(0)
    }
}
