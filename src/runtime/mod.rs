//! The threads of a running topology.
//!
//! The *supervisor* runs one *attempt* after another. In an attempt it drives the coordinator, while the *feeder*
//! asks the spouts, the *workers* run the timely dataflows, and the *writer* commits. The *janitor* times queries out.

mod attempt;
mod dataflow;
mod feeder;
mod follower;
mod janitor;
mod latch;
mod leader;
mod running;
mod shared;
mod standby;
mod supervisor;
mod worker;
mod writer;

pub use running::{Running, Start};
pub(crate) use shared::{Control, Shared};

use std::time::{SystemTime, UNIX_EPOCH};

use crate::{Error, ErrorKind};

/// Milliseconds since 1970.
fn now() -> i64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as i64)
}

pub(crate) fn thread(role: &str) -> std::thread::Builder {
    std::thread::Builder::new().name(format!("leister-{role}"))
}

pub(crate) fn no_thread(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Config, format!("a thread cannot be started: {cause}; use fewer workers"))
}
