//! Reading and writing one map.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use leister_core::remote::{go_on_at, hash_at};

use super::catalog::{Map, name_of};
use super::compaction;
use super::database::Database;
use super::error::Result;
use super::extent::Extent;
use super::merge::merge;
use super::run::Lookup;
use super::shared::Shared;
use super::view::View;
use crate::store::{
    BackingMap, Changes, Codec, Cursor, Fence, KEY_GROUPS, Lane, MapSpec, Record, Scan, Write, first_hash,
    key_hash,
};
use crate::{Error, ErrorKind};

const LARGEST_ENTRY: usize = 256 << 20;
/// Offsets into a sorted table are 32 bits wide.
const LARGEST_LIST: usize = 3 << 30;

pub struct EmbeddedMap {
    pub shared: Arc<Shared>,
    pub spec: MapSpec,
}

impl EmbeddedMap {
    fn read<T>(&self, read: impl FnOnce(&Database) -> Result<T>) -> Result<T> {
        let database = self.shared.database();
        let outcome = read(&database).map_err(|error| database.fail(error));
        compaction::wake(&database);
        outcome
    }

    /// The place in `keys` of each key that has a change, and those changes, encoded.
    fn find(&self, database: &Database, keys: &[&[u8]]) -> Result<(Vec<usize>, Vec<u8>)> {
        let name = name_of(&self.spec);
        let mut indexes = Vec::new();
        let mut changes = Vec::new();
        let Some(View { version, tables, .. }) = View::of_keys(database, &name, keys)? else {
            return Ok((indexes, changes));
        };
        let mut found = |index, change: &[u8]| {
            indexes.push(index);
            changes.extend_from_slice(change);
        };
        let mut wanted: Vec<_> =
            keys.iter().enumerate().map(|(index, key)| Lookup { hash: key_hash(key), key, index }).collect();
        wanted.sort_unstable_by_key(|one| one.hash);
        for table in tables {
            wanted
                .retain(|one| table.find(one.hash, one.key).map(|change| found(one.index, change)).is_none());
        }
        let filter_limit = database.policy.filter_limit(&version.catalog);
        for run in version.catalog.maps[&name].runs.iter().rev() {
            run.find(&version.snapshot, filter_limit, &mut wanted, &mut found)?;
        }
        Ok((indexes, changes))
    }

    /// Visits the records of these key groups in the order of their hashes, from `from` on, as of one commit.
    fn visit(
        &self,
        groups: Range<u32>,
        from: u64,
        mut visit: impl FnMut(u64, &[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        // The visitor's error is kept apart, so that it is not taken for a failure of the store.
        let mut visited = Ok(());
        self.read(|database| {
            self.visit_puts(database, groups, from, |hash, mut change| match Changes::read_one(&mut change) {
                Some((key, Some(record))) => visit(hash, key, record).unwrap_or_else(|error| {
                    visited = Err(error);
                    ControlFlow::Break(())
                }),
                _ => ControlFlow::Continue(()),
            })
        })?;
        visited
    }

    fn visit_puts(
        &self,
        database: &Database,
        groups: Range<u32>,
        from: u64,
        mut visit: impl FnMut(u64, &[u8]) -> ControlFlow<()>,
    ) -> Result<()> {
        let name = name_of(&self.spec);
        let last = groups.end.min(KEY_GROUPS);
        if groups.start >= last {
            return Ok(());
        }
        let Some(View { version, tables, .. }) = View::of(database, &name, None)? else { return Ok(()) };
        let from = first_hash(groups.start).max(from);
        let to = first_hash(last - 1) | (first_hash(1) - 1);
        let mut cursors: Vec<_> = tables.into_iter().map(|table| table.cursor(from)).collect();
        for run in version.catalog.maps[&name].runs.iter().rev() {
            cursors.push(run.clone().cursor(database, run.block_of(&version.snapshot, from)?));
        }
        drop(version);
        merge(cursors.into_iter(), from..=to, false, |hash, change| Ok(visit(hash, change)))
    }
}

impl BackingMap for EmbeddedMap {
    fn codec(&self) -> Codec {
        Codec::MessagePack
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (indexes, changes) = self.read(|database| self.find(database, keys))?;
        let mut rest = &changes[..];
        for index in indexes {
            if let Some((_, Some(record))) = Changes::read_one(&mut rest) {
                found(index, record)?;
            }
        }
        Ok(())
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        self.visit(scan.groups.clone(), 0, |_, key, record| visit(key, record))
    }

    /// The position is the next key's hash, so a page never ends between two keys of one hash.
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
        let from = hash_at(cursor)?;
        let mut visited = 0;
        let mut last = None;
        let mut next = None;
        self.visit(scan.groups.clone(), from, |hash, key, record| {
            if visited >= limit.max(1) && last != Some(hash) {
                next = Some(hash);
                return Ok(ControlFlow::Break(()));
            }
            visited += 1;
            last = Some(hash);
            visit(key, record).map(ControlFlow::Continue)
        })?;
        go_on_at(cursor, next);
        Ok(())
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        let version = self.shared.database().version()?;
        Ok(version.catalog.maps.get(&name_of(&self.spec)).map(Map::fence).unwrap_or_default())
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        self.shared.check_writable(self.spec.read_only)?;
        Ok(self.shared.database().commit(|catalog, _| {
            let map = catalog.map(name_of(&self.spec));
            if map.fence().epoch >= fence.epoch {
                return Err(map.fence().refusal(fence.epoch));
            }
            map.set_fence(fence);
            Ok(())
        })?)
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        Ok(self.read(|database| {
            let version = database.version()?;
            let lanes = version.catalog.maps.get(&name_of(&self.spec)).into_iter().flat_map(|map| &map.lanes);
            lanes
                .map(|(index, lane)| Ok(Lane::new(*index, lane.sequence, lane.note.read(&version.snapshot)?)))
                .collect()
        })?)
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        self.shared.check_writable(self.spec.read_only)?;
        Ok(transact(&self.shared.database(), &[(&self.spec, *write)])?)
    }

    fn disk_bytes(&self) -> anyhow::Result<Option<u64>> {
        let version = self.shared.database().version()?;
        let filters = |map: &Map| map.runs.iter().map(|run| run.filter_bytes()).sum::<u64>();
        let map = version.catalog.maps.get(&name_of(&self.spec));
        Ok(Some(map.map_or(0, |map| map.folded_bytes() + filters(map) + map.journal.bytes())))
    }

    fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let size = key.len() + value.len();
        if size > LARGEST_ENTRY {
            let message =
                format!("a key and its value take {size} bytes, over the limit of 256 MiB; split the value");
            return Err(Error::new(ErrorKind::Input, message).into());
        }
        Ok(())
    }
}

pub fn transact(database: &Database, writes: &[(&MapSpec, Write<'_>)]) -> Result<()> {
    if writes.iter().flat_map(|(_, write)| write.changes).any(|list| list.as_bytes().len() > LARGEST_LIST) {
        let message = "one worker's changes in a commit are over the limit of 3 GiB; cut smaller batches";
        return Err(Error::new(ErrorKind::Input, message).at(&database.location));
    }
    compaction::make_room(database)?;
    database.commit(|catalog, writer| {
        for (spec, write) in writes {
            let map = catalog.map(name_of(spec));
            write.check(map.fence(), map.lanes.get(&write.lane).map_or(0, |lane| lane.sequence))?;
        }
        for (spec, write) in writes {
            let note = write.note.map(|note| (catalog.new_object(), note));
            let map = catalog.map(name_of(spec));
            map.journal.append(write.changes, writer)?;
            let lane = map.lanes.entry(write.lane).or_default();
            lane.sequence += 1;
            if let Some((object, note)) = note {
                writer.remove(lane.note.object, lane.note.parts.clone());
                lane.note = Extent::new(object, 0..writer.put_string(object, 0, note)?);
            }
        }
        Ok(())
    })?;
    compaction::wake(database);
    Ok(())
}

pub fn delete(database: &Database, spec: &MapSpec) -> Result<()> {
    database.commit(|catalog, _| {
        if let Some(map) = catalog.maps.remove(&name_of(spec)) {
            map.extents_besides_runs().for_each(|extent| catalog.discard(extent));
            map.runs.iter().for_each(|run| catalog.retire(run));
        }
        Ok(())
    })?;
    database.wake();
    Ok(())
}
