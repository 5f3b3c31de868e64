//! Indexes into the lists of a plan.

pub type NodeId = usize;
pub type StreamId = usize;
pub type SpoutId = usize;
pub type StateId = usize;
pub type SinkId = usize;
pub type FunctionId = usize;
