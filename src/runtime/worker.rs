//! The timely workers of one attempt.

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::Thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use leister_dsl::__private::Binding;
use leister_dsl::__private::{Chunk, DirectGet, Header, Resources, Site, unbox};
use timely::communication::{Allocator, WorkerGuards, initialize_from};
use timely::worker::Worker;

use super::Shared;
use super::dataflow::{Dataflow, Scheduler};
use super::events::EventSender;
use crate::cluster::Mesh;
use crate::commit::Event;
use crate::compile::{BATCHES, FlowId, Job};
use crate::drpc::Dispatch;
use crate::panics::{contain, contain_panic};
use crate::pipeline::{Outcome, Pipeline};
use crate::spout::Positions;
use crate::threads::thread;
use crate::{Answer, Error, ErrorKind, Txid, clock};

/// How long workers get to leave the user's code at the end of an attempt before they are abandoned.
const GRACE: Duration = Duration::from_secs(1);

enum Work {
    Batch(Arc<Header>, Vec<Chunk>),
    Permit(Txid),
    Query(Dispatch),
    Get(Dispatch),
    Stop,
}

#[derive(Clone)]
struct WorkerHandle {
    work: Sender<Work>,
    thread: Thread,
}

impl WorkerHandle {
    fn send(&self, work: Work) {
        // A worker that has ended has reported why.
        let _ = self.work.send(work);
        self.thread.unpark();
    }
}

/// Dropping this stops the workers. One that hangs is left behind; it can write nothing.
pub(super) struct Workers {
    handles: Vec<WorkerHandle>,
    threads: Option<WorkerGuards<()>>,
    /// Disconnects once every worker has ended.
    gone: Receiver<()>,
    ended: Arc<AtomicBool>,
}

/// What the workers of an attempt start from.
pub(super) struct Setup {
    pub job: Arc<Job>,
    pub shared: Arc<Shared>,
    pub bindings: Vec<Binding>,
    pub saved: Positions,
    pub committed: Txid,
    pub epoch: u64,
    pub events: EventSender,
}

impl Workers {
    pub(super) fn spawn(setup: Setup, mesh: Option<&Mesh>) -> Result<Self, Error> {
        let refused =
            |cause| Error::new(ErrorKind::Config, format!("the workers cannot be started: {cause}"));
        let (allocators, network) = match (mesh, setup.job.settings.workers) {
            (Some(mesh), count) => mesh.allocators(count)?,
            (None, 1) => timely::CommunicationConfig::Thread.try_build().map_err(refused)?,
            (None, count) => timely::CommunicationConfig::Process(count).try_build().map_err(refused)?,
        };
        let (senders, inboxes): (Vec<_>, Vec<_>) =
            allocators.iter().map(|_| crossbeam_channel::unbounded()).unzip();
        let (alive, gone) = crossbeam_channel::bounded(0);
        let first = setup.job.settings.local_workers().start;
        let ended = Arc::<AtomicBool>::default();
        let owned = (Arc::new(setup), inboxes, ended.clone(), alive);
        let worker_main = move |allocator: Allocator| {
            let index = allocator.index();
            let (setup, inboxes, ended, _alive) = &owned;
            if let Err(error) = contain_panic(|| run(allocator, setup, &inboxes[index - first], ended)) {
                setup.events.fail(error.at(format_args!("worker {index}")));
            }
        };
        let threads = initialize_from(allocators, network, worker_main).map_err(refused)?;
        let handles = senders.into_iter().zip(threads.guards());
        let handles =
            handles.map(|(work, guard)| WorkerHandle { work, thread: guard.thread().clone() }).collect();
        Ok(Self { handles, threads: Some(threads), gone, ended })
    }

    /// `pieces` are by worker.
    pub(super) fn open(&self, header: Header, pieces: Vec<Vec<Chunk>>) {
        let header = Arc::new(header);
        self.handles
            .iter()
            .zip(pieces)
            .for_each(|(worker, pieces)| worker.send(Work::Batch(header.clone(), pieces)));
    }

    /// Sends queries to worker 0, where the dataflows of the plan's `functions` begin, and direct reads to their owners.
    pub(super) fn query_sender(&self, functions: usize) -> impl Fn(Dispatch) + Send + use<> {
        let workers = self.handles.clone();
        move |query| match query.function.checked_sub(functions) {
            Some(owner) => workers[owner].send(Work::Get(query)),
            None => workers[0].send(Work::Query(query)),
        }
    }

    pub(super) fn permit(&self, txid: Txid) {
        self.handles.iter().for_each(|worker| worker.send(Work::Permit(txid)));
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.handles.iter().for_each(|worker| worker.send(Work::Stop));
        self.ended.store(true, Ordering::Relaxed);
        if self.gone.recv_timeout(GRACE) == Err(RecvTimeoutError::Timeout) {
            tracing::warn!("a worker is still in the user's code, and is abandoned");
            // Dropping the guards waits for it, and then frees timely's threads and the connections.
            let threads = ManuallyDrop::new(self.threads.take());
            let _ =
                thread("abandoned").spawn(move || contain_panic(|| drop(ManuallyDrop::into_inner(threads))));
        }
        // Timely panics here if one of its own threads has; the attempt is over either way.
        let _ = contain_panic(|| drop(self.threads.take()));
    }
}

fn run(allocator: Allocator, setup: &Arc<Setup>, work: &Receiver<Work>, ended: &Arc<AtomicBool>) {
    // Without a timer, a timely worker never parks.
    let mut worker = Worker::new(timely::WorkerConfig::default(), allocator, Some(Instant::now()));
    let job = &setup.job;
    let settings = &setup.job.settings;
    let site = Site {
        worker: worker.index(),
        workers: worker.peers(),
        local: settings.local_workers(),
        encode_all: settings.encode_exchanges,
    };
    let mut resources = Resources::new(site, setup.bindings.clone(), setup.saved.clone(), setup.epoch);
    resources.ended = ended.clone();
    let resources = Rc::new(resources);
    let reporter = setup.clone();
    let index = worker.index();
    let scheduler = Rc::new(Scheduler {
        report: Box::new(move |flow, outcome| {
            if let Outcome::Processed(_, report) = &outcome {
                reporter.shared.recorder.worker(index).add_busy(report.busy);
            }
            reporter.report(flow, outcome);
        }),
        owed_to_batches: Cell::default(),
        held_since: Cell::default(),
    });
    let flows: Vec<Dataflow> = (0..job.schedule.flows.len())
        .map(|flow| {
            let first = if flow == BATCHES { setup.committed + 1 } else { 0 };
            let pipeline = Pipeline::new(
                job.clone(),
                resources.clone(),
                setup.shared.recorder.worker(index).tuples_by_node.clone(),
                flow,
                first,
            );
            worker.dataflow(|scope| Dataflow::build(scope, flow, pipeline, &scheduler))
        })
        .collect();

    loop {
        // Only what is here by now, so that a stream of reads cannot keep the dataflows waiting.
        for work in work.try_iter().take(work.len()) {
            match work {
                Work::Batch(header, pieces) => {
                    flows[BATCHES].pipeline.borrow_mut().open_batch(header, pieces);
                    flows[BATCHES].wake(true);
                }
                Work::Permit(txid) => {
                    flows[BATCHES].pipeline.borrow_mut().permit(txid);
                    flows[BATCHES].wake(true);
                }
                Work::Query(Dispatch { function, time, stamp, args, deadline }) => {
                    let header = Arc::new(Header {
                        txid: stamp,
                        is_query: true,
                        clock: clock::now(),
                        ..Header::default()
                    });
                    flows[function + 1].pipeline.borrow_mut().open_query(time, header, args, Some(deadline));
                    flows[function + 1].wake(false);
                }
                Work::Get(Dispatch { function, stamp, args, .. }) => {
                    let began = Instant::now();
                    let rows = contain(|| unbox::<DirectGet>(args).read(&job.plan, &resources, stamp));
                    setup.report(function + 1, Outcome::Replied(rows));
                    scheduler.owed_to_batches.update(|owed| owed + began.elapsed());
                }
                Work::Stop => return,
            }
        }
        worker.step_or_park(scheduler.hold(&flows[BATCHES], &flows[BATCHES + 1..]));
    }
}

impl Setup {
    fn report(&self, flow: FlowId, outcome: Outcome) {
        let event = match outcome {
            Outcome::Processed(txid, report) => Event::Processed(txid, report),
            Outcome::Failed(txid, error) => Event::Failed(txid, error),
            Outcome::Replied(rows) => {
                let finished = self.shared.queries.queue.lock().finish(self.epoch, flow - 1);
                if let Some((request, txid)) = finished {
                    (request.answer)(rows.map(|value| Answer { value, txid }));
                }
                return;
            }
        };
        self.events.send(event);
    }
}
