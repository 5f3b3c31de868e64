//! The processes of a run that has checkpoints: their disks, which later runs find again, and their background work.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;

use super::faults::injected;
use super::objects::FakeObjects;
use super::oracle::Values;
use super::process::{Process, ProcessId};
use super::store::refuse_poison;
use super::tally::Case;
use super::world::{World, world};
use crate::Guarantee;
use crate::checkpoint::{Checkpoints, Policy, Task};
use crate::compile::Stores;
use crate::store::{
    BackingMap, Capabilities, Codec, Fence, Lane, MapSpec, MemoryStore, Record, Scan, Store, Write,
};

#[derive(Default)]
pub(super) struct Machines {
    /// Each with the run that had it last.
    disks: Vec<(ProcessId, MemoryStore)>,
    pub tasks: Vec<(ProcessId, Task)>,
}

impl World {
    /// The stores of one process of a run, on some disk that is not in use.
    pub(super) fn stores_in_checkpoints(&self, run: ProcessId) -> Stores {
        let machines = &mut *self.machines.borrow_mut();
        let is_free = |user: ProcessId| user != run && self.process(user).dead.get();
        let free: Vec<usize> =
            (0..machines.disks.len()).filter(|&disk| is_free(machines.disks[disk].0)).collect();
        let disk = match free.get(self.below(free.len().max(1))) {
            Some(&disk) if self.one_in(5) => {
                self.note(Case::DiskLost);
                machines.disks.swap_remove(disk);
                MemoryStore::new()
            }
            Some(&disk) => {
                self.note(Case::CacheFoundAgain);
                machines.disks.swap_remove(disk).1
            }
            None => MemoryStore::new(),
        };
        machines.disks.push((run, disk.clone()));
        let policy = Policy {
            retention: Duration::ZERO,
            entries_per_root: [1, 1, 2, 5][self.below(4)],
            object_weight: [0, 1000][self.below(2)],
            least_tail: [1, 100, 2500][self.below(3)],
            part: [8, 1 << 20][self.below(2)],
            rest: 0,
            readers: 1,
            scheduler: Some(Arc::new(move |task| world().machines.borrow_mut().tasks.push((run, task)))),
        };
        let cache = Arc::new(Cache { run, inner: disk });
        Stores::in_checkpoints(Arc::new(Checkpoints::new(
            Arc::new(FakeObjects(Some(run))),
            policy,
            cache,
            None,
        )))
    }

    /// After a recovery, the caches together must have each key once, as of the commit that it found.
    pub(super) fn check_caches(&self, run: &Process) -> anyhow::Result<()> {
        let executor = &run.executor;
        for table in self.scenario.states.iter().filter(|state| state.store == 0).map(|state| state.table) {
            let mut values = Values::default();
            for job in executor.followers.iter().chain([&executor.run.job]) {
                let Some(checkpoints) = &job.checkpoints else { return Ok(()) };
                let cached = checkpoints.cached(&MapSpec::state(table.name(), Guarantee::Opaque))?;
                cached.scan(&Scan::all(), &mut |key, record| {
                    let key: usize = cached.codec().decode(key)?;
                    let earlier = values[key].replace(cached.codec().decode(record.value)?);
                    anyhow::ensure!(earlier.is_none(), "two caches have {table:?}[{key}]");
                    Ok(ControlFlow::Continue(()))
                })?;
            }
            let txid = executor.run.committed.get();
            for entry in (0..).zip(values) {
                self.disk
                    .borrow()
                    .oracle
                    .check(&self.scenario, txid, table, entry)
                    .map_err(anyhow::Error::msg)?;
            }
        }
        Ok(())
    }

    /// Does one piece of background work. Returns whether there was any.
    pub(super) fn work_in_background(&self) -> bool {
        let count = self.machines.borrow().tasks.len();
        if count > 0 {
            let (run, task) = self.machines.borrow_mut().tasks.swap_remove(self.below(count));
            self.trace(format_args!("run {run} works in the background"));
            task();
        }
        count > 0
    }

    /// Now and then, holds the caller up while the others write and collect many entries.
    pub(super) fn maybe_freeze(&self, caller: &Process, odds: u32) {
        if self.can_interleave(caller) && self.strikes(odds) {
            self.trace(format_args!("run {} freezes", caller.id));
            self.nested(|| {
                // The writer that the caller set out to follow may add entries before a third run comes.
                let rival_at = self.below(3);
                for round in 0..self.below(14) {
                    if round == rival_at {
                        self.launch();
                    }
                    self.add_input();
                    self.living().iter().for_each(|process| process.executor.tick());
                    let _ = (0..30).all(|_| self.step());
                    while self.work_in_background() {}
                }
            });
        }
    }
}

/// A disk, or one of its maps, as one run sees it. A run that has died can do nothing more to it.
struct Cache<T> {
    run: ProcessId,
    inner: T,
}

impl<T> Cache<T> {
    fn reach(&self) -> anyhow::Result<&T> {
        if world().process(self.run).dead.get() { Err(injected().into()) } else { Ok(&self.inner) }
    }

    fn change(&self, change: impl FnOnce(&T) -> anyhow::Result<()>) -> anyhow::Result<()> {
        let (world, inner) = (world(), self.reach()?);
        if !world.strikes(40) {
            return change(inner);
        }
        world.note(Case::CacheWriteFailed);
        if world.one_in(2) {
            change(inner)?;
        }
        world.process(self.run).dead.set(world.one_in(2));
        Err(injected().into())
    }
}

impl Store for Cache<MemoryStore> {
    fn location(&self) -> String {
        "a disk".to_owned()
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        Ok(Arc::new(Cache { run: self.run, inner: self.reach()?.open(map)? }))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.change(|store| store.delete(map))
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        self.change(|store| store.transact(writes))
    }
}

impl BackingMap for Cache<Arc<dyn BackingMap>> {
    fn codec(&self) -> Codec {
        self.inner.codec()
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.reach()?.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        // A key at a time, so that commits get in while a snapshot puts its parts.
        let mut cursor = crate::store::Cursor::default();
        let mut flow = ControlFlow::Continue(());
        while !cursor.done && flow.is_continue() {
            let mut page = crate::store::Changes::new();
            self.reach()?.scan_page(scan, &mut cursor, 1, &mut |key, record| {
                page.push(key, Some(record));
                Ok(())
            })?;
            for (key, record) in page.iter().filter_map(|(key, record)| Some((key, record?))) {
                flow = if flow.is_continue() { visit(key, record)? } else { flow };
            }
        }
        Ok(())
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        self.reach()?.fence()
    }

    fn raise_fence(&self, _: Fence) -> anyhow::Result<()> {
        anyhow::bail!("a cache has no fence")
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        self.reach()?.lanes()
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        self.change(|map| map.write(write))
    }

    fn check(&self, _: &[u8], value: &[u8]) -> anyhow::Result<()> {
        refuse_poison(value)
    }
}
