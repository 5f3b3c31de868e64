//! A shard's keys and values without their types.

use std::any::Any;

use crate::encoding::{Encode, RoundTrip};
use crate::keys::KeyIndex;
use crate::store::{Codec, key_group};
use crate::tuples::Tuples;
use crate::{Error, ErrorKind, Txid};

pub(super) const NO_PRIOR: u32 = u32::MAX;

/// What is known of one version of a value.
#[derive(Clone, Copy)]
pub struct Version {
    pub(super) due: Due,
    /// The batch that wrote it.
    pub(super) txid: Txid,
    /// Where the version before is, in that batch's layer.
    pub(super) prior: u32,
    /// An earlier attempt at that batch wrote it.
    pub(super) replayed: bool,
    /// The open batch has taken the key out of the time index.
    pub(super) unindexed: bool,
    /// The shard's generation when the key was last read or written.
    pub(super) used: u16,
}

impl Version {
    pub(super) const ABSENT: Self =
        Self { due: Due::NEVER, txid: 0, prior: NO_PRIOR, replayed: false, unindexed: false, used: 0 };
}

/// An optional time in eight bytes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Due(i64);

impl Due {
    pub const NEVER: Self = Self(i64::MAX);

    #[inline]
    pub fn new(due: Option<i64>) -> Self {
        due.map_or(Self::NEVER, Self)
    }

    #[inline]
    pub fn get(self) -> Option<i64> {
        (self != Self::NEVER).then_some(self.0)
    }
}

/// Where a value is.
#[derive(Clone, Copy)]
pub enum At {
    /// The latest of the key at this place.
    Entry(usize),
    /// In a layer, at an index.
    Replaced(usize, usize),
    Saved(usize),
}

/// What the key of a page says.
#[derive(Clone, Copy)]
pub struct PageOf {
    pub group: u32,
    /// It is the first page of its user's key.
    pub is_root: bool,
}

/// What does not change in a table.
#[derive(Clone, Copy)]
pub struct Layout {
    pub entry_bytes: usize,
    pub value_bytes: usize,
    /// Keys or values can own memory on the heap.
    pub on_heap: bool,
    pub key_type: &'static str,
    pub value_type: &'static str,
}

impl Layout {
    pub(crate) fn unreadable(what: &str, type_name: &str, cause: &anyhow::Error) -> Error {
        let message = format!(
            "a stored {what} cannot be read as `{type_name}`: {cause}; give new fields a serde default, or use a new state"
        );
        Error::new(ErrorKind::Corrupt, message)
    }
}

/// The entries by place, the values that recent batches replaced by layer, and the values of savepoints.
pub trait Table: Any {
    fn layout(&self) -> Layout;
    fn count(&self) -> usize;
    fn version(&self, place: usize) -> &Version;
    fn version_mut(&mut self, place: usize) -> &mut Version;
    fn has_value(&self, at: At) -> bool;
    /// Overwrites the latest value of a key with a copy of another, or with none.
    fn restore(&mut self, place: usize, from: Option<At>);

    fn key(&self, place: usize) -> &dyn Encode;
    /// The part of the key that decides its worker, if that is not all of it.
    fn routing_key(&self, place: usize) -> Option<&dyn Encode>;
    fn routes_by_part(&self) -> bool;

    /// Where the entry belongs, if it is a page of rows.
    fn page_of(&self, place: usize) -> Option<PageOf>;
    fn hash(&self, place: usize, index: &KeyIndex) -> u32;
    /// Fetches the keys with these hashes from memory.
    fn warm(&self, hashes: &[u32], index: &KeyIndex);
    fn warm_places(&self, places: &[u32]);
    fn same_key(&self, a: usize, b: usize) -> bool;

    /// Adds an entry without a value.
    fn decode_key(&mut self, codec: Codec, bytes: &[u8]) -> anyhow::Result<()>;
    fn decode_value(&mut self, place: usize, codec: Codec, bytes: &[u8]) -> anyhow::Result<()>;
    /// Returns whether there is a value.
    fn encode_value(&self, at: At, codec: Codec, out: &mut Vec<u8>) -> anyhow::Result<bool>;
    /// The latest value as its own type serializes, whatever the state's format.
    fn plain_value(&self, place: usize) -> Option<&dyn Encode>;
    fn check_key(&self, place: usize, codec: Codec, bytes: &[u8], with: &mut RoundTrip)
    -> anyhow::Result<()>;
    fn check_value(
        &self,
        place: usize,
        codec: Codec,
        bytes: &[u8],
        with: &mut RoundTrip,
    ) -> anyhow::Result<()>;
    /// Adds the value at one place to that at an earlier one. Returns whether the state's values can be added.
    fn merge(&mut self, total: usize, part: usize) -> anyhow::Result<bool>;

    fn swap(&mut self, a: usize, b: usize);
    fn truncate(&mut self, count: usize);
    /// `keep` is told whether the entry has a value.
    fn retain(&mut self, keep: &mut dyn FnMut(&Version, bool) -> bool);

    /// Drops the oldest layers and, with `open`, adds an empty one.
    fn shift_layers(&mut self, dropped: usize, open: bool);
    /// Copies a key's value to the newest layer.
    fn keep_replaced(&mut self, place: usize);
    /// Copies a key's value to the savepoint of this index, which may be the next.
    fn save(&mut self, place: usize, index: usize);
    fn clear_saved(&mut self);

    /// Adds a `(K, Option<V>)`.
    fn push_change(&self, place: usize, out: &mut dyn Tuples);
    /// Adds a `(K, V)`, if there is a value.
    fn push_row(&self, place: usize, at: At, out: &mut dyn Tuples);
    /// A list for [`push_row`](Self::push_row).
    fn new_rows(&self) -> Box<dyn Tuples>;
}

impl dyn Table {
    /// The key group that decides an entry's worker.
    pub(crate) fn group(&self, place: usize, scratch: &mut Vec<u8>) -> anyhow::Result<u32> {
        if let Some(page) = self.page_of(place) {
            return Ok(page.group);
        }
        scratch.clear();
        self.routing_key(place).unwrap_or(self.key(place)).encode_as_key(Codec::MessagePack, scratch)?;
        Ok(key_group(scratch))
    }

    /// Decodes a stored key into a new entry, and gives its place.
    pub(crate) fn add_key(&mut self, codec: Codec, key: &[u8]) -> Result<usize, Error> {
        self.decode_key(codec, key)
            .map_err(|cause| Layout::unreadable("key", self.layout().key_type, &cause))?;
        Ok(self.count() - 1)
    }

    pub(crate) fn set_value(&mut self, place: usize, codec: Codec, value: &[u8]) -> Result<(), Error> {
        let decoded = self.decode_value(place, codec, value);
        decoded.map_err(|cause| Layout::unreadable("value", self.layout().value_type, &cause))
    }
}
