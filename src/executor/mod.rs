//! One run of a topology with no thread and no clock. What the runtime's threads would do at once is offered as
//! [`Move`]s, and the caller picks their order. The test driver and the simulation are built on it.
//!
//! A move may be made from inside another, for example from a store that is being written. Whatever is in the middle
//! of a move offers none.

mod attempt;
mod feeder;
mod followers;
mod moves;
mod run;
mod workers;

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use leister_dsl::__private::{AnyValue, FunctionId, take_parts};

use self::attempt::Attempt;
use self::followers::Followers;
pub(crate) use self::moves::Move;
use self::run::Run;
use crate::commit::{Event, Ownership, recover};
use crate::compile::{Job, Stores};
use crate::config::Settings;
use crate::drpc::Request;
use crate::panics::contain;
use crate::{Answer, Error, Topology};

pub(crate) struct Executor {
    pub run: Run,
    /// The jobs of a cluster's other processes. Process 0 reads all input.
    pub followers: Vec<Arc<Job>>,
    /// Borrowed for as long as a recovery is under way.
    ownership: RefCell<Ownership>,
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
        let (plan, runnable) = take_parts(topology)?;
        let schedule = Job::schedule(&plan)?;
        let job = Arc::new(Job::new(Arc::new(plan), schedule, &runnable, settings, stores)?);
        Ok(Self {
            run: Run::new(job, runnable),
            followers: Vec::new(),
            ownership: RefCell::new(Ownership::new(run)),
            attempt: RefCell::default(),
            stopping: Cell::new(false),
        })
    }

    /// Offers every move that can be made now.
    pub(crate) fn moves(&self, offer: &mut impl FnMut(Move)) {
        match &*self.attempt.borrow() {
            Some(attempt) => attempt.moves(&self.run, offer),
            None if self.ownership.try_borrow_mut().is_ok() => offer(Move::Recover),
            None => {}
        }
    }

    /// Makes a move that has just been offered. Returns the attempt's result, if that ended it.
    pub(crate) fn make(&self, chosen: Move) -> Option<Result<(), Error>> {
        let Some(attempt) = self.attempt() else { return self.recover().err().map(Err) };
        let result = attempt.make(&self.run, chosen)?;
        self.ownership.borrow_mut().saw_commit(self.run.committed.get());
        self.run.queries.borrow_mut().disconnect();
        self.attempt.take();
        Some(result)
    }

    /// Counts the error that ended an attempt. Gives the wait before the next one, or the error to stop with.
    pub(crate) fn backoff(&self, error: &Error) -> Result<Duration, Error> {
        self.run.retry.borrow_mut().backoff(error, self.run.monotonic())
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
        let submitted = self.run.queries.borrow_mut().submit(Request {
            function,
            args,
            answer,
            deadline: Instant::now(),
        });
        if let Err((request, error)) = submitted {
            (request.answer)(Err(error));
        }
    }

    /// Has the spouts asked again, as if one had called its waker.
    pub(crate) fn wake(&self) {
        self.run.feeder.wake();
    }

    /// Has the writer do what it does after a quiet second.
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
        let recovered = contain(|| recover(&self.run.job, ownership, &mut self.run.sinks.borrow_mut()))?;
        self.run.committed.set(recovered.committer.head().committed.txid);
        self.run.feeder.open(self.run.committed.get(), &recovered.contents)?;
        let followers = Followers::join(&self.run.job, &self.followers, &recovered)?;
        self.attempt.replace(Some(Rc::new(Attempt::begin(&self.run, recovered, followers))));
        if self.stopping.get() {
            self.tell(Event::Stop);
        }
        Ok(())
    }
}
