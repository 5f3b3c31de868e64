//! The verbs of [`Topology`](crate::Topology) and [`Stream`](crate::Stream), a family to a file.

mod cartesian;
mod drpc;
mod exchange;
mod fold;
mod per_batch;
mod per_chunk;
mod per_group;
mod per_tuple;
mod rejects;
mod routing;
mod sample;
mod select;
mod several;
mod shell_bolt;
mod sink;
mod sources;
mod tick;

pub use drpc::Function;
#[cfg(feature = "views")]
pub(crate) use per_tuple::each_of;
pub(crate) use rejects::{Rejects, note_rejected_key};
