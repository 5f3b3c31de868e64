//! An immutable sequence of changes, one per key, ordered by hash and then key.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::blobs::Snapshot;
use super::error::Result;
use super::extent::Extent;
use super::filter::{self, Filter};
use super::merge::split_change;

/// A read of fewer keys loads no filter, and waits for no other reader.
pub const FEW_KEYS: usize = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    pub keys: u64,
    pub bytes: u64,
    /// Encoded changes. Keys of one hash are never in two blocks.
    pub blocks: Extent,
    /// The first hash of each block.
    pub index: Extent,
    pub filter: Extent,
    pub filter_words: u64,
    #[serde(skip)]
    loaded_index: OnceLock<Vec<u64>>,
    #[serde(skip)]
    loaded_filter: Mutex<Option<Arc<Filter>>>,
    /// Keeps the blobs for as long as anyone holds the run.
    #[serde(skip)]
    pub pin: Arc<()>,
}

/// A key that is being looked for, and its place in the caller's list.
pub struct Lookup<'a> {
    pub hash: u64,
    pub key: &'a [u8],
    pub index: usize,
}

impl Run {
    /// An empty run, whose filter suits this many keys.
    pub fn with_room_for(keys: u64) -> Self {
        Self { filter_words: filter::words_for(keys), ..Self::default() }
    }

    pub fn extents(&self) -> impl Iterator<Item = Extent> + use<> {
        [self.blocks.clone(), self.index.clone(), self.filter.clone()].into_iter()
    }

    pub fn filter_bytes(&self) -> u64 {
        self.filter_words * 8
    }

    /// The only block that can hold this hash.
    pub fn block_of(&self, snapshot: &Snapshot, hash: u64) -> Result<u64> {
        let index = match self.loaded_index.get() {
            Some(index) => index,
            None => {
                let bytes = self.index.read(snapshot)?;
                self.loaded_index
                    .get_or_init(|| bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect())
            }
        };
        Ok(index.partition_point(|first| *first <= hash).saturating_sub(1) as u64)
    }

    fn filter(&self, snapshot: &Snapshot, limit: u64, keys: usize) -> Result<Option<Arc<Filter>>> {
        let halvings = self.filter_bytes().div_ceil(limit).next_power_of_two().ilog2();
        let loaded =
            if keys < FEW_KEYS { self.loaded_filter.try_lock() } else { Some(self.loaded_filter.lock()) };
        let Some(mut loaded) = loaded else { return Ok(None) };
        loaded.take_if(|filter| filter.halvings != halvings);
        if loaded.is_none() && keys >= FEW_KEYS && halvings <= filter::MOST_HALVINGS {
            *loaded = Some(Arc::new(Filter::load(snapshot, &self.filter, self.filter_words, halvings)?));
        }
        Ok(loaded.clone())
    }

    /// Gives `found` the change to each wanted key that the run has, and leaves the others in `wanted`, which
    /// is ordered by hash.
    pub fn find(
        &self,
        snapshot: &Snapshot,
        filter_limit: u64,
        wanted: &mut Vec<Lookup<'_>>,
        mut found: impl FnMut(usize, &[u8]),
    ) -> Result<()> {
        let filter = self.filter(snapshot, filter_limit, wanted.len())?;
        let mut block = Vec::new();
        let mut loaded = None;
        let mut missing = Vec::with_capacity(wanted.len());
        for one in wanted.drain(..) {
            if filter.as_ref().is_some_and(|filter| !filter.may_hold(one.hash)) {
                missing.push(one);
                continue;
            }
            let number = self.block_of(snapshot, one.hash)?;
            if loaded.replace(number) != Some(number) {
                block.clear();
                snapshot.read(self.blocks.object, number..number + 1, &mut block)?;
            }
            match find_in_block(&block, one.key) {
                Some(change) => found(one.index, change),
                None => missing.push(one),
            }
        }
        *wanted = missing;
        Ok(())
    }
}

fn find_in_block<'a>(mut block: &'a [u8], key: &[u8]) -> Option<&'a [u8]> {
    loop {
        let (found, change) = split_change(block)?;
        // The last bytes of keys differ most often, and comparing them saves a call.
        if found.last() == key.last() && found == key {
            return Some(change);
        }
        block = &block[change.len()..];
    }
}
