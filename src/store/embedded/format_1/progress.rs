//! Saying that a conversion is still at work.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const INTERVAL: Duration = Duration::from_secs(1);

/// It counts reads of the old file, so that it covers redb's check as well as the copy.
pub struct Progress {
    location: String,
    /// The bytes read, and the time of the last message.
    state: Mutex<(u64, Instant)>,
}

impl Progress {
    pub fn new(location: &str) -> Self {
        Self { location: location.into(), state: Mutex::new((0, Instant::now())) }
    }

    pub fn add(&self, bytes: usize) {
        let (read, last) = &mut *self.state.lock();
        *read += bytes as u64;
        if last.elapsed() >= INTERVAL {
            *last = Instant::now();
            tracing::info!("{}: still converting the data; {} MiB read", self.location, *read >> 20);
        }
    }
}
