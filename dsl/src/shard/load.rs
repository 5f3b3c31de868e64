//! Reading from the store.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::cache::{AnyShard, WARMED};
use super::table::{Due, NO_PRIOR, Version};
use crate::Error;
use crate::store::{BackingMap, Codec, Record, Write};

impl AnyShard {
    /// Finds the place of each key by its MessagePack, and adds those that are new.
    pub(crate) fn locate_packed(&mut self, keys: &mut dyn Iterator<Item = &[u8]>) -> Result<Vec<u32>, Error> {
        let known = self.table.count();
        let mut decoded = Ok(());
        for key in keys {
            decoded = decoded.and_then(|()| self.table.add_key(Codec::MessagePack, key).map(drop));
        }
        // The list holds each key's hash until its place is found. The keys that are new move up to `end`.
        let mut places: Vec<u32> =
            (known..self.table.count()).map(|place| self.table.hash(place, &self.index)).collect();
        let mut end = known;
        for (some, first) in places.chunks_mut(WARMED).zip((known..).step_by(WARMED)) {
            self.table.warm(some, &self.index);
            for (place, decoded) in some.iter_mut().zip(first..) {
                let found = self.index.find(*place, |place| self.table.same_key(place, decoded));
                let found = found.unwrap_or_else(|| {
                    self.table.swap(end, decoded);
                    self.index.insert(*place, end);
                    end += 1;
                    end - 1
                });
                self.table.version_mut(found).used = self.generation;
                *place = found as u32;
            }
        }
        self.table.truncate(end);
        self.fetch(known).and(decoded).map(|()| places)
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
    pub(super) fn or_forget(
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

    pub(super) fn set_record(&mut self, place: usize, codec: Codec, record: Record<'_>) -> Result<(), Error> {
        self.table.set_value(place, codec, record.value)?;
        let due = Due::new(record.due.filter(|_| self.keeps_due_times));
        let replayed = self.binding.skip_replayed;
        *self.table.version_mut(place) = Version {
            due,
            txid: record.txid,
            prior: NO_PRIOR,
            replayed,
            unindexed: false,
            used: self.generation,
        };
        Ok(())
    }

    /// What was read is this run's own only if no newer run had taken the store over by the end of the read.
    pub(super) fn confirm_fence(&self, map: &dyn BackingMap) -> Result<(), Error> {
        if !self.binding.shared {
            return Ok(());
        }
        Write::new(self.binding.epoch, 0, 0, &[]).check(map.fence()?, 0)
    }
}
