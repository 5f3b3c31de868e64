//! Many calls to a storage: side by side, and again after a hiccup.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use leister_core::{Error, threads};
use parking_lot::Mutex;

use crate::retry::with_pauses;

/// How many small calls are made at once.
pub(super) const WIDTH: usize = 16;

const PAUSES_MS: [u64; 4] = [2, 20, 200, 600];
const PATIENCE: Duration = Duration::from_secs(5);

/// Rides out throttling. Without it, work of thousands of calls could start over for ever.
pub(super) fn retry<R>(call: impl FnMut() -> Result<R, Error>) -> Result<R, Error> {
    with_pauses(&PAUSES_MS, PATIENCE, call)
}

/// Maps items on up to `width` threads, and keeps their order. After an error, no more are begun.
pub(super) fn side_by_side<I: Sync, R: Send>(
    items: &[I],
    width: usize,
    call: impl Fn(&I) -> Result<R, Error> + Sync,
) -> Result<Vec<R>, Error> {
    let next = AtomicUsize::new(0);
    let outcomes = Mutex::new(Vec::with_capacity(items.len()));
    let work = || {
        loop {
            let index = next.fetch_add(1, Ordering::Relaxed);
            let Some(item) = items.get(index) else { return };
            let outcome = call(item);
            if outcome.is_err() {
                next.fetch_max(items.len(), Ordering::Relaxed);
            }
            outcomes.lock().push((index, outcome));
        }
    };
    thread::scope(|scope| {
        for _ in 1..width.min(items.len()) {
            // If a thread cannot start, the others do its share.
            drop(threads::thread("files").spawn_scoped(scope, work));
        }
        work();
    });
    let mut outcomes = outcomes.into_inner();
    outcomes.sort_unstable_by_key(|&(index, _)| index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
