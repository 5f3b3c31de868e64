//! A faulty object store, and the checks on each entry that its log takes.

use std::collections::{BTreeMap, VecDeque};
use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::time::Duration;

use super::disk::{Entry, Map, MapId};
use super::faults::injected;
use super::process::ProcessId;
use super::scenario::Table;
use super::tally::Case;
use super::world::{World, world};
use crate::Error;
use crate::checkpoint::{CheckpointStore, Checkpoints, Policy};
use crate::objects::Objects;
use crate::store::{Fence, MapSpec, MemoryStore, Scan, Store};

#[derive(Default)]
pub(super) struct Bucket {
    objects: BTreeMap<String, Vec<u8>>,
    /// The last entry of the log.
    end: u64,
    /// The highest entry that has been deleted.
    collected: u64,
    claims: u64,
    /// The last fence that each run has raised.
    pub fences: BTreeMap<ProcessId, u64>,
    /// Writes that are still on their way.
    pub late: VecDeque<(ProcessId, Write)>,
}

#[derive(Clone)]
pub(super) enum Write {
    Put(String, Vec<u8>),
    Create(String, Vec<u8>),
    Delete(String),
}

fn number_in(name: &str, folder: &str) -> Option<u64> {
    name.strip_prefix(folder)?.parse().ok()
}

/// One run's connection. Without a run it has no faults, and is the simulation's own.
pub(super) struct FakeObjects(pub Option<ProcessId>);

impl FakeObjects {
    /// Makes a call, with other moves before and after it.
    fn call<T>(&self, call: impl FnOnce(&World) -> Result<T, Error>) -> Result<T, Error> {
        let world = world();
        let Some(by) = self.0 else { return call(&world) };
        let process = world.process(by);
        world.interleave(&process);
        world.maybe_freeze(&process, 120);
        if process.dead.get() {
            return Err(injected());
        }
        let result = call(&world)?;
        world.interleave(&process);
        if process.dead.get() { Err(injected()) } else { Ok(result) }
    }

    fn read<T>(&self, read: impl FnOnce(&World) -> T) -> Result<T, Error> {
        self.call(|world| {
            if self.0.is_some() && world.strikes(200) {
                world.note(Case::ReadFailed);
                return Err(injected());
            }
            Ok(read(world))
        })
    }

    fn write(&self, write: Write) -> Result<bool, Error> {
        let by = self.0.expect("only runs write");
        self.call(|world| {
            let process = world.process(by);
            let slot = if let Write::Create(name, _) = &write { number_in(name, "log/") } else { None };
            if slot.is_some() {
                let has_rival = world.living().len() > 1;
                world.maybe_freeze(&process, if has_rival && process.recovering.get() { 4 } else { 20 });
            }
            if slot.is_some_and(|slot| slot < world.bucket.borrow().collected) {
                world.note(if process.writing.get() {
                    Case::WriterFrozenPastCollection
                } else {
                    Case::TakerFrozenPastCollection
                });
            }
            let was_end = world.bucket.borrow().end;
            let fault = world.strikes(if slot.is_some() { 8 } else { 20 }).then(|| world.below(6));
            let taken = match fault {
                _ if process.dead.get() => return Err(injected()),
                None => world.write_object(by, write),
                Some(0) => {
                    world.note(Case::PutRepeated);
                    world.write_object(by, write.clone());
                    world.interleave(&process);
                    return Ok(world.write_object(by, write));
                }
                // The reply is of the repetition, and the first request is still on its way.
                Some(1) => {
                    world.bucket.borrow_mut().late.push_back((by, write.clone()));
                    world.write_object(by, write)
                }
                Some(fault) => {
                    match fault {
                        2 => world.bucket.borrow_mut().late.push_back((by, write)),
                        3 => process.dead.set(world.one_in(2)),
                        _ => {
                            world.note(Case::ReplyLost);
                            world.write_object(by, write);
                            process.dead.set(process.dead.get() || fault == 4);
                        }
                    }
                    return Err(injected());
                }
            };
            if taken && process.writing.get() && slot.is_some_and(|slot| slot <= was_end) {
                world.broken("one writer", format!("run {by} took entry {slot:?}, which had been deleted"));
            }
            Ok(taken)
        })
    }
}

impl Objects for FakeObjects {
    fn location(&self) -> String {
        "the bucket".to_owned()
    }

    fn get(&self, name: &str, part: Option<Range<u64>>) -> Result<Option<Vec<u8>>, Error> {
        self.read(|world| {
            let bucket = world.bucket.borrow();
            let bytes = bucket.objects.get(name)?;
            let within = |offset: u64| bytes.len().min(offset as usize);
            Some(part.map_or(&bytes[..], |part| &bytes[within(part.start)..within(part.end)]).to_vec())
        })
    }

    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Error> {
        self.write(Write::Put(name.to_owned(), bytes)).map(drop)
    }

    fn create(&self, name: &str, bytes: Vec<u8>) -> Result<bool, Error> {
        self.write(Write::Create(name.to_owned(), bytes))
    }

    /// It takes time, and has only what was there at both its start and its end.
    fn list(&self, folder: &str) -> Result<Vec<String>, Error> {
        self.read(|world| {
            let mut names: Vec<String> = world
                .bucket
                .borrow()
                .objects
                .keys()
                .filter(|name| name.starts_with(folder))
                .cloned()
                .collect();
            let count = names.len();
            if let Some(by) = self.0 {
                world.interleave(&world.process(by));
                world.maybe_freeze(&world.process(by), 25);
            }
            names.retain(|name| world.bucket.borrow().objects.contains_key(name));
            if names.len() < count {
                world.note(Case::ListingOvertaken);
            }
            names.into_iter().rev().collect()
        })
    }

    fn delete(&self, names: &[String]) -> Result<(), Error> {
        let mut names = names.to_vec();
        while !names.is_empty() {
            self.write(Write::Delete(names.swap_remove(world().below(names.len()))))?;
        }
        Ok(())
    }
}

impl World {
    /// Now and then lets a late write arrive, so that some do after a collection. Returns whether there are any.
    pub(super) fn deliver_late_object(&self) -> bool {
        let is_waiting = !self.bucket.borrow().late.is_empty();
        let late = self.bucket.borrow_mut().late.pop_front_if(|_| self.one_in(8));
        if let Some((by, write)) = late {
            let landed = self.write_object(by, write);
            self.note(if landed { Case::LateWriteLanded } else { Case::LateWriteRefused });
        }
        is_waiting
    }

    /// Returns whether it took effect.
    fn write_object(&self, by: ProcessId, write: Write) -> bool {
        let mut bucket = self.bucket.borrow_mut();
        let (name, bytes) = match write {
            Write::Delete(name) => {
                self.trace(format_args!("run {by} deletes {name}"));
                bucket.collected = bucket.collected.max(number_in(&name, "log/").unwrap_or(0));
                if bucket.objects.remove(&name).is_some() && name.starts_with("data/") {
                    self.note(Case::DataCollected);
                }
                return true;
            }
            Write::Create(name, _) if bucket.objects.contains_key(&name) => return false,
            Write::Put(name, bytes) | Write::Create(name, bytes) => (name, bytes),
        };
        self.trace(format_args!("run {by} writes {name}"));
        bucket.objects.insert(name.clone(), bytes);
        if let Some(claim) = number_in(&name, "claims/").filter(|&claim| claim > bucket.claims) {
            bucket.claims = claim;
            if std::mem::replace(&mut self.disk.borrow_mut().owner, by) != by
                && self.process(by).epoch.get() > 0
            {
                self.broken("one writer", format!("run {by} took the log back from a newer run"));
            }
        }
        match number_in(&name, "log/") {
            Some(entry) if entry > bucket.end => {
                bucket.end = entry;
                drop(bucket);
                self.require("exactly once", self.check_entry(by).map_err(|error| error.to_string()));
            }
            Some(_) => self.note(Case::DeletedEntryMadeAgain),
            None => {}
        }
        true
    }

    /// Reads the objects as a process with an empty disk would, and shows the oracle what they hold.
    fn check_entry(&self, by: ProcessId) -> anyhow::Result<()> {
        let checkpoints = reader();
        let store = CheckpointStore(checkpoints.clone());
        let log = store.open(&MapSpec::log("simulation"))?;
        let Fence { epoch, .. } = log.fence()?;
        let mut bucket = self.bucket.borrow_mut();
        if bucket.fences.values().all(|&earlier| earlier < epoch) {
            bucket.fences.insert(by, epoch);
        }
        anyhow::ensure!(
            bucket.fences.get(&by) == Some(&epoch),
            "run {by} wrote behind the fence of epoch {epoch}"
        );
        drop(bucket);
        checkpoints.history(|_: &mut (), _, _| Ok(()))?;

        let Some(head) = log.lanes()?.pop() else { return Ok(()) };
        let tables = self.scenario.states.iter().filter(|state| state.store == 0).map(|state| state.table);
        for table in tables.filter(|&table| table != Table::Own) {
            let mut map = Map::default();
            store.open(&MapSpec::state(table.name(), crate::Guarantee::Opaque))?.scan(
                &Scan::all(),
                &mut |key, record| {
                    let entry =
                        Entry { txid: record.txid, due: record.due, value: record.value.to_vec(), epoch };
                    map.entries.insert(key.to_vec(), entry);
                    Ok(ControlFlow::Continue(()))
                },
            )?;
            *self.disk.borrow_mut().maps.get(MapId::State(table)) = map;
        }
        self.disk.borrow_mut().follow_log(self, by, &head.note);
        Ok(())
    }
}

fn reader() -> Arc<Checkpoints> {
    let policy = Policy { readers: 1, ..Policy::keeping(Duration::ZERO) };
    Arc::new(Checkpoints::new(Arc::new(FakeObjects(None)), policy, Arc::new(MemoryStore::new()), None))
}
