//! The commit protocol. Nothing here starts a thread or reads a clock, so all of it can be simulated from a seed.
//!
//! [`recover`] takes the stores over at the start of every attempt. The coordinator then decides what happens next, and
//! the [`Controller`] carries that out: the [`Feeder`] gets batches from the [`Spouts`], and the [`Writer`] commits them.
//! When an attempt fails, the [`RetryPolicy`] says whether there is another.

mod alignment;
mod committer;
mod controller;
mod coordinator;
mod feeder;
mod fill;
mod head;
mod history;
mod import;
mod lane;
mod loading;
mod log;
mod migration;
mod normalize;
mod notes;
mod recovery;
mod restore;
mod retry;
mod sizer;
mod spouts;
mod state_map;
mod tidy;
mod views;
mod writer;

pub(crate) use committer::{Committer, Sealed};
pub(crate) use controller::{Controller, Effects, Progress};
pub(crate) use coordinator::Event;
pub(crate) use feeder::{Feeder, FeederTask, Polled};
pub(crate) use head::{Head, Prepared};
pub(crate) use lane::{LaneTask, Lanes, OtherLanes};
pub(crate) use log::{LogContents, Ownership};
pub(crate) use recovery::{Recovered, recover, recover_custom};
pub(crate) use restore::note_restore;
pub(crate) use retry::RetryPolicy;
pub(crate) use spouts::{BatchInput, BatchRequest, Spouts};
pub(crate) use state_map::Note;
pub(crate) use writer::{Writer, WriterTask};
