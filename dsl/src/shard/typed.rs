//! A shard with the types of its keys and values: what operators use for each tuple.

use std::any::Any;
use std::cell::{RefCell, RefMut};
use std::ops::{Deref, DerefMut, Range};
use std::rc::Rc;

use super::binding::Binding;
use super::cache::{AnyShard, Cache, WARMED};
use super::entries::{Entries, Entry, MapType};
use super::scan::Scanner;
use super::table::{At, Due, Table, Version};
use crate::data::{Key, Value};
use crate::encoding::{COMPARED, require_same_bytes};
use crate::tuples::mismatch;
use crate::{Error, Txid};

pub(crate) type Shard<K, V> = Cache<Entries<K, V>>;

impl<K: Key, V: Value> Deref for Shard<K, V> {
    type Target = AnyShard;

    #[inline]
    fn deref(&self) -> &AnyShard {
        self
    }
}

impl<K: Key, V: Value> DerefMut for Shard<K, V> {
    #[inline]
    fn deref_mut(&mut self) -> &mut AnyShard {
        self
    }
}

/// A shard that the stages of one worker share.
#[derive(Clone)]
pub struct SharedShard(Rc<dyn ShardCell>);

trait ShardCell: Any {
    fn erased(&self) -> &RefCell<AnyShard>;
}

impl<K: Key, V: Value> ShardCell for RefCell<Shard<K, V>> {
    fn erased(&self) -> &RefCell<AnyShard> {
        self
    }
}

impl SharedShard {
    pub(crate) fn erased(&self) -> RefMut<'_, AnyShard> {
        self.0.erased().borrow_mut()
    }

    pub(crate) fn typed<K: Key, V: Value>(&self) -> RefMut<'_, Shard<K, V>> {
        match (&*self.0 as &dyn Any).downcast_ref::<RefCell<Shard<K, V>>>() {
            Some(shard) => shard.borrow_mut(),
            None => mismatch(),
        }
    }
}

/// The types of a state's keys and values.
pub trait EntryType: Any + Send + Sync {
    fn new_shard(&self, binding: Binding, groups: Range<u32>) -> SharedShard;
    fn new_table(&self) -> Box<dyn Table>;
}

impl<K: Key, V: Value> EntryType for MapType<K, V> {
    fn new_shard(&self, binding: Binding, groups: Range<u32>) -> SharedShard {
        let shard = Cache::new(Entries::new(self.clone()), binding, groups);
        SharedShard(Rc::from(Box::new(RefCell::new(shard)) as Box<dyn ShardCell>))
    }

    fn new_table(&self) -> Box<dyn Table> {
        Box::new(Entries::new(self.clone()))
    }
}

// Loops over indexes, since each adapter of an iterator would be compiled for each type too.
#[allow(clippy::needless_range_loop)]
impl<K: Key, V: Value> Shard<K, V> {
    /// Finds the place of each tuple's key, and adds the keys that are new. One trip to the store fetches what is missing.
    #[inline]
    pub(crate) fn locate<T>(&mut self, tuples: &[(K, T)]) -> Result<Vec<u32>, Error> {
        self.locate_keys(tuples.len(), &|index| &tuples[index].0)
    }

    pub(crate) fn locate_keys<'k>(
        &mut self,
        count: usize,
        key: &dyn Fn(usize) -> &'k K,
    ) -> Result<Vec<u32>, Error> {
        let known = self.table.entries.len();
        let mut compared = Ok(());
        // The list holds each key's hash until its place is found.
        let mut places = vec![0; count];
        let mut start = 0;
        while start < count {
            let end = count.min(start + WARMED);
            for index in start..end {
                places[index] = self.index.hash(key(index));
            }
            self.table.warm(&places[start..end], &self.index);
            for index in start..end {
                let key = key(index);
                let entries = &mut self.table.entries;
                let found = self.index.find(places[index], |place| entries[place].key == *key);
                places[index] = match found {
                    Some(place) if index < COMPARED && compared.is_ok() => {
                        compared = require_same_bytes(&entries[place].key, key, &mut self.scratch);
                        place
                    }
                    Some(place) => place,
                    None => {
                        self.index.insert(places[index], entries.len());
                        entries.push(Entry { key: key.clone(), value: None, version: Version::ABSENT });
                        entries.len() - 1
                    }
                } as u32;
                entries[places[index] as usize].version.used = self.generation;
            }
            start = end;
        }
        self.fetch(known)?;
        compared?;
        Ok(places)
    }

    /// The value of each key as of batch `txid`.
    pub(crate) fn get<'k>(
        &mut self,
        count: usize,
        key: &dyn Fn(usize) -> &'k K,
        txid: Txid,
    ) -> Result<Vec<Option<V>>, Error> {
        let mut values = Vec::with_capacity(count);
        for place in self.locate_keys(count, key)? {
            values.push(self.table.value(self.value_at(place as usize, txid)).clone());
        }
        self.trim();
        Ok(values)
    }

    /// Visits every key and value as of batch `txid`.
    pub(crate) fn scan(&mut self, txid: Txid, visit: &mut dyn FnMut(&K, &V)) -> Result<(), Error> {
        self.scan_table(txid, &mut |table, place, at| Self::show(table, place, at, visit))
    }

    /// Visits some more of them. Returns whether that was all.
    pub(crate) fn scan_some(
        &mut self,
        txid: Txid,
        scanner: &mut Scanner,
        visit: &mut dyn FnMut(&K, &V),
    ) -> Result<bool, Error> {
        self.scan_slice(txid, scanner, &mut |table, place, at| Self::show(table, place, at, visit))
    }

    fn show(table: &dyn Table, place: usize, at: At, visit: &mut dyn FnMut(&K, &V)) {
        let entries = Self::entries_of(table);
        if let Some(value) = entries.value(at) {
            visit(&entries.entries[place].key, value);
        }
    }

    fn entries_of(table: &dyn Table) -> &Entries<K, V> {
        match (table as &dyn Any).downcast_ref() {
            Some(entries) => entries,
            None => mismatch(),
        }
    }

    pub(crate) fn key_in(table: &dyn Table, place: usize) -> &K {
        &Self::entries_of(table).entries[place].key
    }

    #[inline]
    pub(crate) fn key(&self, place: usize) -> &K {
        &self.table.entries[place].key
    }

    #[inline]
    pub(crate) fn latest(&self, place: usize) -> Option<&V> {
        self.table.entries[place].value.as_ref()
    }

    #[inline]
    pub(crate) fn due(&self, place: usize) -> Option<i64> {
        self.table.entries[place].version.due.get()
    }

    /// Whether an earlier attempt at batch `txid` has written the key, in a state that cannot undo it. If so,
    /// the key counts as changed by this attempt too.
    #[inline]
    pub(crate) fn skips(&mut self, place: usize, txid: Txid) -> bool {
        let version = &self.table.entries[place].version;
        let skips = version.replayed && version.txid == txid;
        if skips {
            self.touch(place, txid);
        }
        skips
    }

    /// The value, for batch `txid` to change.
    #[inline]
    pub(crate) fn change(&mut self, place: usize, txid: Txid) -> &mut Option<V> {
        if !self.open {
            self.open_layer(txid);
        }
        self.touch_in_open_layer(place, txid);
        &mut self.table.entries[place].value
    }

    /// Removes the value, and its due time with it. No refusal of a later value brings it back.
    pub(crate) fn remove(&mut self, place: usize, txid: Txid) -> Option<V> {
        let value = self.change(place, txid).take();
        self.set_due(place, txid, None);
        self.save(place, None);
        value
    }

    /// Makes a key due by `due` at the latest.
    #[inline]
    pub(crate) fn advance_due(&mut self, place: usize, txid: Txid, due: i64) {
        if Due::new(Some(due)) < self.table.entries[place].version.due {
            self.set_due(place, txid, Some(due));
        }
    }

    /// The value that a key had after batch `txid`.
    #[inline]
    pub(crate) fn value_as_of(&self, place: usize, txid: Txid) -> Option<&V> {
        let entry = &self.table.entries[place];
        if entry.version.txid <= txid { &entry.value } else { self.table.value(self.value_at(place, txid)) }
            .as_ref()
    }

    /// Finds one key. With `fetch` off, one that is not cached is known to be absent.
    pub(crate) fn locate_one(&mut self, key: K, fetch: bool) -> Result<usize, Error> {
        let hash = self.index.hash(&key);
        let entries = &mut self.table.entries;
        if let Some(place) = self.index.find(hash, |place| entries[place].key == key) {
            entries[place].version.used = self.generation;
            return Ok(place);
        }
        let place = entries.len();
        self.index.insert(hash, place);
        entries.push(Entry {
            key,
            value: None,
            version: Version { used: self.generation, ..Version::ABSENT },
        });
        if fetch {
            self.fetch(place)?;
        }
        Ok(place)
    }
}
