//! Making trees during a recovery, from all of a state's records.

use std::sync::Arc;

use serde::de::IgnoredAny;

use super::page::PageFormat;
use super::page_key::PageKey;
use super::roots::page_type;
use super::sort_key::time_key;
use super::time_index::index_tree;
use super::tree::{PageShard, Tree};
use crate::encoding::Encode;
use crate::exec::Site;
use crate::shard::{Binding, DueEdits, EntryType, SharedShard, StoredEntries, ValueFormat};
use crate::store::{Codec, KEY_GROUPS, Record};
use crate::{Error, Txid};

/// Takes a page's key and record.
type Put<'a> = dyn FnMut(&[u8], Option<Record<'_>>) -> anyhow::Result<()> + 'a;

/// Makes rows of a record of format 1, in which all that a key had was one value.
pub trait Upgrade: Send + Sync {
    /// The key's MessagePack.
    fn key(&self, codec: Codec, key: &[u8]) -> anyhow::Result<Vec<u8>>;

    fn rows(&self, codec: Codec, value: &[u8], tree: &mut Tree<'_>) -> anyhow::Result<()>;
}

/// Pages are made in memory, as batch 1.
fn scratch_shard() -> SharedShard {
    page_type().new_shard(Binding::in_memory(0, Arc::default()), 0..KEY_GROUPS)
}

fn put_pages(shard: &PageShard, codec: Codec, txid: Txid, put: &mut Put<'_>) -> anyhow::Result<()> {
    let mut bytes = Vec::new();
    for &place in shard.changed() {
        let place = place as usize;
        let Some(page) = shard.latest(place) else { continue };
        bytes.clear();
        PageFormat.encode(codec, page, &mut bytes)?;
        let key = (shard.key(place) as &dyn Encode).key_bytes(codec)?;
        put(&key, Some(Record::new(txid, &bytes).with_due(shard.due(place))))?;
    }
    Ok(())
}

pub struct Upgrader<'a> {
    pub upgrade: &'a dyn Upgrade,
    pub codec: Codec,
    /// The committed batch.
    pub txid: Txid,
}

impl Upgrader<'_> {
    /// Gives `put` the pages for one record.
    pub fn convert(&self, key: &[u8], record: Record<'_>, put: &mut Put<'_>) -> anyhow::Result<()> {
        let shard = scratch_shard();
        let shard = &mut *shard.typed();
        let key = self.upgrade.key(self.codec, key)?;
        let root = shard.locate_one(PageKey::root(&key), false)?;
        let mut tree = Tree::new(shard, root, 1, &key);
        self.upgrade.rows(self.codec, record.value, &mut tree)?;
        tree.set_due(record.due);
        drop(tree);
        put_pages(shard, self.codec, self.txid, put)
    }
}

/// Makes a state's time index anew. It holds every indexed key in memory.
pub struct IndexBuilder {
    entries: StoredEntries,
    /// By worker.
    rows: Vec<DueEdits>,
    packed: Vec<u8>,
}

impl IndexBuilder {
    pub fn new(entries: StoredEntries, workers: usize) -> Self {
        Self { entries, rows: (0..workers).map(|_| DueEdits::default()).collect(), packed: Vec::new() }
    }

    pub fn add_due(&mut self, key: &[u8], due: i64) -> Result<(), Error> {
        let worker = self.route(key)?;
        self.rows[worker].push(due, &self.packed, true);
        Ok(())
    }

    /// Lists a window's cell under its start, as if batch 0 had made it.
    pub fn add_cell(&mut self, key: &[u8]) -> Result<(), Error> {
        let worker = self.route(key)?;
        let (IgnoredAny, start): (IgnoredAny, i64) = Codec::MessagePack.decode(&self.packed)?;
        self.rows[worker].push(start, &[&[0; 8], &self.packed[..]].concat(), true);
        Ok(())
    }

    fn route(&mut self, key: &[u8]) -> Result<usize, Error> {
        Ok(Site::owner_of_group(self.entries.route(key, &mut self.packed)?, self.rows.len()))
    }

    pub fn finish(self, codec: Codec, txid: Txid, put: &mut Put<'_>) -> anyhow::Result<()> {
        for (worker, mut rows) in self.rows.into_iter().enumerate() {
            let shard = scratch_shard();
            let shard = &mut *shard.typed();
            let mut tree = index_tree(shard, worker, 1)?;
            rows.sort();
            for (time, key, _) in (0..).map_while(|index| rows.get(index)) {
                tree.insert(&[&time_key(time), key].concat(), &[])?;
            }
            drop(tree);
            put_pages(shard, codec, txid, put)?;
        }
        Ok(())
    }
}

/// The pages of a time index.
pub fn index_entries(codec: Codec) -> StoredEntries {
    StoredEntries::new(&page_type(), codec)
}

/// The worker whose tree a page of a time index is in, by the MessagePack of the page's key.
pub fn index_worker(key: &[u8]) -> Result<u32, Error> {
    let key: PageKey = Codec::MessagePack.decode(key)?;
    key.user_key().try_into().map(u32::from_be_bytes).map_err(|_| super::sort_key::damaged())
}
