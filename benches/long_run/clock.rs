//! How far the run has come, and whether its threads should go on.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;

pub struct Clock {
    began: Instant,
    length: Duration,
    stopped: AtomicBool,
}

struct StopOnDrop<'a>(&'a Clock);

impl Drop for StopOnDrop<'_> {
    fn drop(&mut self) {
        self.0.stopped.store(true, SeqCst);
    }
}

impl Clock {
    pub fn start(length: Duration) -> Self {
        Self { began: Instant::now(), length, stopped: AtomicBool::new(false) }
    }

    /// From 0 to 1.
    pub fn progress(&self) -> f64 {
        self.began.elapsed().div_duration_f64(self.length).min(1.0)
    }

    /// From 0 to 9.
    pub fn tenth(&self) -> usize {
        ((self.progress() * 10.0) as usize).min(9)
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(SeqCst)
    }

    /// Stops the other threads when `work` ends, even by a panic.
    pub fn stop_after(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let _stop = StopOnDrop(self);
        work()
    }

    pub fn repeat(&self, pause: Duration, mut step: impl FnMut() -> Result<()>) -> Result<()> {
        self.stop_after(|| {
            while !self.is_stopped() {
                step()?;
                sleep(pause);
            }
            Ok(())
        })
    }
}

/// Like `harness::eventually`, but it asks seldom, and gives an error.
pub fn wait_until<T>(what: &str, mut found: impl FnMut() -> Result<Option<T>>) -> Result<T> {
    let deadline = Instant::now() + harness::PATIENCE;
    loop {
        if let Some(found) = found()? {
            return Ok(found);
        }
        anyhow::ensure!(Instant::now() < deadline, "gave up waiting until {what}");
        sleep(Duration::from_millis(250));
    }
}
