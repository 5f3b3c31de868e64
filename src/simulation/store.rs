//! One run's connection to a fake store.

use std::ops::ControlFlow;
use std::sync::Arc;

use super::disk::{Entry, MapId, OwnedWrite};
use super::faults::Site;
use super::process::ProcessId;
use super::scenario::Table;
use super::tally::Case;
use super::timed::POISON;
use super::world::world;
use crate::store::{BackingMap, Capabilities, Codec, Fence, Lane, MapSpec, Record, Role, Scan, Store, Write};

pub(super) struct FakeStore {
    pub process: ProcessId,
    pub number: usize,
}

struct FakeMap {
    process: ProcessId,
    id: MapId,
    codec: Codec,
}

fn id_of(spec: &MapSpec) -> MapId {
    match spec.role {
        Role::Log => MapId::Log,
        _ if let Some(rest) = spec.name.strip_prefix("verb") => {
            MapId::Timed(rest[..1].parse().unwrap(), xxhash_rust::xxh3::xxh3_64(rest.as_bytes()))
        }
        _ => MapId::State(Table::ALL.into_iter().find(|table| table.name() == spec.name).unwrap()),
    }
}

pub(super) fn refuse_poison(value: &[u8]) -> anyhow::Result<()> {
    let poisoned = value.windows(POISON.len()).any(|part| part == POISON.as_bytes());
    anyhow::ensure!(!poisoned, "the value is poisoned");
    Ok(())
}

fn write_all(by: ProcessId, site: Site, writes: Vec<OwnedWrite>) -> anyhow::Result<()> {
    world().durably(by, site, move |disk, world| disk.write(world, by, &writes))
}

impl Store for FakeStore {
    fn location(&self) -> String {
        // A state is placed with the log by its location.
        let log = if world().scenario.checkpoints { "the checkpoints in the bucket" } else { "store 0" };
        [log, "store 1", "store 2"][self.number].to_owned()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.durable = true;
        capabilities.fencing = true;
        capabilities.transactions = true;
        capabilities.shared = world().scenario.shared;
        capabilities
    }

    fn open(&self, spec: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        Ok(Arc::new(FakeMap { process: self.process, id: id_of(spec), codec: world().scenario.codec }))
    }

    fn delete(&self, spec: &MapSpec) -> anyhow::Result<()> {
        anyhow::bail!("`{}` was deleted, though no scenario drops a state", spec.name)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        let writes = writes.iter().map(|(spec, write)| OwnedWrite::new(id_of(spec), write));
        write_all(self.process, Site::Transaction, writes.collect())
    }
}

impl BackingMap for FakeMap {
    fn codec(&self) -> Codec {
        self.codec
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let world = world();
        let entries: Vec<(usize, Entry)> = world.read(self.process, |disk| {
            let entries = &disk.maps.get(self.id).entries;
            keys.iter()
                .enumerate()
                .filter_map(|(index, key)| Some((index, entries.get(*key)?.clone())))
                .collect()
        })?;
        if entries.iter().any(|(_, entry)| entry.epoch == world.process(self.process).epoch.get()) {
            world.note(Case::Reload);
        }
        entries.iter().rev().try_for_each(|(index, entry)| {
            found(*index, Record::new(entry.txid, &entry.value).with_due(entry.due))
        })
    }

    fn scan(
        &self,
        _: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        for (key, entry) in world().read(self.process, |disk| disk.maps.get(self.id).entries.clone())? {
            if visit(&key, Record::new(entry.txid, &entry.value).with_due(entry.due))?.is_break() {
                break;
            }
        }
        Ok(())
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        world().read(self.process, |disk| disk.maps.get(self.id).fence)
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        let world = world();
        let by = self.process;
        let id = self.id;
        let site = if id == MapId::Log { Site::LogFence } else { Site::StateFence };
        world.durably(by, site, move |disk, world| disk.raise_fence(world, by, id, fence))?;
        world.process(by).epoch.set(fence.epoch);
        Ok(())
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        world().read(self.process, |disk| disk.maps.get(self.id).lanes.values().cloned().collect())
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        let world = world();
        let site = match (self.id, world.process(self.process).recovering.get()) {
            (MapId::Log, true) => Site::LogInRecovery,
            (MapId::Log, false) => Site::Log,
            (_, true) if write.note.is_none() => Site::Undo,
            (_, true) => Site::StateInRecovery,
            (_, false) => Site::State,
        };
        if site == Site::State && write.note.is_none() {
            world.note(Case::SplitWrite);
        }
        write_all(self.process, site, vec![OwnedWrite::new(self.id, write)])
    }

    fn check(&self, _: &[u8], value: &[u8]) -> anyhow::Result<()> {
        refuse_poison(value)
    }

    fn preferred_write_size(&self) -> usize {
        world().scenario.write_size
    }
}
