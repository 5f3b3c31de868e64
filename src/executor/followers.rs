//! The other processes of a cluster, as far as commits go: their workers' changes, their lanes and their caches.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use leister_dsl::__private::{Binding, StateReport};
use parking_lot::Mutex;

use crate::checkpoint::{Position, Uploaded};
use crate::commit::{LaneTask, Lanes, OtherLanes, Recovered};
use crate::compile::Job;
use crate::sink::CommitId;
use crate::{Error, Txid};

pub(super) struct Follower {
    pub job: Arc<Job>,
    pub bindings: Vec<Binding>,
    floor: Arc<AtomicU64>,
    /// Locked while it is in the middle of a task.
    lanes: Mutex<Result<Lanes, Error>>,
    tasks: Mutex<VecDeque<LaneTask>>,
    changes: Mutex<BTreeMap<Txid, Vec<StateReport>>>,
}

/// From process 1 on.
#[derive(Clone)]
pub(super) struct Followers(pub Arc<[Follower]>);

impl Followers {
    pub(super) fn join(leader: &Job, jobs: &[Arc<Job>], recovered: &Recovered) -> Result<Self, Error> {
        let (head, epoch) = (recovered.committer.head(), recovered.committer.epoch());
        let manifest = leader.checkpoints.as_ref().map(|checkpoints| checkpoints.manifest());
        let join = |job: &Arc<Job>| {
            let lanes = Lanes::join(job, head.id, epoch, manifest.as_deref())?;
            let floor = Arc::new(AtomicU64::new(head.committed.txid));
            let bindings = lanes.bind(&recovered.sizes, epoch, &floor)?;
            let (tasks, changes) = Default::default();
            Ok(Follower { job: job.clone(), bindings, floor, lanes: Mutex::new(Ok(lanes)), tasks, changes })
        };
        jobs.iter().map(join).collect::<Result<_, _>>().map(Self)
    }

    pub(super) fn raise_floor(&self, floor: Txid) {
        self.0.iter().for_each(|follower| follower.tasks.lock().push_back(LaneTask::Floor(floor)));
    }
}

impl Follower {
    /// Takes the changes out of a worker's reports, since those never leave their process.
    pub(super) fn keep(&self, txid: Txid, reports: &mut [StateReport]) {
        let kept = reports.iter_mut().map(|report| StateReport {
            state: report.state,
            is_index: report.is_index,
            changes: std::mem::take(&mut report.changes),
            undo: std::mem::take(&mut report.undo),
            ..StateReport::default()
        });
        self.changes.lock().entry(txid).or_default().extend(kept);
    }

    /// Whether it has a task that process 0 does not wait for.
    pub(super) fn can_move(&self) -> bool {
        let has_task = self.tasks.lock().front().is_some_and(|task| !matches!(task, LaneTask::Apply(..)));
        has_task && !self.lanes.is_locked()
    }

    pub(super) fn perform_task(&self) -> Result<Option<Uploaded>, Error> {
        let task = self.tasks.lock().pop_front().expect("it has a task");
        let mut lanes = self.lanes.lock();
        // After an error it does no more, as a thread that has ended.
        let done = lanes.as_mut().map_err(|error| error.clone())?.perform(task, &self.floor);
        done.inspect_err(|error| *lanes = Err(error.clone()))
    }
}

impl OtherLanes for Followers {
    fn begin(&self, id: CommitId) {
        for follower in &*self.0 {
            let changes = &mut *follower.changes.lock();
            let reports = changes.extract_if(..=id.txid, |_, _| true).flat_map(|(_, reports)| reports);
            follower.tasks.lock().push_back(LaneTask::Apply(id, reports.collect()));
        }
    }

    fn wait(&self) -> Result<Vec<Uploaded>, Error> {
        let finish = |follower: &Follower| loop {
            if let Some(uploaded) = follower.perform_task()? {
                return Ok(uploaded);
            }
        };
        self.0.iter().map(finish).collect()
    }

    fn committed(&self, position: Position) {
        self.0.iter().for_each(|follower| follower.tasks.lock().push_back(LaneTask::Committed(position)));
    }
}
