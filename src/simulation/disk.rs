//! Everything that outlives a run, and the checks on each change to it.

use std::collections::BTreeMap;
use std::ops::Range;

use serde::Deserialize;

use super::oracle::{Oracle, Values};
use super::own_state::OwnData;
use super::process::ProcessId;
use super::scenario::{Offsets, Table};
use super::sinks::Output;
use super::tally::Case;
use super::timed::{self, Read};
use super::world::World;
use crate::sink::CommitId;
use crate::store::{Changes, Fence, Lane, Record, Write};
use crate::{Error, Txid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MapId {
    Log,
    State(Table),
    /// A map of the verb with this index, by a hash of its name.
    Timed(u8, u64),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Map {
    pub fence: Fence,
    pub lanes: BTreeMap<u32, Lane>,
    pub entries: BTreeMap<Vec<u8>, Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    pub txid: Txid,
    pub due: Option<i64>,
    pub value: Vec<u8>,
    /// The attempt that wrote it.
    pub epoch: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Maps {
    pub log: Map,
    pub states: [Map; Table::ALL.len()],
    pub timed: BTreeMap<(u8, u64), Map>,
}

impl Maps {
    pub(super) fn get(&mut self, id: MapId) -> &mut Map {
        match id {
            MapId::Log => &mut self.log,
            MapId::State(table) => &mut self.states[table as usize],
            MapId::Timed(verb, name) => self.timed.entry((verb, name)).or_default(),
        }
    }
}

/// A [`Write`] that can be kept for later.
pub(super) struct OwnedWrite {
    map: MapId,
    epoch: u64,
    lane: u32,
    sequence: u64,
    note: Option<Vec<u8>>,
    changes: Vec<Changes>,
}

impl OwnedWrite {
    pub(super) fn new(map: MapId, write: &Write<'_>) -> Self {
        let Write { epoch, lane, sequence, note, changes, .. } = *write;
        Self { map, epoch, lane, sequence, note: note.map(<[u8]>::to_vec), changes: changes.to_vec() }
    }

    fn borrow(&self) -> Write<'_> {
        Write::new(self.epoch, self.lane, self.sequence, &self.changes)
    }
}

pub(super) struct Disk {
    pub maps: Maps,
    pub own: OwnData,
    pub outputs: [Output; 2],
    pub timed: timed::Output,
    pub oracle: Oracle,
    /// What each run last cut for each batch.
    pub cuts: BTreeMap<(ProcessId, Txid), Read>,
    /// What the log says has been prepared.
    pub prepared: Option<Range<Offsets>>,
    /// Who raised the log's fence last.
    pub owner: ProcessId,
    /// The highest epoch whose recovery has finished.
    pub recovered: u64,
}

impl Disk {
    pub(super) fn new() -> Self {
        Self {
            maps: Maps::default(),
            own: OwnData::default(),
            outputs: Default::default(),
            timed: timed::Output::default(),
            oracle: Oracle::new(),
            cuts: BTreeMap::new(),
            prepared: None,
            owner: 0,
            recovered: 0,
        }
    }

    pub(super) fn raise_fence(
        &mut self,
        world: &World,
        by: ProcessId,
        id: MapId,
        fence: Fence,
    ) -> Result<(), Error> {
        let current = &mut self.maps.get(id).fence;
        if current.epoch >= fence.epoch {
            return Err(current.refusal(fence.epoch));
        }
        *current = fence;
        if id == MapId::Log
            && std::mem::replace(&mut self.owner, by) != by
            && world.process(by).epoch.get() > 0
        {
            world.broken("one writer", format!("run {by} took the log back from a newer run"));
        }
        Ok(())
    }

    /// Applies all of the writes or none.
    pub(super) fn write(&mut self, world: &World, by: ProcessId, writes: &[OwnedWrite]) -> Result<(), Error> {
        for write in writes {
            let map = self.maps.get(write.map);
            write.borrow().check(map.fence, map.lanes.get(&write.lane).map_or(0, |lane| lane.sequence))?;
        }
        let mut head = None;
        for write in writes {
            if write.epoch < self.recovered {
                let what = format!(
                    "epoch {} wrote to {:?} after {} recovered",
                    write.epoch, write.map, self.recovered
                );
                world.broken("one writer", what);
            }
            self.apply(world, write);
            head = head.or(write.note.as_ref().filter(|_| write.map == MapId::Log));
        }
        if let Some(head) = head {
            self.follow_log(world, by, head);
        }
        let changes =
            writes.iter().filter(|write| write.map != MapId::Log).flat_map(|write| write.borrow().iter());
        if let Some(txid) = changes.filter_map(|(_, record)| Some(record?.txid)).max() {
            self.check_turn(world, txid);
        }
        Ok(())
    }

    /// A state may hold the batch after the committed one only if the log has prepared it, and no later one.
    pub(super) fn check_turn(&self, world: &World, txid: Txid) {
        let committed = self.oracle.committed();
        if txid > committed + u64::from(self.prepared.is_some()) {
            let what =
                format!("a state got batch {txid} with {committed} committed, {:?} prepared", self.prepared);
            world.broken("commit order", what);
        }
    }

    fn apply(&mut self, world: &World, write: &OwnedWrite) {
        let map = self.maps.get(write.map);
        for (key, record) in write.borrow().iter() {
            let old = match record {
                Some(record) => {
                    let Record { txid, due, value, .. } = record;
                    let entry = Entry { txid, due, value: value.to_vec(), epoch: write.epoch };
                    map.entries.insert(key.to_vec(), entry)
                }
                None => map.entries.remove(key),
            };
            match (write.map, old, record) {
                (MapId::State(_), Some(_), None) => world.note(Case::Removal),
                (MapId::State(_), Some(old), Some(new))
                    if old.txid == new.txid && old.txid > self.oracle.committed() =>
                {
                    world.note(Case::ReplayOverWrittenKeys);
                }
                _ => {}
            }
        }
        let lane = map.lanes.entry(write.lane).or_insert_with(|| Lane::new(write.lane, 0, Vec::new()));
        lane.sequence += 1;
        write.note.iter().for_each(|note| lane.note.clone_from(note));
    }

    pub(super) fn follow_log(&mut self, world: &World, by: ProcessId, head: &[u8]) {
        #[derive(Deserialize)]
        struct Head {
            committed: CommitId,
            prepared: Option<serde::de::IgnoredAny>,
        }

        let Head { committed: CommitId { txid, .. }, prepared } = serde_json::from_slice(head).unwrap();
        let before = self.oracle.committed();
        if txid < before || txid > before + 1 && !world.scenario.fast_path {
            world.broken("commit order", format!("the log went from batch {before} to {txid}"));
        }
        for txid in before + 1..=txid {
            let read =
                self.cuts.get(&(by, txid)).cloned().ok_or_else(|| format!("batch {txid} was never cut"));
            world.require("exactly once", read.and_then(|read| self.oracle.commit(&world.scenario, read)));
        }
        self.prepared = prepared.and_then(|_| {
            self.cuts.get(&(by, txid + 1)).map(|read| read.offsets.clone()).or(self.prepared.take())
        });
        if txid > before {
            world.note(if txid > before + 1 { Case::GroupCommit } else { Case::Commit });
            self.check_states(world, txid);
        }
    }

    fn check_states(&self, world: &World, txid: Txid) {
        let scenario = &world.scenario;
        for table in scenario.states.iter().map(|state| state.table) {
            let mut values = if table == Table::Own { self.own.values() } else { Values::default() };
            for (key, entry) in &self.maps.states[table as usize].entries {
                let key: usize = scenario.codec.decode(key).unwrap();
                values[key] = Some(scenario.codec.decode(&entry.value).unwrap());
            }
            for entry in (0..).zip(values) {
                if world.require("exactly once", self.oracle.check(scenario, txid, table, entry))
                    == Some(true)
                {
                    world.note(Case::OverCount);
                }
            }
        }
    }
}
