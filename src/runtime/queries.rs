//! The query queue behind its lock. Answers are given outside of the lock, since they run the user's code.

use std::sync::atomic::{AtomicBool, Ordering};

use leister_dsl::__private::Plan;
use parking_lot::{Condvar, Mutex};

use crate::Error;
use crate::config::Settings;
use crate::drpc::{QueryQueue, Request};

pub(crate) struct Queries {
    pub queue: Mutex<QueryQueue>,
    /// Wakes the deadline thread.
    pub(super) changed: Condvar,
    /// The deadline thread has no deadline to wait for. At any other time a new query need not wake it.
    pub(super) thread_idle: AtomicBool,
}

impl Queries {
    pub(crate) fn new(plan: &Plan, settings: &Settings) -> Self {
        let queue = Mutex::new(QueryQueue::new(plan, settings.workers, settings.max_queued_queries));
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
