//! One process's writes to the stored states.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use leister_dsl::__private::Binding;
use leister_dsl::__private::StateReport;

use super::state_map::StateMap;
use crate::Error;
use crate::compile::{Job, Replay};
use crate::panics::contain;
use crate::sink::CommitId;
use crate::store::Changes;

/// This process's lane of every stored state.
pub(crate) struct Lanes {
    job: Arc<Job>,
    log_id: u64,
    /// In the order of the job's stored states.
    pub(super) maps: Vec<StateMap>,
}

/// The lanes of the cluster's other processes, as process 0 reaches them.
pub(crate) trait OtherLanes: Send {
    /// Has each of them apply its changes.
    fn begin(&self, id: CommitId);

    /// Returns once all of them have.
    fn wait(&self) -> Result<(), Error>;
}

/// What one commit writes to one state.
#[derive(Default)]
pub(super) struct StateWrite {
    pub changes: Vec<Changes>,
    undo: Vec<Changes>,
}

impl Lanes {
    pub(super) fn new(job: Arc<Job>, log_id: u64, maps: Vec<StateMap>) -> Self {
        Self { job, log_id, maps }
    }

    /// Opens the states that process 0 has recovered.
    pub(crate) fn join(job: &Arc<Job>, log_id: u64, epoch: u64) -> Result<Self, Error> {
        let open = |state: &crate::compile::Stored| {
            let mut map = StateMap::open(&*state.store, &state.map, epoch)?;
            if map
                .read_notes()?
                .get(job.settings.process)
                .and_then(Option::as_ref)
                .is_none_or(|note| note.log_id != log_id)
            {
                let message = "it is not the one that process 0 uses; give every process the same stores";
                return Err(map.blame(Error::new(crate::ErrorKind::Mismatch, message)));
            }
            Ok(map)
        };
        Ok(Self::new(job.clone(), log_id, job.stored.iter().map(open).collect::<Result<_, _>>()?))
    }

    /// What the workers need of each state, by state. `sizes` are as the recovery found them.
    pub(crate) fn bind(&self, sizes: &[Option<u64>], epoch: u64, floor: &Arc<AtomicU64>) -> Vec<Binding> {
        let job = &self.job;
        let in_memory = Binding::in_memory(epoch, floor.clone());
        let mut bindings = vec![in_memory.clone(); job.plan.states.len()];
        for ((state, map), size) in job.stored.iter().zip(&self.maps).zip(sizes) {
            let binding = Binding {
                map: Some(map.map.clone()),
                empty: size.is_none(),
                keys: size.unwrap_or(0),
                shared: state.store.capabilities().shared,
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
        bindings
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

    /// Writes a batch's changes and its note to every state, touched or not.
    pub(crate) fn apply(&mut self, id: CommitId, reports: Vec<StateReport>) -> Result<(), Error> {
        let writes = self.sort(reports);
        for ((state, map), write) in self.job.stored.iter().zip(&mut self.maps).zip(&writes) {
            let undo = (state.replay == Replay::Undo).then_some(&write.undo[..]);
            map.apply(self.job.settings.process as u32, self.log_id, id, undo, &write.changes)?;
        }
        Ok(())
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
