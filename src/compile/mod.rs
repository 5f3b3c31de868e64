//! From a plan to a job: its checks, its stages and its stores.

mod bind;
mod exactness;
mod fingerprint;
mod job;
mod layout;
mod schedule;

pub(crate) use bind::Stores;
pub(crate) use fingerprint::stored_word;
pub(crate) use job::{Job, Replay, Stored, index_of, map_of};
pub(crate) use schedule::{BATCHES, FlowId, Schedule};
