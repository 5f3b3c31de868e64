//! The checkpoints as a [`Store`], for the coordinator. A map here has every key: what the cache does not hold is read
//! from the objects each time, which only recoveries and paged queries need.

use std::collections::BTreeSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use leister_core::remote::{go_on_at, hash_at};

use super::fetch::{Records, records, slices};
use super::layout::{ALL, Groups, MapLayout, RoutedBy, around, name_of};
use super::manifest::MapManifest;
use super::store::Checkpoints;
use crate::Error;
use crate::store::{
    BackingMap, Capabilities, Changes, Codec, Cursor, Fence, KEY_GROUPS, Lane, MapSpec, Record, Role, Scan,
    Store, Write, first_hash, group_of_hash, key_hash,
};

/// A page is cut from about so many bytes of pieces.
const PAGE_BYTES: u64 = 1 << 20;

pub(crate) struct CheckpointStore(pub Arc<Checkpoints>);

struct CheckpointMap {
    checkpoints: Arc<Checkpoints>,
    spec: MapSpec,
    /// Only says what a cache can take.
    local: Arc<dyn BackingMap>,
}

impl Store for CheckpointStore {
    fn location(&self) -> String {
        format!("the checkpoints in {}", self.0.objects.location())
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.durable = true;
        capabilities.shared = true;
        capabilities.fencing = true;
        capabilities.transactions = true;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        Ok(Arc::new(CheckpointMap {
            checkpoints: self.0.clone(),
            spec: map.clone(),
            local: self.0.local.open(map)?,
        }))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        Ok(self.0.delete(map)?)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        Ok(self.0.commit(writes, Vec::new(), &|_| {})?)
    }
}

/// Where a map's records are at one moment.
struct Places {
    manifest: MapManifest,
    /// With the groups that `cached` has.
    layout: MapLayout,
    cached: Option<Arc<dyn BackingMap>>,
}

impl CheckpointMap {
    fn places(&self) -> Places {
        let attempt = self.checkpoints.attempt();
        let name = name_of(&self.spec);
        let cached = attempt.share.as_ref().and_then(|share| share.cache.map(name));
        let mut layout = attempt.layout.of(name);
        if cached.is_none() {
            layout.held = 0..0;
        }
        Places { manifest: attempt.map(name).cloned().unwrap_or_default(), layout, cached }
    }

    fn records(
        &self,
        map: &MapManifest,
        groups: &Groups,
        wanted: impl Fn(u64) -> bool,
    ) -> Result<Records, Error> {
        let read_ahead = self.checkpoints.attempt().read_ahead.clone();
        let objects = read_ahead.as_ref().unwrap_or(&self.checkpoints.objects);
        records(&**objects, &self.checkpoints.policy, map, groups, wanted)
    }

    /// The first records from a hash on, and the hash that they are all below, unless they are the last.
    fn records_from(&self, map: &MapManifest, from: u64) -> Result<(Records, Option<u64>), Error> {
        let hashes = slices(map, group_of_hash(from)..KEY_GROUPS, PAGE_BYTES).next().unwrap_or(ALL);
        let end = (hashes.end < KEY_GROUPS).then(|| first_hash(hashes.end));
        let groups = if map.routed_by == RoutedBy::Whole { hashes } else { ALL };
        Ok((self.records(map, &groups, |hash| hash >= from && end.is_none_or(|end| hash < end))?, end))
    }
}

fn puts(change: &Changes) -> impl Iterator<Item = (&[u8], Record<'_>)> {
    change.iter().filter_map(|(key, record)| Some((key, record?)))
}

impl BackingMap for CheckpointMap {
    fn codec(&self) -> Codec {
        Codec::MessagePack
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let Places { manifest, layout, cached } = self.places();
        cached.iter().try_for_each(|cached| cached.get(keys, found))?;
        let hashes: BTreeSet<u64> = keys.iter().map(|key| key_hash(key)).collect();
        for groups in around(&ALL, &layout.held) {
            let records = self.records(&manifest, &groups, |hash| hashes.contains(&hash))?;
            for (index, key) in keys.iter().enumerate() {
                let change = records.get(&(key_hash(key), key.to_vec()));
                change.into_iter().flat_map(puts).try_for_each(|(_, record)| found(index, record))?;
            }
        }
        Ok(())
    }

    fn scan(
        &self,
        _: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        let Places { manifest, layout, cached } = self.places();
        let mut flow = ControlFlow::Continue(());
        if let Some(cached) = cached {
            cached.scan(&Scan::all(), &mut |key, record| visit(key, record).inspect(|new| flow = *new))?;
        }
        let part = self.checkpoints.policy.part;
        for groups in around(&ALL, &layout.held).flat_map(|groups| slices(&manifest, groups, part)) {
            if flow.is_break() {
                break;
            }
            for (key, record) in self.records(&manifest, &groups, |_| true)?.values().flat_map(puts) {
                if visit(key, record)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }

    /// The position is the next key's hash, as in the embedded store.
    fn scan_page(
        &self,
        _: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if cursor.done {
            return Ok(());
        }
        let from = hash_at(cursor)?;
        let (mut records, end) = match cursor.memory.take().and_then(|memory| memory.downcast().ok()) {
            Some(rest) => *rest,
            None => self.records_from(&self.places().manifest, from)?,
        };
        let mut last = None;
        for visited in 0.. {
            let Some(next) =
                records.first_entry().filter(|it| visited < limit.max(1) || last == Some(it.key().0))
            else {
                break;
            };
            last = Some(next.key().0);
            puts(&next.remove()).try_for_each(|(key, record)| visit(key, record))?;
        }
        go_on_at(cursor, records.keys().next().map(|&(hash, _)| hash).or(end));
        if !records.is_empty() {
            cursor.memory = Some(Box::new((records, end)));
        }
        Ok(())
    }

    /// All maps have the batch log's fence.
    fn fence(&self) -> anyhow::Result<Fence> {
        let log = &mut self.checkpoints.attempt().log;
        if self.spec.role == Role::Log {
            log.refresh()?;
        }
        Ok(log.manifest.fence())
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        if self.spec.role == Role::Log {
            return Ok(self.checkpoints.begin(fence)?);
        }
        let current = self.fence()?;
        if current == fence { Ok(()) } else { Err(current.refusal(fence.epoch).into()) }
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        let attempt = self.checkpoints.attempt();
        Ok(attempt
            .map(name_of(&self.spec))
            .map(|map| Lane::new(0, map.sequence, map.note.to_vec()))
            .into_iter()
            .collect())
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        Ok(self.checkpoints.write(&self.spec, write)?)
    }

    fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        self.local.check(key, value)
    }
}
