//! The query queue behind its lock, and the thread that enforces its deadlines.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use leister_dsl::__private::Plan;
use parking_lot::{Condvar, Mutex, MutexGuard};

use super::{Control, Shared};
use crate::config::Settings;
use crate::drpc::{QueryQueue, Request};
use crate::{Error, ErrorKind};

pub(crate) struct Queries {
    pub queue: Mutex<QueryQueue>,
    changed: Condvar,
    /// The deadline thread has no deadline to wait for. At any other time a new query need not wake it.
    thread_idle: AtomicBool,
}

impl Queries {
    pub(crate) fn new(plan: &Plan, settings: &Settings) -> Self {
        let queue = Mutex::new(QueryQueue::new(plan, settings.max_queued_queries));
        Self { queue, changed: Condvar::new(), thread_idle: AtomicBool::new(false) }
    }

    pub(crate) fn submit(&self, request: Request) {
        let submitted = self.queue.lock().submit(request);
        match submitted {
            Err((request, error)) => (request.answer)(Err(error)),
            Ok(()) if self.thread_idle.load(Ordering::Relaxed) => drop(self.changed.notify_one()),
            Ok(()) => {}
        }
    }

    pub(crate) fn close(&self, reason: &Error) {
        let requests = self.queue.lock().close(reason.clone());
        self.changed.notify_one();
        requests.into_iter().for_each(|request| (request.answer)(Err(reason.clone())));
    }
}

/// Runs until the query queue is closed.
pub(crate) fn run(shared: &Shared) {
    let queries = &shared.queries;
    let settings = &shared.settings;
    let message = format!("the query ran past its deadline of {:?}", settings.query_timeout);
    let timeout = Error::new(ErrorKind::Timeout, message);
    let mut queue = queries.queue.lock();
    while !queue.is_closed() {
        let now = Instant::now();
        let expired = queue.expire(now);
        if !expired.is_empty() {
            MutexGuard::unlocked(&mut queue, || {
                expired.into_iter().for_each(|request| (request.answer)(Err(timeout.clone())))
            });
            continue;
        }
        let stuck_at = queue.oldest_running().map(|deadline| deadline + settings.batch_timeout);
        if stuck_at.is_some_and(|stuck_at| stuck_at <= now) {
            shared.ask(Control::Stuck);
        }
        let look_again =
            stuck_at.map(|at| at.max(now + Duration::from_secs(1)).min(now + settings.query_timeout));
        let wake = queue.next_deadline().or(look_again);
        queries.thread_idle.store(wake.is_none(), Ordering::Relaxed);
        match wake {
            Some(wake) => drop(queries.changed.wait_until(&mut queue, wake)),
            None => queries.changed.wait(&mut queue),
        }
    }
}
