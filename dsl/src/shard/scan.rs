//! Visiting every key of a shard, a slice at a time.
//!
//! A scan goes through the cache first, whose old versions let batches carry on. It then reads the store for the other
//! keys. Batches wait for that part, since a key that one of them wrote could be missed or met twice.

use std::ops::Range;
use std::sync::Arc;

use super::cache::AnyShard;
use super::table::{At, Table};
use crate::encoding::require_same_bytes;
use crate::store::{BackingMap, Codec, Cursor, Scan};
use crate::tuples::CHUNK;
use crate::{Error, Txid};

/// Stored entries in one slice.
const PAGE: usize = 1024;

/// Takes the place of a key, and where its value is.
type Visit<'a> = dyn FnMut(&dyn Table, usize, At) + 'a;

/// Where a scan has got to. Dropping it frees the shard.
#[derive(Default)]
pub(crate) struct Scanner {
    /// Otherwise all of the shard's.
    groups: Option<Range<u32>>,
    /// The cached entries before this place have been visited.
    next: usize,
    cursor: Cursor,
    in_cache: Option<Arc<()>>,
    in_store: Option<Arc<()>>,
}

impl Scanner {
    /// For the keys of these groups alone.
    #[cfg(feature = "views")]
    pub fn of(groups: Range<u32>) -> Self {
        Self { groups: Some(groups), ..Self::default() }
    }
}

impl AnyShard {
    /// Whether a batch must wait before it changes the shard.
    pub(crate) fn holds_batch_up(&mut self) -> bool {
        let scanned = Arc::strong_count(&self.store_scans) > 1;
        self.batch_goes_first |= scanned;
        scanned
    }

    /// Whether a query's scan must wait to begin. Scans that overlapped could keep batches and eviction off for ever.
    pub(crate) fn holds_scan_up(&self, scanner: &Scanner) -> bool {
        scanner.in_cache.is_none()
            && (Arc::strong_count(&self.scans) > 1 || self.batch_goes_first || self.open && self.is_full())
    }

    /// Visits every key that has a value as of batch `txid`.
    pub(crate) fn scan_table(&mut self, txid: Txid, visit: &mut Visit<'_>) -> Result<(), Error> {
        let mut scanner = Scanner::default();
        while !self.scan_slice(txid, &mut scanner, visit)? {}
        Ok(())
    }

    /// Visits some more of them. Returns whether that was all; the scanner is then as new.
    pub(crate) fn scan_slice(
        &mut self,
        txid: Txid,
        scanner: &mut Scanner,
        visit: &mut Visit<'_>,
    ) -> Result<bool, Error> {
        if scanner.in_cache.is_none() {
            scanner.in_cache = Some(self.scans.clone());
        }
        if scanner.in_store.is_none() {
            self.scan_cache(txid, scanner, visit)?;
            if scanner.next < self.table.count() {
                return Ok(false);
            }
            scanner.cursor.done = self.complete;
            scanner.in_store = Some(self.store_scans.clone());
        }
        if let Some(map) = self.binding.map.clone().filter(|_| !scanner.cursor.done) {
            self.or_forget(self.table.count(), &mut |shard| {
                shard.scan_store(&*map, scanner, visit).and_then(|()| shard.confirm_fence(&*map))
            })?;
            if !scanner.cursor.done {
                return Ok(false);
            }
            self.complete = !self.too_large && scanner.groups.is_none();
        }
        *scanner = Scanner::default();
        Ok(true)
    }

    fn scan_cache(&mut self, txid: Txid, scanner: &mut Scanner, visit: &mut Visit<'_>) -> Result<(), Error> {
        let end = self.table.count().min(scanner.next + CHUNK);
        for place in std::mem::replace(&mut scanner.next, end)..end {
            let at = self.value_at(place, txid);
            let is_wanted = match &scanner.groups {
                _ if !self.table.has_value(at) => false,
                Some(groups) => groups.contains(&self.table.group(place, &mut self.scratch)?),
                None => true,
            };
            if is_wanted {
                visit(&self.table, place, at);
            }
        }
        Ok(())
    }

    /// Visits a page of the keys that were not cached, and caches them while there is room.
    fn scan_store(
        &mut self,
        map: &dyn BackingMap,
        scanner: &mut Scanner,
        visit: &mut Visit<'_>,
    ) -> Result<(), Error> {
        let codec = map.codec();
        let groups = match &scanner.groups {
            Some(wanted) => wanted.start.max(self.groups.start)..wanted.end.min(self.groups.end),
            None => self.groups.clone(),
        };
        if groups.is_empty() {
            scanner.cursor.done = true;
            return Ok(());
        }
        let scan = if self.table.routes_by_part() { Scan::all() } else { Scan::of(groups.clone()) };
        let visited = scanner.next;
        let may_cache = scanner.groups.is_none();
        map.scan_page(&scan, &mut scanner.cursor, PAGE, &mut |key, record| {
            let new = self.table.add_key(codec, key)?;
            let hash = self.table.hash(new, &self.index);
            let cached = self.index.find(hash, |place| self.table.same_key(place, new));
            if !groups.contains(&self.table.group(new, &mut self.scratch)?)
                || self.is_unnormalized(new, codec, key)?
            {
            } else if let Some(place) = cached {
                require_same_bytes(self.table.key(place), self.table.key(new), &mut self.scratch)?;
                // Another read has brought it in since.
                if place >= visited && self.has_value(place) {
                    visit(&self.table, place, At::Entry(place));
                }
            } else {
                self.set_record(new, codec, record)?;
                visit(&self.table, new, At::Entry(new));
                self.note_size(key.len() + record.value.len());
                self.too_large |= self.bytes() > self.budget() / 4 * 3;
                if may_cache && !self.too_large {
                    self.index.insert(hash, new);
                    return Ok(());
                }
            }
            self.table.truncate(new);
            Ok(())
        })?;
        Ok(())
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
}
