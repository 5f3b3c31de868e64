//! The threads of a running topology.
//!
//! The *supervisor* runs one *attempt* after another. In an attempt it drives the coordinator, while the *feeder*
//! asks the spouts, the *workers* run the timely dataflows, and the *writer* commits. The *janitor* times queries out.

mod attempt;
#[cfg(feature = "embedded")]
mod backups;
mod dataflow;
mod feeder;
mod follower;
pub(crate) mod janitor;
mod latch;
mod leader;
mod shared;
mod standby;
mod supervisor;
mod watchers;
mod worker;
mod writer;

#[cfg(feature = "embedded")]
pub(crate) use backups::Backups;
pub(crate) use shared::{Control, Shared};
pub(crate) use supervisor::Supervisor;
pub(crate) use watchers::{Turn, Watchers};

use crate::threads::{no_thread, thread};
use crate::time::Timestamp;

/// Milliseconds since 1970.
fn now() -> i64 {
    Timestamp::from(std::time::SystemTime::now()).as_millis()
}
