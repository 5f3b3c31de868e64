//! Writing a new run.

use std::sync::Arc;

use super::blobs::{BLOCK, PART, Writer};
use super::catalog::Catalog;
use super::database::Database;
use super::error::Result;
use super::extent::Extent;
use super::filter;
use super::run::Run;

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
        let run = Run::with_room_for(most_keys);
        Self {
            database,
            run,
            full_blocks: Vec::new(),
            block: Vec::new(),
            unwritten: 0,
            last_hash: 0,
            index: Vec::new(),
            filter: Vec::new(),
        }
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
