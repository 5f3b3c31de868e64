//! A spout and stores that a test controls, and a count to run on them.

mod rig;
mod source;
mod store;
pub mod tamper;
mod tap;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

pub use harness::{eventually, scaled};
use leister::{Error, ErrorKind, Pending};
pub use rig::{Counting, PATHS, Path, Rig};
pub use source::{Source, Tuple};
pub use tap::{Applied, Step, Verdict};

pub type Counts = BTreeMap<u32, u64>;

pub fn seed() -> u64 {
    std::env::var("LEISTER_SEED").map_or(0, |seed| seed.parse().unwrap())
}

/// Like [`Pending::wait`], but a hang fails the test.
#[track_caller]
pub fn wait<T>(pending: Pending<T>) -> Result<T, Error> {
    eventually("the topology answers", || pending.is_ready());
    pending.wait()
}

/// Panics without the panic hook, which would print.
pub fn panic_quietly(message: &str) -> ! {
    std::panic::resume_unwind(Box::new(message.to_owned()))
}

#[track_caller]
pub fn assert_error(error: &Error, kind: ErrorKind, parts: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    parts.iter().for_each(|part| assert!(error.to_string().contains(part), "no `{part}` in: {error}"));
}

/// Holds the threads that come to it until it is opened.
#[derive(Clone, Default)]
pub struct Gate {
    reached: Arc<AtomicBool>,
    open: Arc<AtomicBool>,
}

impl Gate {
    pub fn pass(&self) {
        self.reached.store(true, Ordering::SeqCst);
        eventually("the gate opens", || self.open.load(Ordering::SeqCst));
    }

    /// Holds only the first thread that comes.
    pub fn hold_first(&self) {
        if !self.reached.swap(true, Ordering::SeqCst) {
            self.pass();
        }
    }

    #[track_caller]
    pub fn wait_until_reached(&self) {
        eventually("a thread is at the gate", || self.reached.load(Ordering::SeqCst));
    }

    pub fn open(&self) {
        self.open.store(true, Ordering::SeqCst);
    }

    /// Opens the gate when the guard goes, so that a failed assertion does not leave a topology unable to stop.
    pub fn guard(&self) -> impl Drop + use<> {
        struct Guard(Gate);

        impl Drop for Guard {
            fn drop(&mut self) {
                self.0.open();
            }
        }

        Guard(self.clone())
    }
}
