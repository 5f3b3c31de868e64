//! What a running topology is doing, as plain figures.

mod graph;
mod histogram;
mod mermaid;
mod prometheus;
mod recorder;
mod snapshot;

pub use graph::{Graph, GraphEdge, GraphNode, NodeKind};
pub use histogram::Histogram;
pub(crate) use recorder::Recorder;
pub use snapshot::{BatchTimes, Incident, Metrics, SpoutMetrics, StateMetrics, Status};
