//! One flow on one worker. It knows nothing of threads: its host delivers messages, and steps a stage once every
//! worker is done with the stage before.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use leister_dsl::__private::{AnyValue, Chunk, Header, Payload, Report, Resources, Stage, Step};
use serde::{Deserialize, Serialize};

use crate::compile::{BATCHES, FlowId, Job};
use crate::panics::contain;
use crate::{Error, ErrorKind};

const MOST_WAITING_BYTES: usize = 24 << 20;

/// What one worker sends another about one batch or query.
#[derive(Serialize, Deserialize)]
pub(crate) struct WorkerMessage {
    pub worker: usize,
    /// The txid, or the number of the request to its function.
    pub time: u64,
    pub body: Body,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Body {
    Header(Arc<Header>),
    Chunk(Chunk),
    /// A query has failed on some worker.
    Failure(Error),
}

pub(crate) enum Outcome {
    /// This worker is done with the batch.
    Processed(u64, Report),
    /// The batch has failed here. The pipeline still finishes the earlier ones.
    Failed(u64, Error),
    /// The oldest request has its rows. Only worker 0 says so.
    Replied(Result<AnyValue, Error>),
}

pub(crate) struct Pipeline {
    job: Arc<Job>,
    resources: Rc<Resources>,
    tuples_by_node: Arc<[AtomicU64]>,
    flow: FlowId,
    stages: Vec<StageProgress>,
    work: BTreeMap<u64, Work>,
    /// User states may be written up to this batch.
    permit: u64,
    /// Messages for other workers, for the host to take.
    pub outbox: Vec<WorkerMessage>,
    pub outcomes: Vec<Outcome>,
}

struct StageProgress {
    /// Built when first needed, and again after a query has failed in it.
    stage: Option<Stage>,
    /// The time that it works on, or will next.
    next: u64,
    begun: bool,
}

/// What is known of one batch or query.
#[derive(Default)]
struct Work {
    header: Option<Arc<Header>>,
    /// By stage.
    chunks: Vec<Vec<Chunk>>,
    report: Report,
    failure: Option<Error>,
    deadline: Option<Instant>,
}

impl Pipeline {
    pub(crate) fn new(
        job: Arc<Job>,
        resources: Rc<Resources>,
        tuples_by_node: Arc<[AtomicU64]>,
        flow: FlowId,
        first: u64,
    ) -> Self {
        let stages = job.schedule.flows[flow]
            .iter()
            .map(|_| StageProgress { stage: None, next: first, begun: false })
            .collect();
        let work = BTreeMap::new();
        let outbox = Vec::new();
        let outcomes = Vec::new();
        Self { job, resources, tuples_by_node, flow, stages, work, permit: 0, outbox, outcomes }
    }

    pub(crate) fn stages(&self) -> usize {
        self.stages.len()
    }

    /// Queries start on worker 0, so the others have no first stage.
    pub(crate) fn runs(&self, stage: usize) -> bool {
        stage > 0 || self.flow == BATCHES || self.worker() == 0
    }

    pub(crate) fn is_idle(&self) -> bool {
        self.work.is_empty()
    }

    pub(crate) fn next_time(&self, stage: usize) -> u64 {
        self.stages[stage].next
    }

    pub(crate) fn open_batch(&mut self, header: Arc<Header>, pieces: Vec<Chunk>) {
        let txid = header.txid;
        self.deliver(txid, Body::Header(header));
        pieces.into_iter().for_each(|piece| self.deliver(txid, Body::Chunk(piece)));
    }

    pub(crate) fn open_query(
        &mut self,
        time: u64,
        header: Arc<Header>,
        args: AnyValue,
        deadline: Option<Instant>,
    ) {
        let node = self.job.plan.functions[self.flow - 1].node;
        self.deliver(time, Body::Header(header));
        self.deliver(time, Body::Chunk(Chunk { worker: 0, node, rank: 0, payload: Payload::input(args) }));
        self.work.entry(time).or_default().deadline = deadline;
    }

    pub(crate) fn permit(&mut self, txid: u64) {
        self.permit = txid;
    }

    pub(crate) fn deliver(&mut self, time: u64, body: Body) {
        let work = self.work.entry(time).or_default();
        match body {
            Body::Header(header) => work.header = Some(header),
            Body::Failure(error) => drop(work.failure.get_or_insert(error)),
            Body::Chunk(chunk) => {
                work.chunks.resize_with(self.stages.len(), Vec::new);
                work.chunks[self.job.schedule.stage_of[chunk.node]].push(chunk);
            }
        }
    }

    /// Whether the stage can work on its next time, given that all of that time's chunks are here.
    pub(crate) fn is_ready(&self, stage: usize) -> bool {
        let plan = &self.job.schedule.flows[self.flow][stage];
        let time = self.next_time(stage);
        let Some(work) = self.work.get(&time) else { return false };
        work.header.is_some()
            && (self.flow != BATCHES || work.failure.is_none())
            && (!plan.follows_previous || self.next_time(self.stages.len() - 1) == time)
            && (self.flow != BATCHES || stage > 0 || !self.is_too_far_ahead(time))
            && (!plan.needs_permit || self.permit >= time)
    }

    /// Tuples wait in memory between stages. So once they are many, the first stage keeps within a batch of the last.
    fn is_too_far_ahead(&self, time: u64) -> bool {
        time > self.next_time(self.stages.len() - 1) + 1
            && self.work.range(..time).map(|(_, work)| work.report.sent_bytes).sum::<usize>()
                > MOST_WAITING_BYTES
    }

    /// Whether the stage waits for a batch or a scan of another flow.
    pub(crate) fn is_blocked(&self, stage: usize) -> bool {
        let progress = &self.stages[stage];
        let has_failed = || self.work.get(&progress.next).is_some_and(|work| work.failure.is_some());
        progress.begun && progress.stage.as_ref().is_some_and(Stage::is_blocked) && !has_failed()
    }

    /// Does one slice of a ready stage's work.
    pub(crate) fn step(&mut self, index: usize) {
        let began = Instant::now();
        let time = self.next_time(index);
        let Some(mut work) = self.work.remove(&time) else { return };
        let fresh = !std::mem::replace(&mut self.stages[index].begun, true);
        if fresh && index == 0 && self.flow != BATCHES {
            self.announce_query(time, &mut work, began);
        }

        // The query has failed elsewhere while this stage was at it. What the stage holds must not reach the next.
        if work.failure.is_some() && !fresh {
            self.stages[index].stage = None;
        }
        let step = if work.failure.is_some() { Ok(Step::Done) } else { self.run(index, fresh, &mut work) };
        if let Some(stage) = &self.stages[index].stage {
            let sent = stage.env.outbox.take();
            let (own, others): (Vec<_>, Vec<_>) =
                sent.into_iter().partition(|chunk| chunk.worker == self.worker());
            work.chunks.resize_with(self.stages.len(), Vec::new);
            own.into_iter().for_each(|chunk| work.chunks[self.job.schedule.stage_of[chunk.node]].push(chunk));
            let messages = others.into_iter().map(|chunk| WorkerMessage {
                worker: chunk.worker,
                time,
                body: Body::Chunk(chunk),
            });
            self.outbox.extend(messages);
        }
        work.report.busy += began.elapsed();

        let finished = match step {
            Ok(step) => step == Step::Done,
            Err(error) => self.fail(index, time, error, &mut work),
        };
        if finished {
            self.finish(index, time, work);
        } else {
            self.work.insert(time, work);
        }
    }

    fn worker(&self) -> usize {
        self.resources.site.worker
    }

    fn announce_query(&mut self, time: u64, work: &mut Work, now: Instant) {
        if work.deadline.is_some_and(|deadline| deadline <= now) {
            work.failure = Some(Error::new(ErrorKind::Timeout, "the query timed out before it began"));
        }
        if let Some(header) = work.header.as_ref().filter(|_| self.stages.len() > 1) {
            let message = |worker| WorkerMessage { worker, time, body: Body::Header(header.clone()) };
            self.outbox.extend((1..self.resources.site.workers).map(message));
        }
    }

    fn run(&mut self, index: usize, fresh: bool, work: &mut Work) -> Result<Step, Error> {
        let nodes = &self.job.schedule.flows[self.flow][index].nodes;
        let stage = self.stages[index]
            .stage
            .get_or_insert_with(|| Stage::new(&self.job.plan, &self.job.operators, nodes, &self.resources));
        if fresh {
            let chunks = work.chunks.get_mut(index).map(std::mem::take).unwrap_or_default();
            stage.begin(work.header.clone().unwrap_or_default(), chunks);
        }
        contain(|| stage.step()).map_err(|error| stage.locate(error))
    }

    /// Returns whether the stage can move on to its next time.
    fn fail(&mut self, index: usize, time: u64, error: Error, work: &mut Work) -> bool {
        self.stages[index].stage = None;
        work.failure = Some(error.clone());
        if self.flow == BATCHES {
            self.outcomes.push(Outcome::Failed(time, error));
        } else if self.worker() != 0 && index + 1 < self.stages.len() {
            self.outbox.push(WorkerMessage { worker: 0, time, body: Body::Failure(error) });
        }
        self.flow != BATCHES
    }

    fn finish(&mut self, index: usize, time: u64, mut work: Work) {
        let progress = &mut self.stages[index];
        progress.next = time + 1;
        progress.begun = false;
        let mut rows = None;
        if let Some(stage) = &progress.stage {
            stage.add_counts(&self.tuples_by_node);
            work.report.absorb(stage.env.report.take());
            rows = stage.env.reply.take();
        }
        if index + 1 < self.stages.len() {
            self.work.insert(time, work);
        } else if self.flow == BATCHES {
            self.outcomes.push(Outcome::Processed(time, work.report));
        } else if self.worker() == 0 {
            let no_rows = || Error::new(ErrorKind::Failed, "the function gave no reply");
            self.outcomes.push(Outcome::Replied(work.failure.map_or_else(|| rows.ok_or_else(no_rows), Err)));
        }
    }
}
