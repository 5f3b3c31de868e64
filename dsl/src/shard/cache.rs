//! The versions of a shard's keys.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering;

use super::binding::Binding;
use super::table::{At, Due, Layout, NO_PRIOR, Table, Version};
use crate::Txid;
use crate::encoding::RoundTrip;
use crate::keys::KeyIndex;
use crate::store::BackingMap;

/// How many entries are fetched from memory at once.
pub(super) const WARMED: usize = 128;

/// A shard without the types of its keys and values.
pub(crate) type AnyShard = Cache<dyn Table>;

pub struct Cache<T: ?Sized> {
    pub(super) index: KeyIndex,
    /// What recent batches replaced, oldest first.
    pub(super) layers: VecDeque<Layer>,
    /// The newest layer is still being added to, so entries must keep their places.
    pub(super) open: bool,
    /// Every key of this worker's is here, so the store need not be asked.
    pub(super) complete: bool,
    /// A scan found more than the cache holds.
    pub(super) too_large: bool,
    /// Roughly how many entries hold no value.
    pub(super) vacant: usize,
    /// A running estimate of what an entry holds on the heap.
    pub(super) heap_bytes: usize,
    /// No eviction comes before this size. It matters while recent batches alone exceed the budget.
    pub(super) evict_at: usize,
    /// What all shards of the worker have said that they take, and this one's part of that.
    pub(super) all_bytes: Arc<AtomicUsize>,
    pub(super) own_bytes: usize,
    /// Advances as the shard grows, and dates each use of a key.
    pub(super) generation: u16,
    /// How many entries there were when it began.
    pub(super) generation_began: usize,
    /// Each scan that is under way holds a clone, and needs entries to keep their places.
    pub(super) scans: Arc<()>,
    /// So does each one that is reading the store, and no batch may change the shard meanwhile.
    pub(super) store_scans: Arc<()>,
    /// A scan has held a batch up, so the next one waits until that is sealed.
    pub(super) batch_goes_first: bool,
    pub(super) groups: Range<u32>,
    /// Otherwise stored due times are dropped.
    pub(super) keeps_due_times: bool,
    /// By place, the index and due time of the open batch's savepoints. `None` if a refusal stops the job.
    pub(super) savepoints: Option<hashbrown::HashMap<usize, (usize, Due)>>,
    /// For keys, and for values.
    pub(super) round_trips: [RoundTrip; 2],
    pub(super) scratch: Vec<u8>,
    pub(super) binding: Binding,
    pub(super) layout: Layout,
    pub(crate) table: T,
}

#[derive(Default)]
pub(super) struct Layer {
    pub txid: Txid,
    pub replaced: Vec<Version>,
    /// The entry of each replaced version. Valid only while the layer is open.
    pub places: Vec<u32>,
}

impl<T: Table> Cache<T> {
    pub(super) fn new(table: T, binding: Binding, groups: Range<u32>) -> Self {
        Self {
            index: KeyIndex::default(),
            layers: VecDeque::new(),
            open: false,
            complete: binding.empty,
            too_large: false,
            vacant: 0,
            heap_bytes: 0,
            evict_at: 0,
            all_bytes: Arc::default(),
            own_bytes: 0,
            generation: 0,
            generation_began: 0,
            scans: Arc::default(),
            store_scans: Arc::default(),
            batch_goes_first: false,
            groups,
            keeps_due_times: false,
            savepoints: None,
            round_trips: Default::default(),
            scratch: Vec::new(),
            binding,
            layout: table.layout(),
            table,
        }
    }
}

/// What runs for each tuple, with or without the types.
impl<T: Table + ?Sized> Cache<T> {
    /// Readies a key for batch `txid` to change, once its layer is open.
    #[inline]
    pub(super) fn touch_in_open_layer(&mut self, place: usize, txid: Txid) {
        let version = self.table.version_mut(place);
        if version.txid == txid && version.prior != NO_PRIOR {
            return;
        }
        let Some(layer) = self.layers.back_mut() else { return };
        layer.replaced.push(*version);
        version.replayed &= version.txid == txid;
        version.txid = txid;
        version.prior = layer.places.len() as u32;
        layer.places.push(place as u32);
        self.table.keep_replaced(place);
    }
}

impl AnyShard {
    pub(crate) fn touch(&mut self, place: usize, txid: Txid) {
        if !self.open {
            self.open_layer(txid);
        }
        self.touch_in_open_layer(place, txid);
    }

    #[cold]
    pub(super) fn open_layer(&mut self, txid: Txid) {
        // The last layer to go has buffers of about the right size.
        let mut layer = self.drop_old_layers(true).unwrap_or_default();
        layer.txid = txid;
        layer.replaced.clear();
        layer.places.clear();
        self.layers.push_back(layer);
        self.open = true;
    }

    pub(super) fn drop_old_layers(&mut self, open: bool) -> Option<Layer> {
        let floor = self.floor();
        let old = self.layers.partition_point(|layer| layer.txid <= floor);
        self.table.shift_layers(old, open);
        self.layers.drain(..old).next_back()
    }

    /// The version that a key had after batch `txid`, and where its value is.
    pub(super) fn version_at(&self, place: usize, txid: Txid) -> (Version, At) {
        let mut version = *self.table.version(place);
        let mut at = At::Entry(place);
        while version.txid > txid && version.prior != NO_PRIOR {
            let layer = self.layers.partition_point(|layer| layer.txid < version.txid);
            at = At::Replaced(layer, version.prior as usize);
            version = self.layers[layer].replaced[version.prior as usize];
        }
        (version, at)
    }

    /// Where the value is that a key had after batch `txid`.
    pub(crate) fn value_at(&self, place: usize, txid: Txid) -> At {
        self.version_at(place, txid).1
    }

    pub(crate) fn has_value(&self, place: usize) -> bool {
        self.table.has_value(At::Entry(place))
    }

    /// The places of the keys that the open batch has changed.
    pub(crate) fn changed(&self) -> &[u32] {
        self.layers.back().filter(|_| self.open).map_or(&[], |layer| &layer.places)
    }

    /// Whether batch `txid`, which is open, has changed the key.
    pub(crate) fn is_changed(&self, place: usize, txid: Txid) -> bool {
        let version = self.table.version(place);
        version.txid == txid && version.prior != NO_PRIOR
    }

    pub(crate) fn store(&self) -> Option<&dyn BackingMap> {
        self.binding.map.as_deref()
    }

    /// No batch or query will read at a txid below this.
    pub(crate) fn floor(&self) -> Txid {
        self.binding.floor.load(Ordering::Acquire)
    }

    pub(super) fn reindex(&mut self) {
        self.index.clear();
        for place in 0..self.table.count() {
            self.index.insert(self.table.hash(place, &self.index), place);
        }
    }
}
