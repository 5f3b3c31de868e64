//! The commit protocol. Nothing here starts a thread or reads a clock, so all of it can be simulated from a seed.
//!
//! The [`Coordinator`] decides what happens next, [`Spouts`] cuts batches, the [`Committer`] writes them, and
//! [`recover`] takes the stores over at the start of every attempt.

mod committer;
mod coordinator;
mod head;
mod lane;
mod log;
mod migration;
mod normalize;
mod recovery;
mod sizer;
mod spouts;
mod state_map;

pub(crate) use committer::{Committer, Sealed};
pub(crate) use coordinator::{Command, Coordinator, Event};
pub(crate) use head::{Head, Prepared};
pub(crate) use lane::{Lanes, OtherLanes};
pub(crate) use log::{LogContents, Ownership};
pub(crate) use recovery::{Recovered, recover, recover_custom};
pub(crate) use spouts::{BatchInput, BatchRequest, Spouts};
pub(crate) use state_map::Note;
