use std::hash::{BuildHasher, Hash, Hasher};

use hashbrown::DefaultHashBuilder;

use super::table::{Cell, Table, spread};

/// Finds a key's slot in a vector that its owner keeps.
///
/// Slots are dense and in order of arrival, so the keys that come most often end up close together, and
/// whatever walks the vector is deterministic although the hasher is seeded at random.
#[derive(Default)]
pub struct KeyIndex {
    table: Table<Pointer>,
    hasher: DefaultHashBuilder,
}

/// Holds the hash too, so that growing never has to touch the keys.
#[derive(Clone, Copy, Default)]
struct Pointer {
    hash: u32,
    slot_plus_one: u32,
}

impl Pointer {
    #[inline]
    fn slot(&self) -> usize {
        self.slot_plus_one as usize - 1
    }
}

impl Cell for Pointer {
    #[inline]
    fn is_empty(&self) -> bool {
        self.slot_plus_one == 0
    }
}

impl KeyIndex {
    #[inline]
    pub fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u32 {
        spread(self.hasher.hash_one(key))
    }

    /// Makes the next lookups of these hashes quick.
    #[inline]
    pub fn warm(&self, hashes: &[u32]) {
        self.table.warm(hashes);
    }

    /// The same, and it fetches the keys that those lookups will compare, with what they hold on the heap.
    #[inline]
    pub fn warm_keys<'k, K: Hash + 'k>(&self, hashes: &[u32], key: impl Fn(usize) -> &'k K) {
        self.warm(hashes);
        let mut ends = Ends(0);
        for &hash in hashes {
            if let Some(slot) = self.first(hash) {
                key(slot).hash(&mut ends);
            }
        }
        std::hint::black_box(ends.0);
    }

    #[inline]
    pub fn find(&self, hash: u32, mut holds_key: impl FnMut(usize) -> bool) -> Option<usize> {
        self.table.find(hash, |pointer| pointer.hash == hash && holds_key(pointer.slot())).map(Pointer::slot)
    }

    /// The first slot with this hash, which most likely holds the key.
    #[inline]
    pub fn first(&self, hash: u32) -> Option<usize> {
        self.find(hash, |_| true)
    }

    #[inline]
    pub fn insert(&mut self, hash: u32, slot: usize) {
        let slot_plus_one = u32::try_from(slot + 1).expect("a worker holds under 2^32 keys in memory");
        self.table.insert(Pointer { hash, slot_plus_one }, |pointer| pointer.hash);
    }

    pub fn clear(&mut self) {
        self.table.clear();
    }
}

/// Reads the first and the last byte of each part of a key.
struct Ends(u8);

impl Hasher for Ends {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        if let (Some(first), Some(last)) = (bytes.first(), bytes.last()) {
            self.0 ^= first ^ last;
        }
    }

    fn finish(&self) -> u64 {
        self.0.into()
    }
}

/// A value for each key, in order of the keys' arrival.
pub struct Groups<K, V> {
    index: KeyIndex,
    entries: Vec<(K, V)>,
}

impl<K, V> Default for Groups<K, V> {
    fn default() -> Self {
        Self { index: KeyIndex::default(), entries: Vec::new() }
    }
}

impl<K: Hash + Eq, V> Groups<K, V> {
    /// The key's index in the order of arrival.
    #[inline]
    pub fn slot(&mut self, key: K, make: impl FnOnce() -> V) -> usize {
        let hash = self.index.hash(&key);
        self.index.find(hash, |slot| self.entries[slot].0 == key).unwrap_or_else(|| {
            self.index.insert(hash, self.entries.len());
            self.entries.push((key, make()));
            self.entries.len() - 1
        })
    }

    #[inline]
    pub fn entry(&mut self, key: K, make: impl FnOnce() -> V) -> &mut (K, V) {
        let slot = self.slot(key, make);
        &mut self.entries[slot]
    }

    #[inline]
    pub fn key(&self, slot: u32) -> &K {
        &self.entries[slot as usize].0
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn clear(&mut self) {
        self.index.clear();
        self.entries.clear();
    }

    pub fn take(&mut self) -> Vec<(K, V)> {
        self.index.clear();
        std::mem::take(&mut self.entries)
    }
}

#[cfg(test)]
mod tests {
    use super::KeyIndex;

    #[test]
    fn slots_that_share_a_hash_at_the_end_of_the_table_are_found_after_it_grows() {
        let mut index = KeyIndex::default();
        let hash = |slot: usize| u32::MAX - slot as u32 % 3;
        (0..100).for_each(|slot| index.insert(hash(slot), slot));
        for slot in 0..110 {
            assert_eq!(index.find(hash(slot), |found| found == slot), (slot < 100).then_some(slot));
        }
        index.clear();
        assert_eq!(index.find(hash(0), |_| true), None);
    }
}
