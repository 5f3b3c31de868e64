//! The pauses between tries at a busy server.

use std::time::{Duration, Instant};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub(crate) struct Backoff {
    deadline: Instant,
    pause: Duration,
}

impl Backoff {
    pub fn new(timeout: Duration) -> Self {
        Self { deadline: Instant::now() + timeout, pause: FIRST_PAUSE }
    }

    /// Waits, unless the time is up. Says whether to try again.
    pub fn pause(&mut self) -> bool {
        let has_time = Instant::now() + self.pause < self.deadline;
        if has_time {
            std::thread::sleep(self.pause);
            self.pause = (2 * self.pause).min(LONGEST_PAUSE);
        }
        has_time
    }
}
