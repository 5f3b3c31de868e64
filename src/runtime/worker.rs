//! The timely workers of one attempt.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};
use leister_dsl::exec::{Header, Parcel, Resources, Site};
use leister_dsl::state::Binding;
use timely::communication::allocator::AllocatorBuilder;
use timely::communication::allocator::AllocateBuilder;
use timely::worker::Worker;

use super::attempt::Notice;
use super::dataflow::{Dataflow, Host};
use super::{Shared, no_thread, now, thread};
use crate::commit::Event;
use crate::compile::{BATCHES, FlowId, Job, Outcome, Pipeline};
use crate::drpc::Dispatch;
use crate::panics::contain;
use crate::spout::Positions;
use crate::{Answer, Error, ErrorKind, Txid};

/// How long workers get to leave the user's code at the end of an attempt before they are abandoned.
const GRACE: Duration = Duration::from_secs(1);

pub(super) enum Work {
    Batch(Arc<Header>, Vec<Parcel>),
    Permit(Txid),
    Query(Dispatch),
    Stop,
}

#[derive(Clone)]
pub(super) struct WorkerHandle {
    work: Sender<Work>,
    thread: Thread,
}

impl WorkerHandle {
    pub(super) fn send(&self, work: Work) {
        // A worker that is gone has said why.
        let _ = self.work.send(work);
        self.thread.unpark();
    }
}

/// Dropping this stops the workers. One that hangs is left behind; it can write nothing.
pub(super) struct Workers {
    pub handles: Vec<WorkerHandle>,
    /// Disconnects once every worker has let go of the job and its stores.
    gone: Receiver<()>,
}

/// What the workers of an attempt start from.
pub(super) struct Setup {
    pub job: Arc<Job>,
    pub shared: Arc<Shared>,
    pub bindings: Vec<Binding>,
    pub saved: Positions,
    pub committed: Txid,
    pub epoch: u64,
    pub notices: Sender<Notice>,
}

impl Workers {
    pub(super) fn spawn(setup: Setup) -> Result<Self, Error> {
        let config = match setup.job.settings.workers {
            1 => timely::CommunicationConfig::Thread,
            count => timely::CommunicationConfig::Process(count),
        };
        let (allocators, _) = config.try_build().map_err(|cause| Error::new(ErrorKind::Config, cause))?;
        let ((alive, gone), setup) = (crossbeam_channel::bounded(0), Arc::new(setup));
        let mut workers = Self { handles: Vec::new(), gone };
        for (index, allocator) in allocators.into_iter().enumerate() {
            let ((sender, work), setup, alive) = (crossbeam_channel::unbounded(), setup.clone(), alive.clone());
            let spawned = thread(&format!("work-{index}")).spawn(move || {
                let (notices, _alive) = (setup.notices.clone(), alive);
                if let Err(error) = contain(move || Ok::<_, Error>(run(allocator, setup, &work))) {
                    let _ = notices.send(Notice::Broken(error.at(format_args!("worker {index}"))));
                }
            });
            workers.handles.push(WorkerHandle { work: sender, thread: spawned.map_err(no_thread)?.thread().clone() });
        }
        Ok(workers)
    }
}

impl Drop for Workers {
    fn drop(&mut self) {
        self.handles.iter().for_each(|worker| worker.send(Work::Stop));
        let _ = self.gone.recv_deadline(Instant::now() + GRACE);
    }
}

fn run(allocator: AllocatorBuilder, setup: Arc<Setup>, work: &Receiver<Work>) {
    let mut worker = Worker::new(timely::WorkerConfig::default(), allocator.build(), None);
    let (job, settings) = (&setup.job, &setup.job.settings);
    let site = Site {
        worker: worker.index(),
        workers: worker.peers(),
        local: settings.local_workers(),
        encode_all: settings.encode_exchanges,
    };
    let resources = Rc::new(Resources::new(site, setup.bindings.clone(), setup.saved.clone(), setup.epoch));
    let reporter = setup.clone();
    let host = Rc::new(Host { report: Box::new(move |flow, outcome| reporter.report(flow, outcome)), owed_to_batches: Cell::default() });
    let flows: Vec<Dataflow> = (0..job.schedule.flows.len())
        .map(|flow| {
            let first = if flow == BATCHES { setup.committed + 1 } else { 0 };
            let pipeline = Pipeline::new(job.clone(), resources.clone(), setup.shared.recorder.tuples_by_node.clone(), flow, first);
            worker.dataflow(|scope| Dataflow::build(scope, flow, pipeline, &host))
        })
        .collect();

    loop {
        for work in work.try_iter() {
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
                    let header = Arc::new(Header { txid: stamp, is_query: true, clock: now(), ..Header::default() });
                    flows[function + 1].pipeline.borrow_mut().open_query(time, header, args, Some(deadline));
                    flows[function + 1].wake(false);
                }
                Work::Stop => return,
            }
        }
        worker.step_or_park(None);
    }
}

impl Setup {
    fn report(&self, flow: FlowId, outcome: Outcome) {
        let event = match outcome {
            Outcome::Processed(txid, report) => Event::Processed(txid, report),
            Outcome::Failed(txid, error) => Event::Failed(txid, error),
            Outcome::Replied(rows) => {
                let finished = self.shared.queries.desk.lock().finish(self.epoch, flow - 1);
                if let Some((request, txid)) = finished {
                    (request.answer)(rows.map(|value| Answer { value, txid }));
                }
                return;
            }
        };
        let _ = self.notices.send(Notice::Event(event));
    }
}
