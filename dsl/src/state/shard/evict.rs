//! Keeping the cache within its size.

use super::{Entry, Shard, Version};
use crate::{Key, Txid, Value};

/// What the index takes per entry, on average.
const INDEX_BYTES: usize = 16;
/// Keys and values up to this size together are taken to live inline.
const INLINE_BYTES: usize = 32;
const SAMPLES: usize = 1024;

impl<K: Key, V: Value> Shard<K, V> {
    /// An estimate of the memory that the shard takes.
    pub fn bytes(&self) -> usize {
        let replaced: usize = self.layers.iter().map(|layer| layer.replaced.len()).sum();
        self.entries.len() * self.entry_bytes() + replaced * (size_of::<Version<V>>() + self.heap_bytes / 256)
    }

    fn entry_bytes(&self) -> usize {
        size_of::<Entry<K, V>>() + INDEX_BYTES + self.heap_bytes / 256
    }

    /// Feeds an encoded size to a moving average, in 256ths of a byte. Decoded values take about twice as much.
    #[inline]
    pub(super) fn note_size(&mut self, encoded: usize) {
        if std::mem::needs_drop::<(K, V)>() {
            let heap = if encoded > INLINE_BYTES { 2 * encoded } else { 0 };
            self.heap_bytes = self.heap_bytes - self.heap_bytes.div_ceil(256) + heap;
        }
    }

    /// Drops absent keys once they are many, and the longest unchanged keys once the cache is full.
    pub fn trim(&mut self) {
        if self.open {
            return;
        }
        let full = self.binding.map.is_some() && self.bytes() > self.evict_at;
        if !full && self.vacant < (self.entries.len() / 2).max(SAMPLES) {
            return;
        }
        self.drop_old_layers();
        // Everything up to the floor is in the store, and its older versions are not needed.
        let floor = self.floor();
        let evict_through = full.then(|| self.half_full_cutoff().min(floor));
        let mut evicted = false;
        self.entries.retain(|Entry { version, .. }| match version.value {
            None => version.txid > floor,
            Some(_) => {
                let evict = evict_through.is_some_and(|cutoff| version.txid <= cutoff);
                evicted |= evict;
                !evict
            }
        });
        self.complete &= !evicted;
        self.too_large |= evicted;
        self.reindex();
        let still_vacant = self.entries.iter().filter(|entry| entry.version.value.is_none()).count();
        // Those that had to stay count only in part, or the next call would start over.
        self.vacant = still_vacant / 4;
        self.evict_at = self.binding.cache_bytes.max(self.bytes() / 4 * 5);
    }

    /// The txid up to which entries must go for the rest to fill half the cache.
    fn half_full_cutoff(&self) -> Txid {
        let stride = self.entries.len().div_ceil(SAMPLES).max(1);
        let mut txids: Vec<Txid> =
            self.entries.iter().step_by(stride).map(|entry| entry.version.txid).collect();
        txids.sort_unstable_by(|a, b| b.cmp(a));
        let kept = self.binding.cache_bytes / 2 / self.entry_bytes() / stride;
        txids.get(kept).copied().unwrap_or(0)
    }

    pub(super) fn reindex(&mut self) {
        self.index.clear();
        for (place, entry) in self.entries.iter().enumerate() {
            self.index.insert(self.index.hash(&entry.key), place);
        }
    }
}
