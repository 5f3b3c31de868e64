//! The store that keeps everything in this process's memory.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use leister_core::remote::{bad_position, check_writable, scan_in_pages};
use parking_lot::RwLock;

use super::{
    BackingMap, Capabilities, Changes, Codec, Cursor, Fence, KEY_GROUPS, Lane, MapSpec, Record, Role, Scan,
    Store, Write, group_of_hash, key_hash,
};

/// A store in memory, for tests and for jobs that need keep nothing.
///
/// Clones share their data, so a topology that is started again on a clone resumes. The store holds one
/// batch log. The order of a scan depends only on the keys.
///
/// ```
/// use leister::store::{Fence, MapSpec, MemoryStore, Store};
///
/// let store = MemoryStore::new();
/// store.open(&MapSpec::log("words"))?.raise_fence(Fence::new(1, 7))?;
/// assert_eq!(store.clone().open(&MapSpec::log("words"))?.fence()?.epoch, 1);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct MemoryStore {
    number: u64,
    maps: Arc<RwLock<BTreeMap<Name, Contents>>>,
}

/// A state's name, or `None` for the log.
type Name = Option<Arc<str>>;

fn name_of(map: &MapSpec) -> Name {
    (map.role != Role::Log).then(|| map.name.as_str().into())
}

impl MemoryStore {
    /// An empty store.
    pub fn new() -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        Self { number: MADE.fetch_add(1, Ordering::Relaxed) + 1, maps: Arc::default() }
    }

    fn apply(&self, writes: &[(Name, &Write<'_>)]) -> anyhow::Result<()> {
        let mut maps = self.maps.write();
        for (name, write) in writes {
            let map = maps.get(name);
            let lane = map.and_then(|map| map.lanes.get(&write.lane));
            write
                .check(map.map(|map| map.fence).unwrap_or_default(), lane.map_or(0, |lane| lane.sequence))?;
        }
        for (name, write) in writes {
            maps.entry(name.clone()).or_default().apply(write);
        }
        Ok(())
    }
}

impl Default for MemoryStore {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for MemoryStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("MemoryStore").field(&self.number).finish()
    }
}

impl Store for MemoryStore {
    fn location(&self) -> String {
        format!("memory store {}", self.number)
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.fencing = true;
        capabilities.transactions = true;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        Ok(Arc::new(MemoryMap { store: self.clone(), name: name_of(map), spec: map.clone() }))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        check_writable(map)?;
        self.maps.write().remove(&name_of(map));
        Ok(())
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        writes.iter().try_for_each(|(map, _)| check_writable(map))?;
        self.apply(&writes.iter().map(|(map, write)| (name_of(map), write)).collect::<Vec<_>>())
    }
}

#[derive(Default)]
struct Contents {
    fence: Fence,
    lanes: BTreeMap<u32, Lane>,
    /// One table per key group, so that a page of a scan sorts only the groups that it visits.
    groups: BTreeMap<u32, HashTable<Put>>,
}

/// A key and its record, encoded as in [`Changes`].
struct Put {
    hash: u64,
    bytes: Box<[u8]>,
}

impl Put {
    fn key(&self) -> Option<&[u8]> {
        Changes::read_one(&mut &self.bytes[..]).map(|(key, _)| key)
    }
}

/// A key's group, and its hash within that group's table. Scans go in this order.
type Place = (u32, u64);

fn place(key: &[u8]) -> Place {
    let hash = key_hash(key);
    // The table takes its tags from the top bits, which all keys of a group share until they are mixed.
    (group_of_hash(hash), hash.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

impl Contents {
    fn apply(&mut self, write: &Write<'_>) {
        for changes in write.changes {
            let mut rest = changes.as_bytes();
            while let (from, Some((key, record))) = (rest, Changes::read_one(&mut rest)) {
                self.set(key, record.map(|_| &from[..from.len() - rest.len()]));
            }
        }
        let lane = self.lanes.entry(write.lane).or_insert_with(|| Lane::new(write.lane, 0, Vec::new()));
        lane.sequence += 1;
        if let Some(note) = write.note {
            lane.note = note.to_vec();
        }
    }

    fn set(&mut self, key: &[u8], put: Option<&[u8]>) {
        let (group, hash) = place(key);
        let table = self.groups.entry(group).or_default();
        let entry = table.entry(hash, |put| put.hash == hash && put.key() == Some(key), |put| put.hash);
        match (entry, put) {
            (Entry::Occupied(mut old), Some(new)) if old.get().bytes.len() == new.len() => {
                old.get_mut().bytes.copy_from_slice(new);
            }
            (entry, Some(new)) => drop(entry.insert(Put { hash, bytes: new.into() })),
            (Entry::Occupied(old), None) => drop(old.remove()),
            (Entry::Vacant(_), None) => {}
        }
    }

    /// About `limit` encoded puts from a place on, and the place of the next if there is one before `end_group`.
    fn page(&self, from: Place, end_group: u32, limit: usize) -> (Vec<u8>, Option<Place>) {
        let mut page = Vec::new();
        let mut count = 0;
        for (&group, table) in self.groups.range(from.0..).take_while(|(group, _)| **group < end_group) {
            let rest = table.iter().filter(|put| (group, put.hash) >= from);
            let mut puts: Vec<_> = rest.map(|put| (put.hash, &put.bytes[..])).collect();
            puts.sort_unstable();
            for tied in puts.chunk_by(|a, b| a.0 == b.0) {
                if count >= limit {
                    return (page, Some((group, tied[0].0)));
                }
                count += tied.len();
                tied.iter().for_each(|(_, bytes)| page.extend_from_slice(bytes));
            }
        }
        (page, None)
    }

    fn find(&self, key: &[u8]) -> Option<&Put> {
        let (group, hash) = place(key);
        self.groups.get(&group)?.find(hash, |put| put.hash == hash && put.key() == Some(key))
    }
}

struct MemoryMap {
    store: MemoryStore,
    name: Name,
    spec: MapSpec,
}

impl MemoryMap {
    /// Copies something out under the lock. Callbacks run on the copy, so a slow one holds nobody up.
    fn read<T: Default>(&self, copy: impl FnOnce(&Contents) -> T) -> T {
        self.store.maps.read().get(&self.name).map(copy).unwrap_or_default()
    }
}

fn records(mut puts: &[u8]) -> impl Iterator<Item = (&[u8], Record<'_>)> {
    std::iter::from_fn(move || Changes::read_one(&mut puts)).filter_map(|(key, record)| Some((key, record?)))
}

fn place_at(position: &[u8]) -> Option<Place> {
    if position.is_empty() {
        return Some((0, 0));
    }
    let (group, hash) = position.split_first_chunk()?;
    let group = Some(u32::from_be_bytes(*group)).filter(|group| *group < KEY_GROUPS)?;
    Some((group, u64::from_be_bytes(hash.try_into().ok()?)))
}

impl BackingMap for MemoryMap {
    fn codec(&self) -> Codec {
        Codec::MessagePack
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let mut indexes = Vec::new();
        let mut puts = Vec::new();
        self.read(|contents| {
            for (index, put) in keys.iter().enumerate().filter_map(|(i, key)| Some((i, contents.find(key)?)))
            {
                indexes.push(index);
                puts.extend_from_slice(&put.bytes);
            }
        });
        indexes.into_iter().zip(records(&puts)).try_for_each(|(index, (_, record))| found(index, record))
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        scan_in_pages(self, scan, visit)
    }

    fn scan_page(
        &self,
        scan: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if cursor.done {
            return Ok(());
        }
        let from = place_at(&cursor.position).ok_or_else(bad_position)?.max((scan.groups.start, 0));
        let (puts, next) = self.read(|contents| contents.page(from, scan.groups.end, limit.max(1)));
        records(&puts).try_for_each(|(key, record)| visit(key, record))?;
        match next {
            Some((group, hash)) => cursor.position = [&group.to_be_bytes()[..], &hash.to_be_bytes()].concat(),
            None => cursor.done = true,
        }
        Ok(())
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        Ok(self.read(|contents| contents.fence))
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        check_writable(&self.spec)?;
        let mut maps = self.store.maps.write();
        let current = &mut maps.entry(self.name.clone()).or_default().fence;
        if current.epoch >= fence.epoch {
            return Err(current.refusal(fence.epoch).into());
        }
        *current = fence;
        Ok(())
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        Ok(self.read(|contents| contents.lanes.values().cloned().collect()))
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        check_writable(&self.spec)?;
        self.store.apply(&[(self.name.clone(), write)])
    }
}
