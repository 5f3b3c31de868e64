//! The start of every attempt, cold or after a failure. It may itself be killed at any step.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use leister_dsl::__private::{AnySink, Binding, StoredEntries};
use leister_dsl::state::StateRecover;

use super::log::{BatchLog, Entries};
use super::migration::{Migration, Origin, tidy_entries};
use super::normalize::normalize_keys;
use super::state_map::StateMap;
use super::{Committer, Head, Lanes, LogContents, Note, Ownership};
use crate::compile::Job;
use crate::panics::contain;
use crate::sink::{CommitId, Recover};
use crate::store::{MapSpec, Record, Scan};
use crate::{Error, ErrorKind};

/// What an attempt starts from.
pub(crate) struct Recovered {
    pub committer: Committer,
    pub contents: LogContents,
    /// For the workers, by state.
    pub bindings: Vec<Binding>,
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
    let (mut log, mut contents) = BatchLog::take_over(&*job.log_store, &job.plan.name, ownership)?;
    let mut migration = Migration::of(job, &log.head, &contents).map_err(|error| log.blame(error))?;

    // Nothing is written to any state until all of them are known to belong to this log.
    let mut states = Vec::new();
    for (state, origin) in job.stored.iter().zip(&migration.origins) {
        let open = |spec: &MapSpec, existing| {
            CheckedState::check(StateMap::open(&*state.store, spec, log.fence.epoch)?, &log.head, existing)
        };
        let source = match origin {
            Origin::RenamedFrom(old) => Some(open(&MapSpec::state(old, log.head.states[old].kind), true)?),
            _ => None,
        };
        states.push((open(&state.map, *origin == Origin::Existing)?, source));
    }
    if !log.is_stored() {
        log.write(Entries::default())?;
    }

    let mut maps = Vec::new();
    let mut emptiness = Vec::new();
    for (state, (mut checked, source)) in job.stored.iter().zip(states) {
        checked.restore(&log, job.settings.processes)?;
        let mut map = checked.map;
        if let Some(mut source) = source {
            source.restore(&log, 0)?;
            copy(&source.map, &mut map)?;
        } else if let Some(seed) = state.def.seed.as_ref().filter(|_| !checked.existing) {
            let codec = map.map.codec();
            let txid = log.head.committed.txid;
            let mut keys = 0;
            let seeded = contain(|| {
                map.fill(|put| {
                    seed(codec, &mut |key, value| {
                        put(key, Some(Record::new(txid, value))).map(|()| keys += 1)
                    })
                })
            });
            seeded.map_err(|error| error.at(format_args!("the seed of state \"{}\"", state.map.name)))?;
            migration.states.entry(state.map.name.clone()).and_modify(|entry| entry.keys = keys);
        }
        let mut entries = StoredEntries::new(job.plan.states[state.id].entry_type(), map.map.codec());
        if cfg!(feature = "decimal")
            && let Some(entry) = migration.states.get_mut(&state.map.name)
            && !std::mem::replace(&mut entry.normalized, true)
        {
            let half_applied = log.head.prepared.as_ref().map(|prepared| prepared.txid);
            entry.keys =
                normalize_keys(&mut map, &mut entries, half_applied).map_err(|error| map.blame(error))?;
        }
        let sample = map.sample()?;
        if let Some((key, value)) = &sample {
            entries.check(key, value).map_err(|error| map.blame(error))?;
        }
        emptiness.push(sample.is_none());
        maps.push(map);
    }

    adopt(job, &mut log, &mut contents, migration)?;
    ownership.seen = Some((log.head.id, log.head.committed.txid));
    recover_outputs(job, &log, &contents, sinks)?;

    let floor = Arc::new(AtomicU64::new(log.head.committed.txid));
    let lanes = Lanes::new(job.clone(), log.head.id, maps);
    let bindings = lanes.bind(&emptiness, log.fence.epoch, &floor);
    let committer = Committer::new(job.clone(), log, lanes, &contents);
    Ok(Recovered { committer, contents, bindings, floor })
}

/// A state that is known to belong to the log.
struct CheckedState {
    map: StateMap,
    /// The log lists it, so its lanes must be where the log says.
    existing: bool,
}

impl CheckedState {
    fn check(mut map: StateMap, head: &Head, existing: bool) -> Result<Self, Error> {
        let notes = map.read_notes()?;
        check_notes(&map, &notes, head, existing)?;
        Ok(Self { map, existing })
    }

    /// Fences the state, and brings it and `lanes` of its lanes to the committed batch.
    fn restore(&mut self, log: &BatchLog, lanes: usize) -> Result<(), Error> {
        let map = &mut self.map;
        let head = &log.head;
        map.raise_fence(log.fence)?;
        // An older run could write until the fence rose, so only this reading is final.
        let mut notes = map.read_notes()?;
        check_notes(map, &notes, head, self.existing)?;

        let committed = Note::encode(head.id, head.committed, 0, None);
        let in_use = if self.existing { head.lanes as usize } else { 0 };
        for (lane, note) in (0..).zip(notes.drain(..).take(in_use)) {
            if let Some(undo) = note.filter(|note| note.commit != head.committed).and_then(|note| note.undo) {
                map.undo(lane, &committed, undo)?;
            }
        }
        (in_use..lanes).try_for_each(|lane| map.write(lane as u32, Some(&committed), &[]))?;
        // What a new state holds is from a seed or a copy that was cut short, or from a dropped state.
        if self.existing { Ok(()) } else { map.clear() }
    }
}

fn check_notes(map: &StateMap, notes: &[Option<Note>], head: &Head, existing: bool) -> Result<(), Error> {
    let committed = head.committed.txid;
    let refuse = |problem: String| {
        let remedy =
            "restore the log and the states from the same moment, or start afresh with all of them empty";
        Err(map.blame(Error::new(ErrorKind::Mismatch, format!("{problem}; {remedy}"))))
    };
    if let Some(note) = notes.iter().flatten().find(|note| note.log_id != head.id) {
        let txid = note.commit.txid;
        return refuse(format!(
            "it is at txid {txid} of another batch log, and this one is at txid {committed}"
        ));
    }
    if !existing && notes.is_empty() && map.sample()?.is_some() {
        return refuse("it holds keys that no batch log has written".to_owned());
    }
    for lane in 0..if existing { head.lanes as usize } else { notes.len() } {
        let Some(note @ Note { commit, .. }) = notes.get(lane).and_then(Option::as_ref) else {
            return refuse(format!(
                "it has been lost or reset (txid 0), and the batch log is at txid {committed}"
            ));
        };
        if existing && *commit == head.committed && !map.is_whole(lane, note) {
            return refuse(format!(
                "it has only a part of txid {committed}, which the batch log has committed"
            ));
        }
        let prepared = head.prepared.as_ref().is_some_and(|prepared| prepared.txid == commit.txid);
        if !(*commit == head.committed || prepared || !existing && commit.txid <= committed) {
            return refuse(format!(
                "it is at txid {} (epoch {}), and the batch log is at txid {committed} (epoch {})",
                commit.txid, commit.epoch, head.committed.epoch
            ));
        }
    }
    Ok(())
}

fn copy(from: &StateMap, to: &mut StateMap) -> Result<(), Error> {
    to.fill(|put| {
        from.map.scan(&Scan::all(), &mut |key, record| put(key, Some(record)).map(ControlFlow::Continue))
    })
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
    let before = std::mem::replace(&mut head.states, migration.states);
    head.spouts
        .extend(job.plan.spouts.iter().map(|spout| spout.name.clone()).zip(job.spouts.iter().copied()));
    head.sinks = job.plan.sinks.iter().map(|sink| sink.name.clone()).collect();
    head.lanes = job.settings.processes as u32;
    head.workers = job.settings.total_workers();
    head.released = None;
    log.write(entries)?;

    for name in migration.dropped.iter().filter(|name| !before[*name].custom) {
        let successor =
            migration.origins.iter().position(|origin| *origin == Origin::RenamedFrom(name.clone()));
        let own_store = Some(&job.log_store).filter(|_| before[name].elsewhere.is_none());
        if let Some(store) = successor.map(|successor| &job.stored[successor].store).or(own_store) {
            let deleted = store.delete(&MapSpec::state(name, before[name].kind));
            deleted.map_err(|error| Error::from(error).at(format_args!("deleting state \"{name}\"")))?;
        }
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
        contain(|| sink.recover(&context)).map_err(|error| error.at(&plan.nodes[def.node]))?;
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
