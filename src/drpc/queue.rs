//! Holds every query from its arrival to its answer, through any number of attempts.
//!
//! It stamps each with the committed txid as it goes to the workers, and keeps the *floor*: the oldest txid that a
//! running query reads, below which the workers may forget old versions.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use leister_dsl::__private::AnyValue;
use leister_dsl::__private::{Flow, FunctionId, Plan, Storage};

use crate::{Answer, Error, ErrorKind, Txid};

/// How many requests to one function the workers hold at once. The rest wait here, where they can time out.
const MAX_RUNNING: usize = 64;

/// Makes a query's argument, once for each attempt.
pub(crate) type MakeArgs = Box<dyn Fn() -> AnyValue + Send>;

/// Takes a query's answer.
pub(crate) type Reply = Box<dyn FnOnce(Result<Answer<AnyValue>, Error>) + Send>;

pub(crate) struct Request {
    pub function: FunctionId,
    pub args: MakeArgs,
    /// Takes a `Vec` of the function's rows.
    pub answer: Reply,
    pub deadline: Instant,
}

/// A request on its way to a worker.
pub(crate) struct Dispatch {
    pub function: FunctionId,
    /// Counts the function's requests within the attempt, from 0.
    pub time: u64,
    pub stamp: Txid,
    pub args: AnyValue,
    pub deadline: Instant,
}

/// How the query queue reaches one attempt.
pub(crate) struct Dispatcher {
    pub epoch: u64,
    pub dispatch: Box<dyn Fn(Dispatch) + Send>,
    /// Called when a hold has taken effect.
    pub held: Box<dyn Fn() + Send>,
    pub floor: Arc<AtomicU64>,
}

pub(crate) struct QueryQueue {
    /// By arrival, and so by deadline. A request that has timed out is gone from here.
    requests: BTreeMap<u64, Request>,
    arrivals: u64,
    queues: Vec<FunctionQueue>,
    capacity: usize,
    dispatcher: Option<Dispatcher>,
    /// `None` while the states may show a failed attempt.
    stamp: Option<Txid>,
    hold: Hold,
    closed: Option<Error>,
}

#[derive(Default)]
struct FunctionQueue {
    waiting: VecDeque<u64>,
    /// Answers come in this order.
    running: VecDeque<RunningQuery>,
    dispatched: u64,
    /// The function reads a state of the user's own, which has no old versions.
    unversioned: bool,
}

struct RunningQuery {
    id: u64,
    time: u64,
    stamp: Txid,
    deadline: Instant,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Hold {
    None,
    Draining,
    Held,
}

impl QueryQueue {
    /// After the plan's functions come those for direct reads, one for each of the process's `workers`.
    pub(crate) fn new(plan: &Plan, workers: usize, capacity: usize) -> Self {
        let mut queues: Vec<FunctionQueue> =
            (0..plan.functions.len() + workers).map(|_| FunctionQueue::default()).collect();
        for node in &plan.nodes {
            if let (Flow::Function(function), Some(state)) = (node.flow, node.uses) {
                queues[function].unversioned |= matches!(plan.states[state].storage, Storage::Custom(_));
            }
        }
        let requests = BTreeMap::new();
        Self {
            requests,
            arrivals: 0,
            queues,
            capacity,
            dispatcher: None,
            stamp: None,
            hold: Hold::None,
            closed: None,
        }
    }

    /// Queues a request, or gives it back with the reason.
    pub(crate) fn submit(&mut self, request: Request) -> Result<(), (Request, Error)> {
        if let Some(error) = &self.closed {
            return Err((request, error.clone()));
        }
        if self.requests.len() >= self.capacity {
            let message = format!("{} queries are waiting; try again later", self.capacity);
            return Err((request, Error::new(ErrorKind::Overloaded, message)));
        }
        let function = request.function;
        self.arrivals += 1;
        self.requests.insert(self.arrivals, request);
        self.queues[function].waiting.push_back(self.arrivals);
        self.dispatch(function);
        Ok(())
    }

    /// An attempt has begun.
    pub(crate) fn connect(&mut self, dispatcher: Dispatcher, stamp: Option<Txid>) {
        self.dispatcher = Some(dispatcher);
        if let Some(stamp) = stamp {
            self.announce(stamp, true);
        }
    }

    /// The attempt is over. What was running will start again in the next one.
    pub(crate) fn disconnect(&mut self) {
        self.dispatcher = None;
        self.stamp = None;
        self.hold = Hold::None;
        for queue in &mut self.queues {
            let running =
                queue.running.drain(..).rev().filter(|running| self.requests.contains_key(&running.id));
            running.for_each(|running| queue.waiting.push_front(running.id));
            queue.dispatched = 0;
        }
    }

    /// A batch has committed. If it is not `readable`, queries go on waiting.
    pub(crate) fn announce(&mut self, txid: Txid, readable: bool) {
        self.stamp = Some(txid);
        self.hold = Hold::None;
        self.raise_floor();
        self.stamp.take_if(|_| !readable);
        (0..self.queues.len()).for_each(|function| self.dispatch(function));
    }

    /// Starts no more queries on the user's own states until the next announcement.
    pub(crate) fn hold(&mut self) {
        self.hold = Hold::Draining;
        self.check_hold();
    }

    /// The workers are done with a function's oldest request. Returns it, unless it has timed out, and its stamp.
    /// An abandoned worker of an earlier `epoch` gets nothing.
    pub(crate) fn finish(&mut self, epoch: u64, function: FunctionId) -> Option<(Request, Txid)> {
        self.dispatcher.as_ref().filter(|dispatcher| dispatcher.epoch == epoch)?;
        let RunningQuery { id, stamp, .. } = self.queues[function].running.pop_front()?;
        if Some(stamp) != self.stamp {
            self.raise_floor();
        }
        self.check_hold();
        self.dispatch(function);
        Some((self.requests.remove(&id)?, stamp))
    }

    /// Like [`finish`](Self::finish), for a request that another process has answered, in any order.
    pub(crate) fn finish_one(&mut self, epoch: u64, function: FunctionId, time: u64) -> Option<Request> {
        let running = &mut self.queues.get_mut(function)?.running;
        let answered = running.remove(running.iter().position(|running| running.time == time)?)?;
        running.push_front(answered);
        self.finish(epoch, function).map(|(request, _)| request)
    }

    /// Takes out the requests whose deadlines have passed.
    pub(crate) fn expire(&mut self, now: Instant) -> Vec<Request> {
        let mut expired = Vec::new();
        while let Some(oldest) = self.requests.first_entry().filter(|oldest| oldest.get().deadline <= now) {
            let (id, request) = oldest.remove_entry();
            self.queues[request.function].waiting.pop_front_if(|waiting| *waiting == id);
            expired.push(request);
        }
        expired
    }

    pub(crate) fn next_deadline(&self) -> Option<Instant> {
        self.requests.values().next().map(|oldest| oldest.deadline)
    }

    /// The earliest deadline of a request that the workers still hold, timed out or not.
    pub(crate) fn oldest_running(&self) -> Option<Instant> {
        self.queues.iter().filter_map(|queue| queue.running.front()).map(|running| running.deadline).min()
    }

    /// Refuses every request from now on, and takes out those that are here.
    pub(crate) fn close(&mut self, reason: Error) -> Vec<Request> {
        self.disconnect();
        self.closed = Some(reason);
        std::mem::take(&mut self.requests).into_values().collect()
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.is_some()
    }

    fn dispatch(&mut self, function: FunctionId) {
        let Some(dispatcher) = &self.dispatcher else { return };
        let Some(stamp) = self.stamp else { return };
        let queue = &mut self.queues[function];
        while queue.running.len() < MAX_RUNNING
            && !(queue.unversioned && self.hold != Hold::None)
            && let Some(id) = queue.waiting.pop_front()
        {
            let Some(request) = self.requests.get(&id) else { continue };
            let deadline = request.deadline;
            queue.running.push_back(RunningQuery { id, time: queue.dispatched, stamp, deadline });
            (dispatcher.dispatch)(Dispatch {
                function,
                time: queue.dispatched,
                stamp,
                args: (request.args)(),
                deadline,
            });
            queue.dispatched += 1;
        }
    }

    fn raise_floor(&self) {
        let running =
            self.queues.iter().filter_map(|queue| queue.running.front()).map(|running| running.stamp);
        if let (Some(dispatcher), Some(floor)) = (&self.dispatcher, running.chain(self.stamp).min()) {
            dispatcher.floor.store(floor, Ordering::Release);
        }
    }

    fn check_hold(&mut self) {
        if self.hold == Hold::Draining
            && self.queues.iter().all(|queue| !queue.unversioned || queue.running.is_empty())
        {
            self.hold = Hold::Held;
            self.dispatcher.iter().for_each(|dispatcher| (dispatcher.held)());
        }
    }
}
