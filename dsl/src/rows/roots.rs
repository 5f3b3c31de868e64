//! Between users' keys and values, and trees.

use std::sync::Arc;

use anyhow::Context;

use super::page::{Page, PageFormat};
use super::page_key::PageKey;
use super::tree::{PageShard, Tree};
use crate::data::Data;
use crate::encoding::{Encode, RoundTrip};
use crate::shard::{Layout, MapType, Scanner};
use crate::store::Codec;
use crate::{Error, Txid};

pub(crate) fn page_type() -> MapType<PageKey, Page> {
    MapType { format: Arc::new(PageFormat), merge: None, routing_key: None, page_of: Some(PageKey::page_of) }
}

/// The trees of some keys, which one trip to the store has found. They last until the shard is trimmed.
pub(crate) struct Roots {
    places: Vec<u32>,
    keys: Vec<u8>,
    ends: Vec<usize>,
}

impl Roots {
    pub fn locate<'k>(
        shard: &mut PageShard,
        count: usize,
        key: &dyn Fn(usize) -> &'k dyn Encode,
    ) -> Result<Self, Error> {
        Self::locate_with(shard, count, &|index, out| key(index).encode_as_key(Codec::MessagePack, out))
    }

    /// `pack` appends a key's MessagePack.
    pub fn locate_with(
        shard: &mut PageShard,
        count: usize,
        pack: &dyn Fn(usize, &mut Vec<u8>) -> anyhow::Result<()>,
    ) -> Result<Self, Error> {
        let mut keys = Vec::with_capacity(32 * count);
        let mut ends = Vec::with_capacity(count + 1);
        ends.push(0);
        for index in 0..count {
            pack(index, &mut keys).context("a key cannot be serialized")?;
            ends.push(keys.len());
        }
        let roots: Vec<_> = ends.windows(2).map(|ends| PageKey::root(&keys[ends[0]..ends[1]])).collect();
        Ok(Self { places: shard.locate_keys(count, &|index| &roots[index])?, keys, ends })
    }

    /// Shows some more of the shard's trees to `visit`. Returns whether that was all.
    pub fn scan_some(
        shard: &mut PageShard,
        txid: Txid,
        scanner: &mut Scanner,
        visit: &mut dyn FnMut(&mut Tree<'_>) -> Result<(), Error>,
    ) -> Result<bool, Error> {
        let mut roots = Vec::new();
        let done = shard.scan_some(txid, scanner, &mut |key, _| {
            roots.extend(key.page_of().is_root.then(|| key.clone()))
        })?;
        for root in shard.locate_keys(roots.len(), &|index| &roots[index])? {
            visit(&mut Tree::new(shard, root as usize, txid, &[]))?;
        }
        Ok(done)
    }

    #[inline]
    pub fn tree<'a>(&'a self, shard: &'a mut PageShard, index: usize, txid: Txid) -> Tree<'a> {
        Tree::new(
            shard,
            self.places[index] as usize,
            txid,
            &self.keys[self.ends[index]..self.ends[index + 1]],
        )
    }
}

/// Encodes values for rows. Those are MessagePack in every store.
#[derive(Default)]
pub(crate) struct RowEncoder {
    round_trip: RoundTrip,
    bytes: Vec<u8>,
}

impl RowEncoder {
    /// Gives `prefix` and then the value, unless that would not read back equal.
    pub fn encode<T: Data>(&mut self, prefix: &[u8], value: &T) -> anyhow::Result<&[u8]> {
        self.bytes.clear();
        self.bytes.extend_from_slice(prefix);
        Codec::MessagePack.encode(value, &mut self.bytes)?;
        let read_back = || Codec::MessagePack.decode(&self.bytes[prefix.len()..]);
        self.round_trip.check(Codec::MessagePack, value, &read_back).map_err(cannot_be_stored)?;
        Ok(&self.bytes)
    }
}

fn cannot_be_stored(cause: anyhow::Error) -> anyhow::Error {
    cause.context("its value cannot be stored")
}

pub(crate) fn decode_row<T: Data>(bytes: &[u8]) -> Result<T, Error> {
    match Codec::MessagePack.decode(bytes) {
        Ok(value) => Ok(value),
        Err(cause) => Err(Layout::unreadable("row", std::any::type_name::<T>(), &cause)),
    }
}
