//! The thread that times queries out.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use super::{Control, Shared};
use crate::{Error, ErrorKind};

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
