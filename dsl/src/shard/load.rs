//! Reading from the store.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::cache::AnyShard;
use super::table::{At, Due, NO_PRIOR, Table, Version};
use crate::encoding::require_same_bytes;
use crate::store::{BackingMap, Codec, Record, Scan, Write, key_group};
use crate::{Error, Txid};

/// Takes the place of a key, where its value is, and its due time.
type Visit<'a> = dyn FnMut(&dyn Table, usize, At, Option<i64>) + 'a;

impl AnyShard {
    /// Finds the place of each key by its MessagePack, and adds those that are new.
    pub(crate) fn locate_packed(&mut self, keys: &mut dyn Iterator<Item = &[u8]>) -> Result<Vec<u32>, Error> {
        let known = self.table.count();
        let mut places = Vec::new();
        let mut decoded = Ok(());
        for key in keys {
            match self.table.add_key(Codec::MessagePack, key) {
                Ok(new) => places.push(self.find_or_index(new) as u32),
                Err(error) => decoded = Err(error),
            }
        }
        self.fetch(known).and(decoded).map(|()| places)
    }

    /// The place of the key that the last entry has. That entry goes if the key is known.
    fn find_or_index(&mut self, last: usize) -> usize {
        let hash = self.table.hash(last, &self.index);
        let Some(place) = self.index.find(hash, |place| self.table.same_key(place, last)) else {
            self.index.insert(hash, last);
            return last;
        };
        self.table.truncate(last);
        place
    }

    /// Fills in the entries from `first` on, which have just been added.
    pub(super) fn fetch(&mut self, first: usize) -> Result<(), Error> {
        self.vacant += self.table.count() - first;
        if self.complete || self.table.count() == first {
            return Ok(());
        }
        self.or_forget(first, &mut |shard| shard.try_fetch(first))
    }

    /// A query can fail without the shard being thrown away, and must not leave keys that look absent.
    fn or_forget(
        &mut self,
        first: usize,
        read: &mut dyn FnMut(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let outcome = catch_unwind(AssertUnwindSafe(|| read(self)));
        if !matches!(outcome, Ok(Ok(()))) {
            self.table.truncate(first);
            self.reindex();
        }
        outcome.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn try_fetch(&mut self, first: usize) -> Result<(), Error> {
        let Some(map) = self.binding.map.clone() else { return Ok(()) };
        let mut bytes = Vec::new();
        let mut ends = vec![0];
        for place in first..self.table.count() {
            self.table.key(place).encode_as_key(map.codec(), &mut bytes)?;
            ends.push(bytes.len());
        }
        let keys: Vec<&[u8]> = ends.windows(2).map(|ends| &bytes[ends[0]..ends[1]]).collect();
        map.get(&keys, &mut |index, record| {
            self.note_size(keys[index].len() + record.value.len());
            self.set_record(first + index, map.codec(), record)?;
            self.vacant = self.vacant.saturating_sub(1);
            Ok(())
        })?;
        self.confirm_fence(&*map)
    }

    /// Visits every key that has a value as of batch `txid`.
    pub(crate) fn scan_table(&mut self, txid: Txid, visit: &mut Visit<'_>) -> Result<(), Error> {
        let cached = self.table.count();
        for place in 0..cached {
            let (version, at) = self.version_at(place, txid);
            if self.table.has_value(at) {
                visit(&self.table, place, at, version.due.get());
            }
        }
        let Some(map) = self.binding.map.clone().filter(|_| !self.complete) else { return Ok(()) };
        self.or_forget(cached, &mut |shard| {
            shard.scan_store(&*map, visit).and_then(|()| shard.confirm_fence(&*map))
        })?;
        self.complete = !self.too_large;
        Ok(())
    }

    /// Visits the keys that are not cached, and caches them while there is room.
    fn scan_store(&mut self, map: &dyn BackingMap, visit: &mut Visit<'_>) -> Result<(), Error> {
        let codec = map.codec();
        let scan = if self.table.routes_by_part() { Scan::all() } else { Scan::of(self.groups.clone()) };
        map.scan(&scan, &mut |key, record| {
            let new = self.table.add_key(codec, key)?;
            let hash = self.table.hash(new, &self.index);
            if !self.is_own(new)? || self.is_unnormalized(new, codec, key)? {
            } else if let Some(place) = self.index.find(hash, |place| self.table.same_key(place, new)) {
                require_same_bytes(self.table.key(place), self.table.key(new), &mut self.scratch)?;
            } else {
                self.set_record(new, codec, record)?;
                visit(&self.table, new, At::Entry(new), self.table.version(new).due.get());
                self.note_size(key.len() + record.value.len());
                self.too_large |= self.bytes() > self.binding.cache_bytes / 4 * 3;
                if !self.too_large {
                    self.index.insert(hash, new);
                    return Ok(ControlFlow::Continue(()));
                }
            }
            self.table.truncate(new);
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(())
    }

    fn is_own(&mut self, place: usize) -> anyhow::Result<bool> {
        self.scratch.clear();
        let key = self.table.routing_key(place).unwrap_or(self.table.key(place));
        key.encode_as_key(Codec::MessagePack, &mut self.scratch)?;
        Ok(self.groups.contains(&key_group(&self.scratch)))
    }

    /// Whether a record is under a spelling of its key that no lookup uses. Recovery leaves one that it cannot merge.
    fn is_unnormalized(&mut self, place: usize, codec: Codec, stored: &[u8]) -> anyhow::Result<bool> {
        if !cfg!(feature = "decimal") {
            return Ok(false);
        }
        self.scratch.clear();
        self.table.key(place).encode_as_key(codec, &mut self.scratch)?;
        if self.scratch == stored {
            return Ok(false);
        }
        self.scratch.clear();
        self.table.key(place).encode(codec, &mut self.scratch)?;
        Ok(self.scratch == stored)
    }

    fn set_record(&mut self, place: usize, codec: Codec, record: Record<'_>) -> Result<(), Error> {
        self.table.set_value(place, codec, record.value)?;
        let due = Due::new(self.timers.as_ref().and(record.due));
        let replayed = self.binding.skip_replayed;
        *self.table.version_mut(place) = Version { due, txid: record.txid, prior: NO_PRIOR, replayed };
        Ok(())
    }

    /// What was read is this run's own only if no newer run had taken the store over by the end of the read.
    fn confirm_fence(&self, map: &dyn BackingMap) -> Result<(), Error> {
        if !self.binding.shared {
            return Ok(());
        }
        Write::new(self.binding.epoch, 0, 0, &[]).check(map.fence()?, 0)
    }
}
