//! One run of a topology with no thread and no clock. What the runtime's threads would do at once is offered as
//! [`Move`]s, and the caller picks their order.
//!
//! A move may be made from inside another, for example from a store that is being written. Whatever is in the middle
//! of a move offers none.

mod attempt;
mod feeder;
mod workers;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leister_dsl::__private::AnyValue;
use leister_dsl::__private::{AnySink, FunctionId};

use self::attempt::Attempt;
use self::feeder::Feeder;
pub(crate) use self::workers::StageId;
use crate::commit::{Event, Ownership, recover};
use crate::compile::{Job, Stores};
use crate::config::Settings;
use crate::drpc::{QueryQueue, Request};
use crate::panics::contain;
use crate::{Answer, Error, Topology, Txid};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Move {
    /// Begins an attempt.
    Recover,
    /// The coordinator handles one event.
    Coordinate,
    /// The feeder takes one message.
    Listen,
    /// The feeder asks the spouts for a batch.
    Fetch,
    /// The committer does one task.
    Write,
    /// A worker does one slice of a stage.
    Work(StageId),
    /// Ends an attempt that has its result.
    End,
}

pub(crate) struct Executor {
    pub job: Arc<Job>,
    /// Milliseconds since 1970.
    pub now: Cell<i64>,
    /// Attempts that have failed since the last commit. The caller counts them.
    pub failures: Cell<u32>,
    /// The last batch that this run knows to have committed.
    pub committed: Cell<Txid>,
    /// What each commit is said to have taken.
    pub commit_time: Cell<Duration>,
    ownership: RefCell<Ownership>,
    feeder: Feeder,
    sinks: RefCell<Vec<Box<dyn AnySink>>>,
    queue: RefCell<QueryQueue>,
    attempt: RefCell<Option<Rc<Attempt>>>,
    stopping: Cell<bool>,
}

impl Executor {
    /// `run` stands for the random number that tells one run from another.
    pub(crate) fn new(
        topology: &Topology,
        settings: Settings,
        stores: &Stores,
        run: u64,
    ) -> Result<Self, Error> {
        let (plan, connectors) = topology.take_parts()?;
        let schedule = Job::schedule(&plan)?;
        let job = Arc::new(Job::new(Arc::new(plan), schedule, &connectors, settings, stores)?);
        Ok(Self {
            now: Cell::new(0),
            failures: Cell::new(0),
            committed: Cell::new(0),
            commit_time: Cell::default(),
            ownership: RefCell::new(Ownership::new(run)),
            feeder: Feeder::new(job.clone(), connectors.spouts),
            sinks: RefCell::new(connectors.sinks),
            queue: RefCell::new(QueryQueue::new(&job.plan, job.settings.max_queued_queries)),
            attempt: RefCell::default(),
            stopping: Cell::new(false),
            job,
        })
    }

    /// Offers every move that can be made now.
    pub(crate) fn moves(&self, offer: &mut impl FnMut(Move)) {
        match &*self.attempt.borrow() {
            Some(attempt) => attempt.moves(self, offer),
            None if self.ownership.try_borrow_mut().is_ok() => offer(Move::Recover),
            None => {}
        }
    }

    /// Makes a move that has just been offered. Returns the attempt's result, if that ended it.
    pub(crate) fn make(&self, chosen: Move) -> Option<Result<(), Error>> {
        let Some(attempt) = self.attempt() else { return self.recover().err().map(Err) };
        let result = attempt.make(self, chosen)?;
        let ownership = &mut *self.ownership.borrow_mut();
        ownership.seen = ownership.seen.map(|(log, _)| (log, self.committed.get()));
        self.queue.borrow_mut().disconnect();
        self.attempt.take();
        Some(result)
    }

    /// Queues a query. It has no deadline.
    pub(crate) fn query(
        &self,
        function: FunctionId,
        args: impl Fn() -> AnyValue + Send + 'static,
        answer: impl FnOnce(Result<Answer<AnyValue>, Error>) + Send + 'static,
    ) {
        let args = Box::new(args);
        let answer = Box::new(answer);
        let submitted =
            self.queue.borrow_mut().submit(Request { function, args, answer, deadline: Instant::now() });
        if let Err((request, error)) = submitted {
            (request.answer)(Err(error));
        }
    }

    /// Has the spouts asked again, as if one had called its waker.
    pub(crate) fn wake(&self) {
        self.feeder.ring();
    }

    /// Has the committer do what it does after a quiet second.
    pub(crate) fn tick(&self) {
        self.attempt().inspect(|attempt| attempt.tick());
    }

    /// Asks for a clean stop.
    pub(crate) fn stop(&self) {
        self.stopping.set(true);
        self.tell(Event::Stop);
    }

    /// Gives the coordinator an event, if an attempt is under way.
    pub(crate) fn tell(&self, event: Event) {
        self.attempt().inspect(|attempt| attempt.tell(event));
    }

    fn attempt(&self) -> Option<Rc<Attempt>> {
        self.attempt.borrow().clone()
    }

    fn recover(&self) -> Result<(), Error> {
        let ownership = &mut *self.ownership.borrow_mut();
        let recovered = contain(|| recover(&self.job, ownership, &mut self.sinks.borrow_mut()))?;
        self.committed.set(recovered.committer.head().committed.txid);
        self.feeder.open(self.committed.get(), &recovered.contents)?;
        self.attempt.replace(Some(Rc::new(Attempt::begin(self, recovered))));
        if self.stopping.get() {
            self.tell(Event::Stop);
        }
        Ok(())
    }
}
