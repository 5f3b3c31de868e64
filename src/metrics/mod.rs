//! What a running topology is doing, as plain figures.
//!
//! The serialized forms feed the dashboard. They, and the bounds of the histograms' buckets, may change in any release.

mod diagnosis;
mod graph;
mod histogram;
mod hot_keys;
mod lag;
mod mermaid;
mod of_plan;
mod prometheus;
mod recorder;
mod set_aside;
mod snapshot;
mod watermarks;

pub use graph::{Graph, GraphEdge, GraphNode, NodeKind};
pub use histogram::Histogram;
pub(crate) use recorder::Recorder;
pub(crate) use set_aside::describe;
pub use snapshot::{
    BatchTimes, HotKey, Incident, MemberMetrics, Metrics, SetAside, SpoutMetrics, StateMetrics, Status,
    WatermarkMetrics, WorkerMetrics,
};
pub(crate) use watermarks::of_report as watermark_of;
