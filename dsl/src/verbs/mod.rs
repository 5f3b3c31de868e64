//! The verbs of [`Topology`](crate::Topology) and [`Stream`](crate::Stream), a family to a file.

mod drpc;
mod per_batch;
mod per_tuple;
mod routing;
mod select;
mod several;
mod sink;
mod sources;
mod tick;

pub use drpc::Function;
pub use per_tuple::rejects;
pub use routing::Partition;
