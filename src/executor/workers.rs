//! The workers of one attempt. This plays timely's part: it carries messages, and knows when a stage has all of them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use leister_dsl::__private::Binding;
use leister_dsl::__private::{Chunk, Header, Resources, Site};

use crate::Txid;
use crate::compile::{BATCHES, FlowId, Job};
use crate::drpc::Dispatch;
use crate::pipeline::{Outcome, Pipeline, WorkerMessage};
use crate::spout::Positions;

/// One stage of one flow on one worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct StageId {
    pub worker: usize,
    pub flow: FlowId,
    pub stage: usize,
}

enum Work {
    Batch(Arc<Header>, Vec<Chunk>),
    Permit(Txid),
    Query(Dispatch, i64),
    Message(FlowId, WorkerMessage),
}

pub(super) struct Workers {
    workers: Vec<Worker>,
    flows: Vec<Progress>,
}

struct Worker {
    /// By flow.
    pipelines: RefCell<Vec<Pipeline>>,
    /// What came while it was in the middle of a slice.
    inbox: RefCell<Vec<Work>>,
}

struct Progress {
    /// The first time that has not been opened.
    opened: Cell<u64>,
    /// By stage and worker, the first time that it has not finished.
    next: Vec<Vec<Cell<u64>>>,
}

impl Workers {
    pub(super) fn new(
        processes: &[(&Arc<Job>, &[Binding])],
        saved: &Positions,
        committed: Txid,
        epoch: u64,
    ) -> Self {
        let job = processes[0].0;
        let count = job.settings.total_workers();
        let flows = 0..job.schedule.flows.len();
        let first = |flow| if flow == BATCHES { committed + 1 } else { 0 };
        let tuples: Arc<[AtomicU64]> = job.plan.nodes.iter().map(|_| AtomicU64::new(0)).collect();
        let worker = |worker: usize| {
            let (job, bindings) = processes[worker / job.settings.workers];
            let site = Site {
                worker,
                workers: count,
                local: job.settings.local_workers(),
                encode_all: job.settings.encode_exchanges,
            };
            let resources = Rc::new(Resources::new(site, bindings.to_vec(), saved.clone(), epoch));
            let pipeline =
                |flow| Pipeline::new(job.clone(), resources.clone(), tuples.clone(), flow, first(flow));
            Worker {
                pipelines: RefCell::new(flows.clone().map(pipeline).collect()),
                inbox: RefCell::default(),
            }
        };
        let workers: Vec<Worker> = (0..count).map(worker).collect();
        let progress = |flow: FlowId| {
            let next = |stage, worker: &Worker| {
                Cell::new(if worker.pipelines.borrow()[flow].runs(stage) { first(flow) } else { u64::MAX })
            };
            let stages = 0..job.schedule.flows[flow].len();
            let next = stages.map(|stage| workers.iter().map(|worker| next(stage, worker)).collect());
            Progress { opened: Cell::new(first(flow)), next: next.collect() }
        };
        Self { flows: flows.map(progress).collect(), workers }
    }

    pub(super) fn open_batch(&self, header: &Arc<Header>, pieces: Vec<Vec<Chunk>>) {
        self.flows[BATCHES].opened.set(header.txid + 1);
        let (own, others) = self.workers.split_at(pieces.len());
        for (worker, pieces) in own.iter().zip(pieces) {
            worker.send(Work::Batch(header.clone(), pieces));
        }
        for worker in others {
            let header = Header { partitions: Default::default(), ..Header::clone(header) };
            worker.send(Work::Batch(Arc::new(header), Vec::new()));
        }
    }

    pub(super) fn open_query(&self, query: Dispatch, now: i64) {
        self.flows[query.function + 1].opened.set(query.time + 1);
        self.workers[0].send(Work::Query(query, now));
    }

    pub(super) fn permit(&self, txid: Txid) {
        self.workers.iter().for_each(|worker| worker.send(Work::Permit(txid)));
    }

    /// Offers the stages that can work.
    pub(super) fn ready(&self, mut offer: impl FnMut(StageId)) {
        for (flow, progress) in self.flows.iter().enumerate() {
            let mut frontier = progress.opened.get();
            if progress.next.last().is_none_or(|last| last.iter().all(|next| next.get() >= frontier)) {
                continue;
            }
            for (stage, by_worker) in progress.next.iter().enumerate() {
                let mut least = frontier;
                for (worker, next) in by_worker.iter().map(Cell::get).enumerate() {
                    least = least.min(next);
                    if next < frontier
                        && let Ok(pipelines) = self.workers[worker].pipelines.try_borrow()
                        && pipelines[flow].is_ready(stage)
                        && !pipelines[flow].is_blocked(stage)
                    {
                        offer(StageId { worker, flow, stage });
                    }
                }
                frontier = least;
            }
        }
    }

    pub(super) fn step(&self, StageId { worker, flow, stage }: StageId) -> Vec<Outcome> {
        let own = &self.workers[worker];
        let outcomes = {
            let pipeline = &mut own.pipelines.borrow_mut()[flow];
            pipeline.step(stage);
            for message in pipeline.outbox.drain(..) {
                self.workers[message.worker].send(Work::Message(flow, message));
            }
            self.flows[flow].next[stage][worker].set(pipeline.next_time(stage));
            std::mem::take(&mut pipeline.outcomes)
        };
        own.inbox.take().into_iter().for_each(|work| own.send(work));
        outcomes
    }
}

impl Worker {
    fn send(&self, work: Work) {
        let Ok(mut pipelines) = self.pipelines.try_borrow_mut() else {
            return self.inbox.borrow_mut().push(work);
        };
        match work {
            Work::Batch(header, pieces) => pipelines[BATCHES].open_batch(header, pieces),
            Work::Permit(txid) => pipelines[BATCHES].permit(txid),
            Work::Query(Dispatch { function, time, stamp, args, .. }, clock) => {
                let header = Arc::new(Header { txid: stamp, is_query: true, clock, ..Header::default() });
                pipelines[function + 1].open_query(time, header, args, None);
            }
            Work::Message(flow, message) => pipelines[flow].deliver(message.time, message.body),
        }
    }
}
