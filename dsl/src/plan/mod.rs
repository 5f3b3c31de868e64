//! The graph that the verbs build, with every tuple type erased.

mod connectors;
mod followed;
mod graph;
mod node;
mod state;
mod verb;

pub use connectors::{AnyCut, AnySink, AnySpout, Slice};
pub(crate) use connectors::{ErasedSink, ErasedSpout};
pub use followed::Followable;
pub use graph::{Declarations, FunctionDef, Named, Observing, Plan, Reply, StreamDef};
pub use node::{Flow, Hosts, Inbound, Node, NodeRole, Port, Traits};
pub use state::{
    CustomStates, CustomTraits, Dues, RowFormat, STREAM_VIEW, Seed, StateDef, StateRecover, Storage,
    StoredState, view_progress,
};
pub use verb::Verb;
