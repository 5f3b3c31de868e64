//! One worker's share of a state: a cache over the store that also remembers recent versions.
//!
//! A worker applies batch T here as soon as it has applied T-1, without waiting for any commit, and hands the
//! encoded changes to the committer. Readers name a txid and get the version of that time. Any failure throws the
//! shard away.
//!
//! One rule makes the store safe to read at any moment: a key stays in the cache, with its older versions, until
//! the floor has reached the last batch that changed it. So a key that is missing here has the same value in the
//! store for every txid that anyone can still ask for.

mod due;
mod evict;
mod load;
mod refuse;
mod seal;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

pub(crate) use seal::Sealer;

use super::{Binding, ValueFormat};
use crate::encoding::{COMPARED, RoundTrip, require_same_bytes};
use crate::exec::KeyIndex;
use crate::{Key, Txid, Value};

const NO_PRIOR: u32 = u32::MAX;
/// How many entries are fetched from memory at once.
const WARMED: usize = 128;

#[doc(hidden)]
pub struct Shard<K, V> {
    index: KeyIndex,
    entries: Vec<Entry<K, V>>,
    /// What recent batches replaced, oldest first.
    layers: VecDeque<Layer<V>>,
    /// The newest layer is still being added to, so entries must keep their places.
    open: bool,
    /// Every key of this worker's is here, so the store need not be asked.
    complete: bool,
    /// A scan found more than the cache holds.
    too_large: bool,
    /// Roughly how many entries hold no value.
    vacant: usize,
    /// A running estimate of what an entry holds on the heap.
    heap_bytes: usize,
    /// The size at which to evict next; above the budget while recent batches alone exceed it.
    evict_at: usize,
    groups: Range<u32>,
    home: Home<K>,
    agenda: Option<due::Agenda<K>>,
    /// `None` if a refusal stops the job.
    savepoints: Option<refuse::Savepoints<V>>,
    /// For keys, and for values.
    round_trips: [RoundTrip; 2],
    scratch: Vec<u8>,
    binding: Binding,
    format: Arc<dyn ValueFormat<V>>,
}

/// Encodes the part of a key that decides its worker, where that is not the whole key.
type Home<K> = Option<fn(&K, &mut Vec<u8>) -> anyhow::Result<()>>;

/// The key comes first, since comparing it may read past its end, and so into the next cache line.
#[repr(C)]
struct Entry<K, V> {
    key: K,
    version: Version<V>,
}

#[derive(Clone)]
struct Version<V> {
    value: Option<V>,
    due: Due,
    /// The batch that wrote it.
    txid: Txid,
    /// Where the version before is, in that batch's layer.
    prior: u32,
    /// An earlier attempt at that batch wrote it.
    replayed: bool,
}

/// An optional time in eight bytes.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Due(i64);

impl Due {
    fn new(due: Option<i64>) -> Self {
        Self(due.unwrap_or(i64::MAX))
    }

    fn get(self) -> Option<i64> {
        (self.0 != i64::MAX).then_some(self.0)
    }
}

struct Layer<V> {
    txid: Txid,
    replaced: Vec<Version<V>>,
    /// The entry of each replaced version. Valid only while the layer is open.
    places: Vec<u32>,
}

impl<V> Version<V> {
    fn absent() -> Self {
        Self { value: None, due: Due::new(None), txid: 0, prior: NO_PRIOR, replayed: false }
    }
}

impl<K: Key, V: Value> Shard<K, V> {
    pub fn new(binding: Binding, format: Arc<dyn ValueFormat<V>>, groups: Range<u32>) -> Self {
        Self {
            index: KeyIndex::default(),
            entries: Vec::new(),
            layers: VecDeque::new(),
            open: false,
            complete: binding.empty,
            too_large: false,
            vacant: 0,
            heap_bytes: 0,
            evict_at: binding.cache_bytes,
            groups,
            home: None,
            agenda: None,
            savepoints: None,
            round_trips: Default::default(),
            scratch: Vec::new(),
            binding,
            format,
        }
    }

    /// Finds the place of each key, and adds those that are new. One trip to the store fetches what is missing.
    pub fn locate(
        &mut self,
        keys: impl Iterator<Item = K>,
        places: &mut Vec<u32>,
    ) -> Result<(), crate::Error> {
        self.locate_mail(keys.map(|key| (key, ())).collect(), places).map(drop)
    }

    /// Each tuple with the place of its key. `places` is a buffer.
    pub(crate) fn locate_mail<'p, T>(
        &mut self,
        mail: Vec<(K, T)>,
        places: &'p mut Vec<u32>,
    ) -> Result<impl Iterator<Item = (usize, T)> + use<'p, K, V, T>, crate::Error> {
        let known = self.entries.len();
        let mut tuples = Vec::with_capacity(mail.len());
        // Each hash gives way to its key's place.
        places.clear();
        places.extend(mail.iter().map(|(key, _)| self.index.hash(key)));
        let mut mail = mail.into_iter();
        let mut compared = Ok(());
        for hashes in places.chunks_mut(WARMED) {
            self.index.warm(hashes);
            self.warm(hashes.iter().filter_map(|&hash| self.index.find(hash, |_| true)));
            for (hash, (key, tuple)) in hashes.iter_mut().zip(&mut mail) {
                let found = self.find_hashed(*hash, &key);
                if tuples.len() < COMPARED
                    && let Some(place) = found
                {
                    compared =
                        compared.and(require_same_bytes(&self.entries[place].key, &key, &mut self.scratch));
                }
                *hash = found.unwrap_or_else(|| self.append(*hash, key, Version::absent())) as u32;
                tuples.push(tuple);
            }
        }
        self.vacant += self.entries.len() - known;
        if !self.complete && self.entries.len() > known {
            self.fetch(known)?;
        }
        compared.map(|()| places.iter().map(|&place| place as usize).zip(tuples))
    }

    /// Brings these entries into the processor's cache, with the misses overlapping.
    #[inline]
    fn warm(&self, places: impl Iterator<Item = usize>) {
        std::hint::black_box(places.fold(0, |all, place| all ^ self.entries[place].version.txid));
    }

    /// The value of each key as of batch `txid`.
    pub fn get(&mut self, keys: Vec<K>, txid: Txid) -> Result<Vec<(K, Option<V>)>, crate::Error> {
        if !self.complete {
            self.locate(keys.iter().cloned(), &mut Vec::new())?;
        }
        let read = |key: K| {
            let value = self.find(&key).and_then(|place| self.as_of(place, txid)).cloned();
            (key, value)
        };
        let found = keys.into_iter().map(read).collect();
        self.trim();
        Ok(found)
    }

    pub fn key(&self, place: usize) -> &K {
        &self.entries[place].key
    }

    #[inline]
    pub fn latest(&self, place: usize) -> Option<&V> {
        self.entries[place].version.value.as_ref()
    }

    /// Whether an earlier attempt at batch `txid` has written the key, in a state that cannot undo it. If so,
    /// the key counts as changed by this attempt too.
    #[inline]
    pub fn skips(&mut self, place: usize, txid: Txid) -> bool {
        let version = &self.entries[place].version;
        let skips = version.replayed && version.txid == txid;
        if skips {
            self.touch(place, txid);
        }
        skips
    }

    /// The value, for batch `txid` to change.
    #[inline]
    pub fn change(&mut self, place: usize, txid: Txid) -> &mut Option<V> {
        &mut self.touch(place, txid).value
    }

    /// Removes the value, and its due time with it. No refusal of a later value brings it back.
    #[inline]
    pub(crate) fn remove(&mut self, place: usize, txid: Txid) -> Option<V> {
        let value = self.change(place, txid).take();
        self.set_due(place, txid, None);
        self.save(place);
        value
    }

    #[inline]
    fn touch(&mut self, place: usize, txid: Txid) -> &mut Version<V> {
        if !self.open {
            self.open_layer(txid);
        }
        let version = &mut self.entries[place].version;
        if let Some(layer) =
            self.layers.back_mut().filter(|_| version.txid != txid || version.prior == NO_PRIOR)
        {
            layer.replaced.push(version.clone());
            version.replayed &= version.txid == txid;
            version.txid = txid;
            version.prior = layer.places.len() as u32;
            layer.places.push(place as u32);
        }
        version
    }

    #[cold]
    fn open_layer(&mut self, txid: Txid) {
        // The last layer to go has buffers of about the right size.
        let mut layer =
            self.drop_old_layers().unwrap_or(Layer { txid, replaced: Vec::new(), places: Vec::new() });
        layer.txid = txid;
        layer.replaced.clear();
        layer.places.clear();
        self.layers.push_back(layer);
        self.open = true;
    }

    fn drop_old_layers(&mut self) -> Option<Layer<V>> {
        let floor = self.floor();
        self.layers.drain(..self.layers.partition_point(|layer| layer.txid <= floor)).next_back()
    }

    fn as_of(&self, place: usize, txid: Txid) -> Option<&V> {
        self.version_at(place, txid).value.as_ref()
    }

    fn version_at(&self, place: usize, txid: Txid) -> &Version<V> {
        let mut version = &self.entries[place].version;
        while version.txid > txid && version.prior != NO_PRIOR {
            let layer = self.layers.partition_point(|layer| layer.txid < version.txid);
            version = &self.layers[layer].replaced[version.prior as usize];
        }
        version
    }

    /// No batch or query will read at a txid below this.
    pub(crate) fn floor(&self) -> Txid {
        self.binding.floor.load(Ordering::Acquire)
    }

    fn find(&self, key: &K) -> Option<usize> {
        self.find_hashed(self.index.hash(key), key)
    }

    #[inline]
    fn find_hashed(&self, hash: u32, key: &K) -> Option<usize> {
        self.index.find(hash, |place| self.entries[place].key == *key)
    }

    #[inline]
    fn append(&mut self, hash: u32, key: K, version: Version<V>) -> usize {
        self.index.insert(hash, self.entries.len());
        self.entries.push(Entry { key, version });
        self.entries.len() - 1
    }
}
