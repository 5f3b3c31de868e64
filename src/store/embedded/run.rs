//! An immutable sequence of changes, one per key, ordered by hash and then key.

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Result;
use super::blobs::{BLOCK, PART, Snapshot, Writer};
use super::catalog::{Catalog, Extent};
use super::database::Database;
use super::filter::{self, Filter};
use super::merge::{Cursor, split_change};

/// A read of fewer keys is not worth loading a filter for.
const FEW_KEYS: usize = 16;

#[derive(Default, Serialize, Deserialize)]
pub struct Run {
    pub keys: u64,
    pub bytes: u64,
    /// Encoded changes. Keys of one hash are never in two blocks.
    blocks: Extent,
    /// The first hash of each block.
    index: Extent,
    filter: Extent,
    filter_words: u64,
    #[serde(skip)]
    loaded_index: OnceLock<Vec<u64>>,
    #[serde(skip)]
    loaded_filter: Mutex<Option<Arc<Filter>>>,
    /// Keeps the blobs for as long as anyone holds the run.
    #[serde(skip)]
    pub pin: Arc<()>,
}

/// A key that is being looked for, and its place in the caller's list.
pub struct Wanted<'a> {
    pub hash: u64,
    pub key: &'a [u8],
    pub index: usize,
}

impl Run {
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
        let mut loaded = self.loaded_filter.lock();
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
        wanted: &mut Vec<Wanted<'_>>,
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

    /// The changes from a block on. It holds no snapshot between reads, so it may be slow.
    pub fn cursor(self: Arc<Self>, database: &Database, mut block: u64) -> Cursor<'_> {
        let mut blocks = 1;
        Cursor::new(move |out| {
            let parts = block..self.blocks.parts.end.min(block + blocks);
            database.version()?.snapshot.read(self.blocks.object, parts.clone(), out)?;
            // Reads grow while blocks are small, so that a scan that breaks at once stays cheap.
            block = parts.end;
            blocks = if out.len() < PART / 2 { blocks * 2 } else { 1 };
            Ok(())
        })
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

/// Writes a run in short transactions. Until the last of them, its blobs are loose.
pub struct RunWriter<'a> {
    database: &'a Database,
    run: Run,
    full_blocks: Vec<Vec<u8>>,
    block: Vec<u8>,
    unwritten: usize,
    last_hash: u64,
    index: Vec<u64>,
    /// The filter's words from the first that is not written yet.
    filter: Vec<u64>,
}

const WORDS_PER_PART: usize = PART / 8;

impl<'a> RunWriter<'a> {
    pub fn new(database: &'a Database, most_keys: u64) -> Self {
        let run = Run { filter_words: filter::words_for(most_keys), ..Run::default() };
        let (full_blocks, block, index, filter) = Default::default();
        Self { database, run, full_blocks, block, unwritten: 0, last_hash: 0, index, filter }
    }

    pub fn push(&mut self, hash: u64, change: &[u8]) -> Result<()> {
        if self.block.len() + change.len() > BLOCK && !self.block.is_empty() && hash != self.last_hash {
            self.end_block();
            if self.unwritten >= self.database.policy.step {
                self.database.commit(|catalog, writer| {
                    self.write(catalog, writer, false)?;
                    self.run.extents().for_each(|extent| catalog.loosen(extent, &self.run.pin));
                    Ok(())
                })?;
            }
        }
        if self.block.is_empty() {
            self.index.push(hash);
        }
        self.block.extend_from_slice(change);
        let written = self.run.filter.parts.end * WORDS_PER_PART as u64;
        let word = (filter::word_of(hash, self.run.filter_words) - written) as usize;
        if word >= self.filter.len() {
            self.filter.resize(word + 1, 0);
        }
        self.filter[word] |= filter::bits_of(hash);
        self.last_hash = hash;
        self.run.keys += 1;
        self.run.bytes += change.len() as u64;
        Ok(())
    }

    /// Writes the rest, and lets `install` put the run in its map in the same transaction. An empty run is
    /// given as `None`.
    pub fn finish(mut self, install: impl FnOnce(&mut Catalog, Option<Arc<Run>>)) -> Result<()> {
        if !self.block.is_empty() {
            self.end_block();
        }
        self.database.commit(|catalog, writer| {
            self.write(catalog, writer, true)?;
            install(catalog, (self.run.keys > 0).then(|| Arc::new(self.run)));
            Ok(())
        })
    }

    fn end_block(&mut self) {
        self.unwritten += self.block.len();
        self.full_blocks.push(std::mem::replace(&mut self.block, Vec::with_capacity(BLOCK)));
    }

    fn write(&mut self, catalog: &mut Catalog, writer: &mut Writer<'_>, last: bool) -> Result<()> {
        for extent in [&mut self.run.blocks, &mut self.run.index, &mut self.run.filter] {
            if extent.object == 0 {
                extent.object = catalog.new_object();
            }
            catalog.loose.retain(|loose| loose.object != extent.object);
        }
        let mut append = |extent: &mut Extent, bytes: &[u8]| {
            extent.parts.end += 1;
            writer.put(extent.object, extent.parts.end - 1, bytes)
        };
        self.unwritten = 0;
        self.full_blocks.drain(..).try_for_each(|block| append(&mut self.run.blocks, &block))?;
        for (extent, words) in
            [(&mut self.run.index, &mut self.index), (&mut self.run.filter, &mut self.filter)]
        {
            // The filter's last word may still change.
            let whole_parts = words.len().saturating_sub(1) / WORDS_PER_PART;
            let ready = if last { words.len() } else { whole_parts * WORDS_PER_PART };
            for part in words.drain(..ready).as_slice().chunks(WORDS_PER_PART) {
                append(extent, &part.iter().flat_map(|word| word.to_le_bytes()).collect::<Vec<_>>())?;
            }
        }
        Ok(())
    }
}
