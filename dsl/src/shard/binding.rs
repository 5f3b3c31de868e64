use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::store::BackingMap;

/// A state's store, as one attempt's workers know it.
#[derive(Clone)]
pub struct Binding {
    /// `None` for a state that lives only in the workers' memory.
    pub map: Option<Arc<dyn BackingMap>>,
    /// A map with every key, if `map` has only those of this process.
    pub all_keys: Option<Arc<dyn BackingMap>>,
    /// The store held no key when the attempt began.
    pub empty: bool,
    /// About how many keys it held.
    pub keys: u64,
    /// Another process could take the store over, so the fence is confirmed after each read.
    pub shared: bool,
    pub epoch: u64,
    /// Changes come with what undoes them.
    pub undo: bool,
    /// A key that carries the current txid has already had this batch.
    pub skip_replayed: bool,
    /// For all shards of one worker.
    pub cache_bytes: usize,
    /// How many shards share that.
    pub shards: usize,
    /// The state's time index.
    pub index: Option<Box<Binding>>,
    /// No batch or query will read at a txid below this, and everything up to it is in the store.
    pub floor: Arc<AtomicU64>,
}

impl Binding {
    /// For reading the keys of every worker.
    pub(crate) fn whole_map(&self) -> Option<&dyn BackingMap> {
        self.all_keys.as_deref().or(self.map.as_deref())
    }

    /// For a shard that has no store.
    pub fn in_memory(epoch: u64, floor: Arc<AtomicU64>) -> Self {
        Self {
            map: None,
            all_keys: None,
            empty: true,
            keys: 0,
            shared: false,
            epoch,
            undo: false,
            skip_replayed: false,
            cache_bytes: usize::MAX,
            shards: 1,
            index: None,
            floor,
        }
    }
}
