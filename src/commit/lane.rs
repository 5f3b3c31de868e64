//! One process's writes to the stored states.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use leister_dsl::__private::Binding;
use leister_dsl::__private::StateReport;

use super::state_map::StateMap;
use crate::checkpoint::{Manifest, Position, Uploaded};
use crate::compile::{Job, Replay, Stored};
use crate::panics::contain;
use crate::sink::CommitId;
use crate::store::{Changes, MapSpec};
use crate::{Error, ErrorKind, Txid};

/// This process's lane of every stored state.
pub(crate) struct Lanes {
    job: Arc<Job>,
    log_id: u64,
    /// In the order of the job's stored states.
    pub(super) maps: Vec<StateMap>,
    /// What the cache is to get once process 0 has committed it.
    uploaded: Vec<StateWrite>,
}

/// What a process other than process 0 does for commits, one task after another.
pub(crate) enum LaneTask {
    /// With the reports of every batch up to that one.
    Apply(CommitId, Vec<StateReport>),
    /// The checkpoints have the last changes, at this position.
    Committed(Position),
    /// It rises in turn, since a shard may evict whatever is below it, and would then read that from the cache.
    Floor(Txid),
}

/// The lanes of the cluster's other processes, as process 0 reaches them.
pub(crate) trait OtherLanes: Send {
    /// Has each of them apply its changes.
    fn begin(&self, id: CommitId);

    /// Returns once all of them have, with what they have put in the checkpoints.
    fn wait(&self) -> Result<Vec<Uploaded>, Error>;

    /// Tells them that the checkpoints have committed that.
    fn committed(&self, position: Position);
}

/// What one commit writes to one state.
#[derive(Default)]
pub(super) struct StateWrite {
    pub changes: Vec<Changes>,
    undo: Vec<Changes>,
}

impl Lanes {
    pub(super) fn new(job: Arc<Job>, log_id: u64, maps: Vec<StateMap>) -> Self {
        Self { job, log_id, maps, uploaded: Vec::new() }
    }

    /// Opens the states that process 0 has recovered. With checkpoints, it fetches the key groups that are not here.
    pub(crate) fn join(
        job: &Arc<Job>,
        log_id: u64,
        epoch: u64,
        manifest: Option<&Manifest>,
    ) -> Result<Self, Error> {
        let not_shared = || {
            let message = "it is not the one that process 0 uses; give every process the same stores";
            Error::new(ErrorKind::Mismatch, message)
        };
        match (&job.checkpoints, manifest) {
            (Some(checkpoints), Some(manifest)) => checkpoints.follow(job.layout(), manifest)?,
            (None, None) => {}
            _ => return Err(not_shared().at(job.log_store.location())),
        }
        let open = |state: &Stored| {
            let mut map = StateMap::open(&*state.store, &state.map, epoch)?;
            let notes = map.read_notes()?;
            let own = notes.get(job.settings.process).and_then(Option::as_ref);
            if !state.checkpointed && own.is_none_or(|note| note.log_id != log_id) {
                return Err(map.blame(not_shared()));
            }
            Ok(map)
        };
        Ok(Self::new(job.clone(), log_id, job.stored.iter().map(open).collect::<Result<_, _>>()?))
    }

    /// What the workers need of each state, by state. `sizes` are as the recovery found them.
    pub(crate) fn bind(
        &self,
        sizes: &[Option<u64>],
        epoch: u64,
        floor: &Arc<AtomicU64>,
    ) -> Result<Vec<Binding>, Error> {
        let job = &self.job;
        let in_memory = Binding::in_memory(epoch, floor.clone());
        let mut bindings = vec![in_memory.clone(); job.plan.states.len()];
        for ((state, map), size) in job.stored.iter().zip(&self.maps).zip(sizes) {
            let checkpoints = job.checkpoints.as_ref().filter(|_| state.checkpointed);
            let cached = checkpoints.map(|checkpoints| checkpoints.cached(&state.map)).transpose()?;
            let binding = Binding {
                all_keys: (state.checkpointed && job.settings.processes > 1).then(|| map.map.clone()),
                map: cached.or_else(|| Some(map.map.clone())),
                empty: size.is_none(),
                keys: size.unwrap_or(0),
                shared: state.store.capabilities().shared && !state.checkpointed,
                undo: state.replay == Replay::Undo,
                skip_replayed: state.replay == Replay::Skip,
                cache_bytes: job.settings.cache_bytes / job.settings.workers,
                shards: job.stored.len(),
                ..in_memory.clone()
            };
            if state.is_index {
                bindings[state.id].index = Some(Box::new(binding));
            } else {
                bindings[state.id] = binding;
            }
        }
        Ok(bindings)
    }

    /// By state, with its time index. A store that fails is not asked again, and the next write reports it.
    pub(super) fn disk_bytes(&self) -> Vec<Option<u64>> {
        let mut sizes = vec![None; self.job.plan.states.len()];
        for (state, map) in self.job.stored.iter().zip(&self.maps) {
            let Ok(size) = contain(|| map.map.disk_bytes()) else { return Vec::new() };
            sizes[state.id] = size.map(|size| size + sizes[state.id].unwrap_or(0));
        }
        sizes
    }

    /// Writes a batch's changes and its note to every state that does not commit with the log, touched or not.
    pub(super) fn apply(&mut self, id: CommitId, writes: &[StateWrite]) -> Result<(), Error> {
        let states = self.job.stored.iter().zip(&mut self.maps).zip(writes);
        for ((state, map), write) in states.filter(|((state, _), _)| state.replay != Replay::Never) {
            let undo = (state.replay == Replay::Undo).then_some(&write.undo[..]);
            map.apply(self.job.settings.process as u32, self.log_id, id, undo, &write.changes)?;
        }
        Ok(())
    }

    /// Does a task of a process other than process 0. Gives the answer for that, if there is one.
    pub(crate) fn perform(&mut self, task: LaneTask, floor: &AtomicU64) -> Result<Option<Uploaded>, Error> {
        let checkpoints = self.job.checkpoints.clone();
        match task {
            LaneTask::Apply(id, reports) => {
                let writes = self.sort(reports);
                self.apply(id, &writes)?;
                let Some(checkpoints) = checkpoints else { return Ok(Some(Uploaded::default())) };
                self.uploaded = writes;
                return checkpoints.upload(&self.checkpointed()).map(Some);
            }
            LaneTask::Committed(position) => {
                checkpoints.iter().try_for_each(|it| it.committed(position, &self.checkpointed()))?;
                self.uploaded.clear();
            }
            LaneTask::Floor(txid) => floor.store(txid, Ordering::Release),
        }
        Ok(None)
    }

    fn checkpointed(&self) -> Vec<(&MapSpec, &[Changes])> {
        let states = self.job.stored.iter().zip(&self.uploaded).filter(|(state, _)| state.checkpointed);
        states.map(|(state, write)| (&state.map, &write.changes[..])).collect()
    }

    /// The reports' changes in order, by stored state.
    pub(super) fn sort(&self, reports: Vec<StateReport>) -> Vec<StateWrite> {
        let mut writes: Vec<StateWrite> = self.maps.iter().map(|_| StateWrite::default()).collect();
        for mut report in reports {
            if let Some(index) = self
                .job
                .stored
                .iter()
                .position(|stored| (stored.id, stored.is_index) == (report.state, report.is_index))
            {
                writes[index].changes.append(&mut report.changes);
                writes[index].undo.push(report.undo);
            }
        }
        writes
    }
}
