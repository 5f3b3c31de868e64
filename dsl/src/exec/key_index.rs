use std::hash::{BuildHasher, Hash};

use hashbrown::{DefaultHashBuilder, HashTable};

/// Finds a key's slot in a vector that its owner keeps.
///
/// Slots are dense and in order of arrival, so the keys that come most often end up close together, and
/// whatever walks the vector is deterministic although the hasher is seeded at random.
#[derive(Default)]
pub struct KeyIndex {
    /// Holds the hash too, so that growing never has to touch the keys.
    table: HashTable<(u32, u32)>,
    hasher: DefaultHashBuilder,
}

#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl KeyIndex {
    #[inline]
    pub fn hash<Q: Hash + ?Sized>(&self, key: &Q) -> u32 {
        self.hasher.hash_one(key) as u32
    }

    #[inline]
    pub fn find(&self, hash: u32, mut holds_key: impl FnMut(usize) -> bool) -> Option<usize> {
        let found =
            self.table.find(widen(hash), |&(stored, slot)| stored == hash && holds_key(slot as usize));
        found.map(|&(_, slot)| slot as usize)
    }

    #[inline]
    pub fn insert(&mut self, hash: u32, slot: usize) {
        let slot = u32::try_from(slot).expect("a worker holds under 2^32 keys in memory");
        self.table.insert_unique(widen(hash), (hash, slot), |&(hash, _)| widen(hash));
    }

    pub fn clear(&mut self) {
        self.table.clear();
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
    #[inline]
    pub fn entry(&mut self, key: K, make: impl FnOnce() -> V) -> &mut (K, V) {
        let hash = self.index.hash(&key);
        let slot = self.index.find(hash, |slot| self.entries[slot].0 == key).unwrap_or_else(|| {
            self.index.insert(hash, self.entries.len());
            self.entries.push((key, make()));
            self.entries.len() - 1
        });
        &mut self.entries[slot]
    }

    pub fn take(&mut self) -> Vec<(K, V)> {
        self.index.clear();
        std::mem::take(&mut self.entries)
    }
}
