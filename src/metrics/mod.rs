//! What a running topology is doing, as plain figures.
//!
//! The serialized forms feed the dashboard. They, and the bounds of the histograms' buckets, may change in any release.

mod graph;
mod histogram;
mod mermaid;
mod of_plan;
mod prometheus;
mod recorder;
mod snapshot;

pub use graph::{Graph, GraphEdge, GraphNode, NodeKind};
pub use histogram::Histogram;
pub(crate) use recorder::Recorder;
pub use snapshot::{BatchTimes, Incident, Metrics, SpoutMetrics, StateMetrics, Status};
