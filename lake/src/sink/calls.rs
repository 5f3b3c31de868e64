//! Many calls to a storage: side by side, and again after a hiccup.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use leister_core::{Error, ErrorKind};
use parking_lot::Mutex;

/// How many small calls are made at once.
pub(super) const WIDTH: usize = 16;

const PAUSES: [Duration; 4] = [
    Duration::from_millis(2),
    Duration::from_millis(20),
    Duration::from_millis(200),
    Duration::from_millis(600),
];

/// A call that has failed for longer than this has met an outage, which the engine waits out.
const PATIENCE: Duration = Duration::from_secs(5);

/// Rides out throttling. Without it, work of thousands of calls could start over for ever.
pub(super) fn retry<R>(mut call: impl FnMut() -> Result<R, Error>) -> Result<R, Error> {
    let began = Instant::now();
    for pause in PAUSES {
        match call() {
            Err(error) if error.kind() == ErrorKind::Unavailable && began.elapsed() < PATIENCE => {
                thread::sleep(pause);
            }
            outcome => return outcome,
        }
    }
    call()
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
            drop(thread::Builder::new().name("leister-files".to_owned()).spawn_scoped(scope, work));
        }
        work();
    });
    let mut outcomes = outcomes.into_inner();
    outcomes.sort_unstable_by_key(|&(index, _)| index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
