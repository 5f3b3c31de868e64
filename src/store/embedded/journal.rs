//! The changes to a map that are not folded into a run yet, as they were committed.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use hashbrown::HashMap;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::blobs::{PART, Snapshot, Writer};
use super::error::{Result, damaged};
use super::extent::Extent;
use super::merge::split_change;
use super::sorted::Sorted;
use crate::store::{Changes, key_hash};

/// What a part counts for besides its bytes, so that tiny commits cannot make the directory of blobs large.
const PART_WEIGHT: u64 = 256;

/// A place between two lists of changes: how many parts and bytes were ever written before it.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Position {
    part: u64,
    bytes: u64,
}

impl Position {
    fn weight(self) -> u64 {
        self.bytes + self.part * PART_WEIGHT
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Journal {
    pub object: u64,
    start: Position,
    end: Position,
    #[serde(skip)]
    last_write: u64,
    /// The weight at which a look found too few superseded changes to be worth a fold.
    #[serde(skip)]
    pub spared_at: Arc<AtomicU64>,
}

impl Journal {
    pub fn new(object: u64) -> Self {
        Self { object, ..Self::default() }
    }

    pub fn extent(&self) -> Extent {
        Extent::new(self.object, self.start.part..self.end.part)
    }

    pub fn bytes(&self) -> u64 {
        self.end.bytes - self.start.bytes
    }

    pub fn weight(&self) -> u64 {
        self.end.weight() - self.start.weight()
    }

    pub fn weight_before_last_write(&self) -> u64 {
        self.weight().saturating_sub(self.last_write)
    }

    pub fn append(&mut self, lists: &[Changes], writer: &mut Writer<'_>) -> Result<()> {
        let before = self.end;
        for list in lists.iter().filter(|list| !list.is_empty()) {
            self.end.part = writer.put_string(self.object, self.end.part, list.as_bytes())?;
            self.end.bytes += list.as_bytes().len() as u64;
        }
        self.last_write = self.end.weight() - before.weight();
        Ok(())
    }

    /// Cuts off everything before the position, and gives it.
    pub fn cut(&mut self, position: Position) -> Extent {
        self.spared_at = Arc::default();
        Extent::new(self.object, std::mem::replace(&mut self.start, position).part..position.part)
    }

    /// Appends the list of changes that starts at a position to `out`, and gives the position after it.
    fn read_list(&self, snapshot: &Snapshot, mut at: Position, out: &mut Vec<u8>) -> Result<Position> {
        loop {
            let before = out.len();
            snapshot.read(self.object, at.part..at.part + 1, out)?;
            at = Position { part: at.part + 1, bytes: at.bytes + (out.len() - before) as u64 };
            if out.len() - before < PART {
                return Ok(at);
            }
        }
    }

    /// Estimates the bytes that folding would leave, for about a tenth of its cost.
    pub fn distinct_bytes(&self, snapshot: &Snapshot) -> Result<u64> {
        // A key is sampled in proportion to its size, and then stands for this many bytes at least.
        const STRIDE: u64 = 1024;
        let mut at = self.start;
        let mut list = Vec::new();
        let mut sample = HashMap::new();
        while at < self.end {
            list.clear();
            at = self.read_list(snapshot, at, &mut list)?;
            let mut rest = &list[..];
            while let (before, Some((key, record))) = (rest.len(), Changes::read_one(&mut rest)) {
                let hash = key_hash(key);
                let size = (before - rest.len()) as u64;
                if record.is_none() {
                    sample.remove(&hash);
                } else if hash % STRIDE < size {
                    sample.insert(hash, size.max(STRIDE));
                }
            }
        }
        Ok(sample.values().sum())
    }
}

/// The start of a journal in memory: tables, oldest first, each with the position at which it ends.
///
/// The first table may reach back before the journal's start. That is harmless, since it repeats the newest
/// changes of the newest run.
#[derive(Clone, Default)]
pub struct Tables(Vec<(Arc<Sorted>, Position)>);

impl Tables {
    pub fn newest_first(self) -> Vec<Arc<Sorted>> {
        self.0.into_iter().rev().map(|(table, _)| table).collect()
    }

    /// Drops the tables that have been folded, and says where the others end.
    fn trim(&mut self, journal: &Journal) -> Position {
        self.0.retain(|(_, end)| *end > journal.start);
        self.0.last().map_or(journal.start, |(_, end)| *end)
    }

    /// Adds a table with the last changes to these keys in the rest of the journal.
    pub fn load_keys(&mut self, journal: &Journal, snapshot: &Snapshot, keys: &[&[u8]]) -> Result<Position> {
        let mut at = self.trim(journal);
        let mut list = Vec::new();
        let mut last_changes = vec![Vec::new(); keys.len()];
        while at < journal.end {
            list.clear();
            at = journal.read_list(snapshot, at, &mut list)?;
            let mut rest = &list[..];
            while !rest.is_empty() {
                let (key, change) = split_change(rest).ok_or_else(|| damaged("a change is cut short"))?;
                if let Some(index) =
                    keys.iter().position(|wanted| wanted.last() == key.last() && *wanted == key)
                {
                    change.clone_into(&mut last_changes[index]);
                }
                rest = &rest[change.len()..];
            }
        }
        self.0.push((Arc::new(Sorted::new(last_changes.concat())?), at));
        Ok(at)
    }
}

/// The tables that the readers of a journal share. They are loaded only when someone reads or folds it.
#[derive(Default)]
pub struct Tail {
    /// Held by whoever changes the tables.
    pub loading: Mutex<()>,
    tables: Mutex<Tables>,
}

impl Tail {
    pub fn tables(&self) -> Tables {
        self.tables.lock().clone()
    }

    pub fn forget_folded(&self, journal: &Journal) {
        let _loading = self.loading.lock();
        let mut tables = self.tables();
        tables.trim(journal);
        self.publish(&tables);
    }

    /// Extends a copy of its tables to the journal's end or until `limit` bytes are in memory, and says how far
    /// it got. The caller has held `loading` since it took the copy.
    pub fn load(
        &self,
        tables: &mut Tables,
        journal: &Journal,
        snapshot: &Snapshot,
        (table, limit): (usize, u64),
        is_open: &dyn Fn() -> Result<()>,
    ) -> Result<Position> {
        let mut at = tables.trim(journal);
        while at < journal.end && at.bytes - journal.start.bytes < limit {
            let mut bytes = Vec::with_capacity(table.min((journal.end.bytes - at.bytes) as usize));
            while at < journal.end && bytes.len() < table {
                at = journal.read_list(snapshot, at, &mut bytes)?;
            }
            // Closing the store waits for this thread, and sorting takes long.
            is_open()?;
            // Joining tables of like size keeps them few when reads and small commits alternate.
            while let Some((last, _)) = tables.0.pop_if(|(last, _)| {
                last.bytes().len() <= 2 * bytes.len() && last.bytes().len() + bytes.len() <= table
            }) {
                bytes = [last.bytes(), &bytes].concat();
            }
            tables.0.push((Arc::new(Sorted::new(bytes)?), at));
            self.publish(tables);
        }
        Ok(at)
    }

    fn publish(&self, tables: &Tables) {
        // Freed outside the lock.
        let _old = std::mem::replace(&mut *self.tables.lock(), tables.clone());
    }
}
