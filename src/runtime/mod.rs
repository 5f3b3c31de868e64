//! The threads of a running topology. Each row uses only the rows below it.
//!
//! | Files | Job |
//! |---|---|
//! | `supervisor`, `elastic`, `standby` | Run one *attempt* after another, until one stops cleanly or may not be retried |
//! | `attempt`, `follower` | One attempt's event loop: in process 0, and in a cluster's other processes |
//! | `effects`, `leader` | Pass the controller's commands on: to this process's threads, and to the other processes |
//! | `forwarding` | Takes the other processes' queries to process 0 |
//! | `run`, `controls`, `epochs` | What lasts from one attempt to the next |
//! | `feeder`, `worker`, `dataflow`, `writer`, `deadlines` | The threads: spouts, timely, commits and query time-outs |
//! | `shared`, with `queries`, `subscribers`, `backups`, `open_log`, `viewers` and `latch` | What clients share with those threads |
//! | `events` | How the threads report to the event loop |

mod attempt;
#[cfg(feature = "embedded")]
mod backups;
mod controls;
mod dataflow;
pub(crate) mod deadlines;
mod effects;
pub(crate) mod elastic;
mod epochs;
mod events;
mod feeder;
mod follower;
mod forwarding;
mod latch;
mod leader;
#[cfg(feature = "server")]
mod open_log;
mod queries;
mod run;
mod shared;
mod standby;
mod subscribers;
pub(crate) mod supervisor;
#[cfg(feature = "server")]
mod viewers;
mod worker;
mod writer;

pub(crate) use run::Run;
pub(crate) use shared::{Control, Shared};
pub(crate) use subscribers::NextUpdate;
