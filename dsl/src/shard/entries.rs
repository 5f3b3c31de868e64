//! The one [`Table`]: all of a shard that is compiled for each type of key and value.

use std::sync::Arc;

use super::table::{At, Layout, PageOf, Table, Version};
use crate::data::{Key, Value};
use crate::encoding::{Encode, RoundTrip};
use crate::keys::KeyIndex;
use crate::store::Codec;
use crate::tuples::{Tuples, no_tuples};

/// How a state's values become bytes.
pub(crate) trait ValueFormat<V>: Send + Sync {
    fn encode(&self, codec: Codec, value: &V, out: &mut Vec<u8>) -> anyhow::Result<()>;
    fn decode(&self, codec: Codec, bytes: &[u8]) -> anyhow::Result<V>;
}

pub(crate) struct WithSerde;

impl<V: Value> ValueFormat<V> for WithSerde {
    fn encode(&self, codec: Codec, value: &V, out: &mut Vec<u8>) -> anyhow::Result<()> {
        codec.encode(value, out)
    }

    fn decode(&self, codec: Codec, bytes: &[u8]) -> anyhow::Result<V> {
        codec.decode(bytes)
    }
}

/// Makes one value of two, should their keys turn out to be equal.
pub(crate) trait Merge<V>: Send + Sync {
    fn merge_values(&self, total: &mut V, part: V) -> anyhow::Result<()>;
}

/// What a state says about its keys and values.
pub(crate) struct MapType<K, V> {
    pub format: Arc<dyn ValueFormat<V>>,
    pub merge: Option<Arc<dyn Merge<V>>>,
    /// Gives the part of a key that decides its worker, where that is not the whole key.
    pub routing_key: Option<fn(&K) -> &dyn Encode>,
    /// For pages of rows. They are the engine's own bytes, which are known to read back.
    pub page_of: Option<fn(&K) -> PageOf>,
}

impl<K, V> Clone for MapType<K, V> {
    fn clone(&self) -> Self {
        Self { format: self.format.clone(), merge: self.merge.clone(), ..*self }
    }
}

/// The key comes first, since comparing it may read past its end, and so into the next cache line.
#[repr(C)]
pub(super) struct Entry<K, V> {
    pub key: K,
    pub value: Option<V>,
    pub version: Version,
}

pub struct Entries<K, V> {
    pub(super) entries: Vec<Entry<K, V>>,
    /// The values of savepoints come first, and then those of each layer.
    pub(super) copies: Vec<Vec<Option<V>>>,
    map_type: MapType<K, V>,
}

impl<K: Key, V: Value> Entries<K, V> {
    pub(super) fn new(map_type: MapType<K, V>) -> Self {
        let copies = vec![Vec::new()];
        Self { entries: Vec::new(), copies, map_type }
    }

    #[inline]
    pub(super) fn value(&self, at: At) -> &Option<V> {
        match at {
            At::Entry(place) => &self.entries[place].value,
            At::Replaced(layer, index) => &self.copies[layer + 1][index],
            At::Saved(index) => &self.copies[0][index],
        }
    }
}

// Patterns in place of adapters such as `is_some`, each of which would be compiled for each type too.
#[allow(clippy::manual_map, clippy::redundant_pattern_matching)]
impl<K: Key, V: Value> Table for Entries<K, V> {
    fn layout(&self) -> Layout {
        Layout {
            entry_bytes: size_of::<Entry<K, V>>(),
            value_bytes: size_of::<Option<V>>(),
            on_heap: std::mem::needs_drop::<Entry<K, V>>(),
            key_type: std::any::type_name::<K>(),
            value_type: std::any::type_name::<V>(),
        }
    }

    #[inline]
    fn count(&self) -> usize {
        self.entries.len()
    }

    #[inline]
    fn version(&self, place: usize) -> &Version {
        &self.entries[place].version
    }

    #[inline]
    fn version_mut(&mut self, place: usize) -> &mut Version {
        &mut self.entries[place].version
    }

    #[inline]
    fn has_value(&self, at: At) -> bool {
        matches!(self.value(at), Some(_))
    }

    fn restore(&mut self, place: usize, from: Option<At>) {
        self.entries[place].value = match from {
            Some(from) => self.value(from).clone(),
            None => None,
        };
    }

    fn key(&self, place: usize) -> &dyn Encode {
        &self.entries[place].key
    }

    fn routing_key(&self, place: usize) -> Option<&dyn Encode> {
        Some(self.map_type.routing_key?(&self.entries[place].key))
    }

    fn routes_by_part(&self) -> bool {
        self.map_type.routing_key.is_some() || self.map_type.page_of.is_some()
    }

    fn page_of(&self, place: usize) -> Option<PageOf> {
        Some(self.map_type.page_of?(&self.entries[place].key))
    }

    fn hash(&self, place: usize, index: &KeyIndex) -> u32 {
        index.hash(&self.entries[place].key)
    }

    fn warm(&self, hashes: &[u32], index: &KeyIndex) {
        index.warm_keys(hashes, |place| &self.entries[place].key);
    }

    fn same_key(&self, a: usize, b: usize) -> bool {
        self.entries[a].key == self.entries[b].key
    }

    fn decode_key(&mut self, codec: Codec, bytes: &[u8]) -> anyhow::Result<()> {
        self.entries.push(Entry { key: codec.decode(bytes)?, value: None, version: Version::ABSENT });
        Ok(())
    }

    fn decode_value(&mut self, place: usize, codec: Codec, bytes: &[u8]) -> anyhow::Result<()> {
        self.entries[place].value = Some(self.map_type.format.decode(codec, bytes)?);
        Ok(())
    }

    fn encode_value(&self, at: At, codec: Codec, out: &mut Vec<u8>) -> anyhow::Result<bool> {
        let Some(value) = self.value(at) else { return Ok(false) };
        self.map_type.format.encode(codec, value, out)?;
        Ok(true)
    }

    fn plain_value(&self, place: usize) -> Option<&dyn Encode> {
        match &self.entries[place].value {
            Some(value) => Some(value),
            None => None,
        }
    }

    fn check_key(
        &self,
        place: usize,
        codec: Codec,
        bytes: &[u8],
        with: &mut RoundTrip,
    ) -> anyhow::Result<()> {
        with.check_key(codec, &self.entries[place].key, bytes)
    }

    fn check_value(
        &self,
        place: usize,
        codec: Codec,
        bytes: &[u8],
        with: &mut RoundTrip,
    ) -> anyhow::Result<()> {
        let Some(value) = &self.entries[place].value else { return Ok(()) };
        with.check(codec, value, &|| self.map_type.format.decode(codec, bytes))
    }

    fn merge(&mut self, total: usize, part: usize) -> anyhow::Result<bool> {
        let part = self.entries[part].value.take();
        let (Some(merge), Some(total), Some(part)) =
            (&self.map_type.merge, &mut self.entries[total].value, part)
        else {
            return Ok(false);
        };
        merge.merge_values(total, part)?;
        Ok(true)
    }

    fn swap(&mut self, a: usize, b: usize) {
        self.entries.swap(a, b);
    }

    fn truncate(&mut self, count: usize) {
        self.entries.truncate(count);
    }

    fn retain(&mut self, keep: &mut dyn FnMut(&Version, bool) -> bool) {
        let mut kept = 0;
        for place in 0..self.entries.len() {
            if keep(&self.entries[place].version, self.has_value(At::Entry(place))) {
                self.entries.swap(kept, place);
                kept += 1;
            }
        }
        // Keys that come and go within each batch would otherwise have it grow again each time.
        let room = self.entries.len().next_power_of_two().min(1 << 15);
        self.entries.truncate(kept);
        self.entries.shrink_to(room.max(2 * kept));
    }

    fn shift_layers(&mut self, dropped: usize, open: bool) {
        // The last layer to go has a buffer of about the right size.
        let mut buffer = Vec::new();
        for _ in 0..dropped {
            buffer = self.copies.remove(1);
        }
        if open {
            buffer.clear();
            self.copies.push(buffer);
        }
    }

    #[inline]
    fn keep_replaced(&mut self, place: usize) {
        let newest = self.copies.len() - 1;
        self.copies[newest].push(self.entries[place].value.clone());
    }

    fn save(&mut self, place: usize, index: usize) {
        if index == self.copies[0].len() {
            self.copies[0].push(None);
        }
        self.copies[0][index] = self.entries[place].value.clone();
    }

    fn clear_saved(&mut self) {
        self.copies[0].clear();
    }

    fn push_change(&self, place: usize, out: &mut dyn Tuples) {
        let entry = &self.entries[place];
        out.typed().push((entry.key.clone(), entry.value.clone()));
    }

    fn push_row(&self, place: usize, at: At, out: &mut dyn Tuples) {
        if let Some(value) = self.value(at) {
            out.typed().push((self.entries[place].key.clone(), value.clone()));
        }
    }

    fn new_rows(&self) -> Box<dyn Tuples> {
        no_tuples::<(K, V)>()
    }
}
