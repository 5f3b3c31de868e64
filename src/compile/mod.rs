//! From a plan to what runs: its checks, its stages, and one worker's copy of them.

mod exactness;
mod job;
mod pipeline;
mod schedule;
mod stage;

pub(crate) use job::{Job, Replay, Stored, Stores};
pub(crate) use pipeline::{Letter, Outcome, Pipeline};
pub(crate) use schedule::{BATCHES, FlowId, Schedule};
