//! Keeps the server up until an open dashboard has seen the error that ends the job.

use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// A dashboard asks once a second. After this long without a request, none is taken to be open.
const PATIENCE: Duration = Duration::from_secs(5);
/// Long enough for each of several to ask.
const ROUND: Duration = Duration::from_millis(1500);

#[derive(Default)]
pub(crate) struct Viewers {
    last_request: Mutex<Option<Instant>>,
    asked: Condvar,
}

impl Viewers {
    /// Called before the figures are taken.
    pub(crate) fn note_request(&self) {
        *self.last_request.lock() = Some(Instant::now());
        self.asked.notify_all();
    }

    /// Returns at once if no dashboard is open.
    pub(crate) fn wait_until_told(&self) {
        let ended = Instant::now();
        let mut last = self.last_request.lock();
        if last.is_some_and(|last| last.elapsed() < PATIENCE) {
            self.asked.wait_while_until(&mut last, |last| *last < Some(ended), ended + PATIENCE);
            drop(last);
            std::thread::sleep(ROUND.saturating_sub(ended.elapsed()));
        }
    }
}
