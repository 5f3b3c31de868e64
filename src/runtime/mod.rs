//! The threads of a running topology.
//!
//! The *supervisor* runs one *attempt* after another. In an attempt it drives the coordinator, while the *feeder*
//! asks the spouts, the *workers* run the timely dataflows, and the *writer* commits. The *deadline thread* times queries out.

mod attempt;
#[cfg(feature = "embedded")]
mod backups;
mod dataflow;
pub(crate) mod deadlines;
mod feeder;
mod follower;
mod latch;
mod leader;
mod shared;
mod standby;
mod subscribers;
mod supervisor;
mod worker;
mod writer;

#[cfg(feature = "embedded")]
pub(crate) use backups::Backups;
pub(crate) use shared::{Control, Shared};
pub(crate) use subscribers::{NextUpdate, Subscribers};
pub(crate) use supervisor::Supervisor;

use crate::threads::{no_thread, thread};
use crate::time::Timestamp;

/// Milliseconds since 1970.
fn now() -> i64 {
    Timestamp::from(std::time::SystemTime::now()).as_millis()
}
