//! Reading from the store.

use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::{Due, NO_PRIOR, Shard, Version};
use crate::encoding::require_same_bytes;
use crate::state::binding::unreadable;
use crate::store::{BackingMap, Codec, Record, Scan, key_group};
use crate::{Error, Key, Txid, Value};

/// Takes a key, its value and its due time.
type Visit<'a, K, V> = dyn FnMut(&K, &V, Option<i64>) + 'a;

impl<K: Key, V: Value> Shard<K, V> {
    /// Fills in the entries from `first` on.
    pub(super) fn fetch(&mut self, first: usize) -> Result<(), Error> {
        // A query can fail without the shard being thrown away, and must not leave keys that look absent.
        let fetched = catch_unwind(AssertUnwindSafe(|| self.try_fetch(first)));
        if !matches!(fetched, Ok(Ok(()))) {
            self.entries.truncate(first);
            self.reindex();
        }
        fetched.unwrap_or_else(|panic| resume_unwind(panic))
    }

    fn try_fetch(&mut self, first: usize) -> Result<(), Error> {
        let Some(map) = self.binding.map.clone() else { return Ok(()) };
        let mut bytes = Vec::new();
        let mut ends = vec![0];
        for entry in &self.entries[first..] {
            crate::encoding::encode_key(map.codec(), &entry.key, &mut bytes)?;
            ends.push(bytes.len());
        }
        let keys: Vec<&[u8]> = ends.windows(2).map(|ends| &bytes[ends[0]..ends[1]]).collect();
        map.get(&keys, &mut |index, record| {
            self.note_size(keys[index].len() + record.value.len());
            self.entries[first + index].version = self.decode(map.codec(), record)?;
            self.vacant = self.vacant.saturating_sub(1);
            Ok(())
        })?;
        self.confirm_fence(&*map)
    }

    /// Visits every key and value as of batch `txid`.
    pub fn scan(&mut self, txid: Txid, visit: &mut dyn FnMut(&K, &V)) -> Result<(), Error> {
        self.scan_dated(txid, &mut |key, value, _| visit(key, value))
    }

    /// Places keys by the part that `home` encodes. It must be set before the first scan.
    pub(crate) fn set_home(&mut self, home: fn(&K, &mut Vec<u8>) -> anyhow::Result<()>) {
        self.home = Some(home);
    }

    pub(super) fn scan_dated(&mut self, txid: Txid, visit: &mut Visit<'_, K, V>) -> Result<(), Error> {
        let cached = self.entries.len();
        for place in 0..cached {
            let version = self.version_at(place, txid);
            if let Some(value) = &version.value {
                visit(self.key(place), value, version.due.get());
            }
        }
        let Some(map) = self.binding.map.clone().filter(|_| !self.complete) else { return Ok(()) };
        let scanned = self.scan_store(&*map, visit).and_then(|()| self.confirm_fence(&*map));
        if scanned.is_err() {
            self.entries.truncate(cached);
            self.reindex();
        }
        self.complete = scanned.is_ok() && !self.too_large;
        scanned
    }

    /// Visits the keys that are not cached, and caches them while there is room.
    fn scan_store(&mut self, map: &dyn BackingMap, visit: &mut Visit<'_, K, V>) -> Result<(), Error> {
        let codec = map.codec();
        let mut packed = Vec::new();
        let scan = if self.home.is_some() { Scan::all() } else { Scan::of(self.groups.clone()) };
        map.scan(&scan, &mut |encoded, record| {
            let key: K = codec.decode(encoded).map_err(unreadable::<K>("key"))?;
            packed.clear();
            match self.home {
                Some(home) => home(&key, &mut packed)?,
                None => crate::encoding::encode_key(Codec::MessagePack, &key, &mut packed)?,
            }
            if !self.groups.contains(&key_group(&packed))
                || is_unnormalized(codec, &key, encoded, &mut packed)?
            {
                return Ok(ControlFlow::Continue(()));
            }
            let hash = self.index.hash(&key);
            if let Some(place) = self.find_hashed(hash, &key) {
                require_same_bytes(&self.entries[place].key, &key, &mut packed)?;
            } else {
                let version = self.decode(codec, record)?;
                version.value.iter().for_each(|value| visit(&key, value, version.due.get()));
                self.note_size(encoded.len() + record.value.len());
                self.too_large |= self.bytes() > self.binding.cache_bytes / 4 * 3;
                if !self.too_large {
                    self.append(hash, key, version);
                }
            }
            Ok(ControlFlow::Continue(()))
        })?;
        Ok(())
    }

    fn decode(&self, codec: Codec, record: Record<'_>) -> Result<Version<V>, Error> {
        let value = self.format.decode(codec, record.value).map_err(unreadable::<V>("value"))?;
        let due = Due::new(self.agenda.as_ref().and(record.due));
        let replayed = self.binding.skip_replayed;
        Ok(Version { value: Some(value), due, txid: record.txid, prior: NO_PRIOR, replayed })
    }

    /// What was read is this run's own only if no newer run had taken the store over by the end of the read.
    fn confirm_fence(&self, map: &dyn BackingMap) -> Result<(), Error> {
        if !self.binding.shared {
            return Ok(());
        }
        let fence = map.fence()?;
        let epoch = self.binding.epoch;
        crate::store::Write::new(epoch, 0, 0, &[]).check(fence, 0)
    }
}

/// Whether a record is under a spelling of its key that no lookup uses. Recovery leaves one that it cannot merge.
fn is_unnormalized<K: Key>(
    codec: Codec,
    key: &K,
    stored: &[u8],
    scratch: &mut Vec<u8>,
) -> anyhow::Result<bool> {
    if !cfg!(feature = "decimal") {
        return Ok(false);
    }
    scratch.clear();
    crate::encoding::encode_key(codec, key, scratch)?;
    Ok(scratch != stored && codec.to_vec(key)? == stored)
}
