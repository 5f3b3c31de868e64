//! The start of every attempt, cold or after a failure. It may itself be killed at any step.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use leister_dsl::__private::{AnySink, Binding, StoredEntries};
use leister_dsl::state::StateRecover;

use super::fill;
use super::head::FORMAT;
use super::import::import;
use super::log::{BatchLog, Entries};
use super::migration::{Migration, Origin};
use super::normalize::normalize_keys;
use super::notes::check_notes;
use super::restore::advise;
use super::state_map::StateMap;
use super::tidy::tidy_entries;
use super::{Committer, Head, Lanes, LogContents, Note, Ownership};
use crate::compile::{Job, index_of, map_of};
use crate::panics::contain;
use crate::sink::{CommitId, Recover};
use crate::store::{MapSpec, Role};
use crate::{Error, ErrorKind};

/// What an attempt starts from.
pub(crate) struct Recovered {
    pub committer: Committer,
    pub contents: LogContents,
    /// For the workers, by state.
    pub bindings: Vec<Binding>,
    /// For each of the job's maps, about how many keys it has, unless it is empty.
    pub sizes: Vec<Option<u64>>,
    /// The floor that the bindings share.
    pub floor: Arc<AtomicU64>,
}

pub(crate) fn recover(
    job: &Arc<Job>,
    ownership: &mut Ownership,
    sinks: &mut [Box<dyn AnySink>],
) -> Result<Recovered, Error> {
    take_over(job, ownership, sinks).or_else(|error| {
        // If a newer run commits between two of this one's reads, sound stores look as if they did not fit.
        if matches!(error.kind(), ErrorKind::Mismatch | ErrorKind::Corrupt) && ownership.epoch > 0 {
            let fence = job.log_store.open(&MapSpec::log(&job.plan.name))?.fence()?;
            if fence.epoch > ownership.epoch && fence.run != ownership.run {
                return Err(fence.refusal(ownership.epoch));
            }
        }
        Err(error)
    })
}

fn take_over(
    job: &Arc<Job>,
    ownership: &mut Ownership,
    sinks: &mut [Box<dyn AnySink>],
) -> Result<Recovered, Error> {
    if let Some(checkpoints) = &job.checkpoints {
        checkpoints.lead(job.layout(), ownership.epoch == 0);
        import(job, checkpoints, ownership)?;
    }
    let (mut log, mut contents) = BatchLog::take_over(&*job.log_store, &job.plan.name, ownership)?;
    let mut migration = Migration::of(job, &log.head, &contents).map_err(|error| log.blame(error))?;

    // Nothing is written to any state until all of them are known to belong to this log.
    let mut states = Vec::new();
    for state in &job.stored {
        let lanes = if state.checkpointed { 1 } else { log.head.lanes };
        let open = |spec: &MapSpec, existing: bool| {
            let map = StateMap::open(&*state.store, spec, log.fence.epoch)?;
            CheckedState::check(map, &log.head, existing.then_some(lanes))
        };
        let origin = &migration.origins[&state.name];
        let source = match origin {
            Origin::From(old) if !state.is_index => {
                let entry = &log.head.states[old];
                Some((open(&map_of(old, entry.kind, entry.rows), true)?, entry.rows))
            }
            _ => None,
        };
        let existing = *origin == Origin::Existing
            && (!state.is_index
                || log.head.states[&state.name].indexed_for == Some(job.settings.total_workers()));
        states.push((open(&state.map, existing)?, source));
    }
    // An index that is cut short must not pass for whole if the next run has the old number of workers.
    let mut must_write = !log.is_stored();
    for (state, _) in
        job.stored.iter().zip(&states).filter(|(state, (map, _))| state.is_index && map.lanes.is_none())
    {
        let workers = log.head.states.get_mut(&state.name).and_then(|entry| entry.indexed_for.as_mut());
        must_write |= workers.map(std::mem::take).is_some();
    }
    if must_write {
        log.write(Entries::default())?;
    }

    let committed = log.head.committed.txid;
    let mut maps = Vec::<StateMap>::new();
    let mut sizes = Vec::new();
    for (state, (mut checked, source)) in job.stored.iter().zip(states) {
        checked.restore(&log, if state.checkpointed { 1 } else { job.settings.processes })?;
        let mut map = checked.map;
        let entry = migration.states.get_mut(&state.name).expect("every state has been admitted");
        let mut entries = StoredEntries::new(job.plan.states[state.id].entry_type(), map.map.codec());
        if state.is_index {
            entry.indexed_for = Some(job.settings.total_workers());
            if let Some(own) = maps.last().filter(|_| checked.lanes.is_none()) {
                fill::index(job, state, entries, own, &mut map, committed)?;
            }
            sizes.push(map.sample()?.map(|_| 0));
            maps.push(map);
            continue;
        }
        if let Some((mut source, has_rows)) = source {
            source.restore(&log, 0)?;
            let upgrade = state.def.upgrade.as_deref().filter(|_| !has_rows);
            fill::copy(&source.map, &mut map, upgrade, (committed, entry.keys))?;
        } else if let Some(seed) = state.def.seed.as_ref().filter(|_| checked.lanes.is_none()) {
            entry.keys = fill::seed(seed, &mut map, committed)?;
        }
        if cfg!(feature = "decimal") && !entry.rows && !std::mem::replace(&mut entry.normalized, true) {
            let half_applied = log.head.prepared.as_ref().map(|prepared| prepared.txid);
            entry.keys =
                normalize_keys(&mut map, &mut entries, half_applied).map_err(|error| map.blame(error))?;
        }
        let sample = map.sample()?;
        if let Some((key, value)) = &sample {
            entries.check(key, value).map_err(|error| map.blame(error))?;
        }
        sizes.push(sample.map(|_| entry.keys));
        maps.push(map);
    }
    adopt(job, &mut log, &mut contents, migration)?;
    ownership.seen = Some((log.head.id, log.head.committed.txid));
    recover_outputs(job, &log, &contents, sinks)?;

    let floor = Arc::new(AtomicU64::new(log.head.committed.txid));
    let lanes = Lanes::new(job.clone(), log.head.id, maps);
    let bindings = lanes.bind(&sizes, log.fence.epoch, &floor)?;
    let committer = Committer::new(job.clone(), log, lanes, &contents);
    Ok(Recovered { committer, contents, bindings, sizes, floor })
}

/// A state that is known to belong to the log.
struct CheckedState {
    map: StateMap,
    /// If the log lists it, so many of its lanes must be where the log says.
    lanes: Option<u32>,
}

impl CheckedState {
    fn check(mut map: StateMap, head: &Head, lanes: Option<u32>) -> Result<Self, Error> {
        let notes = map.read_notes()?;
        check_notes(&map, &notes, head, lanes)?;
        Ok(Self { map, lanes })
    }

    /// Fences the state, and brings it and `lanes` of its lanes to the committed batch.
    fn restore(&mut self, log: &BatchLog, lanes: usize) -> Result<(), Error> {
        let map = &mut self.map;
        let head = &log.head;
        map.raise_fence(log.fence)?;
        // An older run could write until the fence rose, so only this reading is final.
        let mut notes = map.read_notes()?;
        check_notes(map, &notes, head, self.lanes)?;

        let committed = Note::encode(head.id, head.committed, 0, None);
        let in_use = self.lanes.unwrap_or(0) as usize;
        for (lane, note) in (0..).zip(notes.drain(..).take(in_use)) {
            if let Some(undo) = note.filter(|note| note.commit != head.committed).and_then(|note| note.undo) {
                map.undo(lane, &committed, undo)?;
            }
        }
        (in_use..lanes).try_for_each(|lane| map.write(lane as u32, Some(&committed), &[]))?;
        // What a new state holds is from a seed or a copy that was cut short, or from a dropped state.
        if self.lanes.is_some() { Ok(()) } else { map.clear() }
    }
}

/// Makes the log describe this job, and only then deletes the states that it no longer lists.
fn adopt(
    job: &Job,
    log: &mut BatchLog,
    contents: &mut LogContents,
    migration: Migration,
) -> Result<(), Error> {
    let head = &mut log.head;
    let entries = tidy_entries(job, &migration, head, contents);
    let mut elsewhere = Vec::new();
    for (name, entry) in head.states.iter().filter(|(_, entry)| !entry.custom) {
        let successor = migration.successor(name).unwrap_or(name);
        let store = job.stored.iter().find(|state| state.name == successor).map(|state| &state.store);
        for map in [map_of(name, entry.kind, entry.rows)]
            .into_iter()
            .chain(entry.indexed_for.map(|_| index_of(name)))
        {
            match (map.role, &entry.elsewhere) {
                (Role::State(kind), None) => head.garbage.push((map.name, kind)),
                _ => elsewhere.extend(store.map(|store| (store, map))),
            }
        }
    }
    let is_in_use = |name: &str| job.stored.iter().any(|state| state.map.name == name);
    head.garbage.retain(|(name, _)| !is_in_use(name));
    head.format = FORMAT;
    head.states = migration.states;
    head.spouts
        .extend(job.plan.spouts.iter().map(|spout| spout.name.clone()).zip(job.spouts.iter().copied()));
    head.sinks = job.plan.sinks.iter().map(|sink| sink.name.clone()).collect();
    head.lanes = job.settings.processes as u32;
    head.workers = job.settings.total_workers();
    head.released = None;
    head.description.clone_from(&job.plan.declarations.description);
    log.write(entries)?;

    let garbage = std::mem::take(&mut log.head.garbage);
    let own = garbage.into_iter().map(|(name, kind)| (&job.log_store, MapSpec::state(name, kind)));
    for (store, map) in own.chain(elsewhere).filter(|(_, map)| !is_in_use(&map.name)) {
        store
            .delete(&map)
            .map_err(|error| Error::from(error).at(format_args!("deleting state \"{}\"", map.name)))?;
    }
    Ok(())
}

fn recover_outputs(
    job: &Job,
    log: &BatchLog,
    contents: &LogContents,
    sinks: &mut [Box<dyn AnySink>],
) -> Result<(), Error> {
    let plan = &job.plan;
    let head = &log.head;
    let epoch = log.fence.epoch;
    recover_custom(job, CommitId::new(head.committed.txid, epoch), head.id)?;
    for (sink, def) in sinks.iter_mut().zip(&plan.sinks) {
        let mut context = Recover::new(&plan.name, &def.name, head.id, epoch, head.committed);
        context.outbox = contents.outboxes.get(&def.name).map_or(&[], Vec::as_slice);
        context.restored = head.is_restored();
        contain(|| sink.recover(&context)).map_err(|error| advise(error, head).at(&plan.nodes[def.node]))?;
    }
    Ok(())
}

/// Has this process's partitions of the user's own states recover. `from` holds the committed txid and the new epoch.
pub(crate) fn recover_custom(job: &Job, from: CommitId, log_id: u64) -> Result<(), Error> {
    job.custom.iter().try_for_each(|state| {
        contain(|| state.partitions.recover(&StateRecover::new(log_id, from.epoch, from.txid)))
            .map_err(|error| error.at(&job.plan.nodes[job.plan.states[state.id].node]))
    })
}
