//! The graph that the verbs build, with every tuple type erased. No part of the public API.

mod connectors;
mod draft;
mod node;

use std::collections::BTreeSet;
use std::sync::Arc;

pub use connectors::{AnyCut, AnySink, AnySpout, Connectors, Slice};
pub(crate) use connectors::{ErasedSink, ErasedSpout};
pub(crate) use draft::check_name;
pub use draft::{Draft, Mail};
pub use node::{Flow, Hosts, Node, NodeRole};

use crate::Error;
use crate::exec::{AnyValue, StreamType};
use crate::state::{CustomStates, StoredState};

pub type NodeId = usize;
pub type StreamId = usize;
pub type SpoutId = usize;
pub type StateId = usize;
pub type SinkId = usize;
pub type FunctionId = usize;

#[derive(Clone, Default)]
pub struct Plan {
    pub name: String,
    /// In order of creation, so a stream always runs from an earlier node to a later one.
    pub nodes: Vec<Node>,
    pub streams: Vec<StreamDef>,
    pub spouts: Vec<Named>,
    pub states: Vec<StateDef>,
    pub sinks: Vec<Named>,
    pub functions: Vec<FunctionDef>,
    pub declarations: Declarations,
    /// Some operator follows the clock or event time, and so needs batches that hold no input.
    pub timed: bool,
    /// By the type of the tuples, a [`WireCodec`](crate::exec::WireCodec) that replaces the default.
    pub wire_codecs: hashbrown::HashMap<std::any::TypeId, Arc<dyn std::any::Any + Send + Sync>>,
    /// Misuse that types could not catch. `start` reports it.
    pub errors: Vec<Error>,
}

#[derive(Clone)]
pub struct StreamDef {
    pub source: NodeId,
    pub tuples: StreamType,
}

#[derive(Clone)]
pub struct Named {
    pub name: String,
    pub node: NodeId,
}

#[derive(Clone)]
pub struct StateDef {
    pub name: String,
    pub node: NodeId,
    pub storage: Storage,
}

/// Who keeps a state's data.
#[derive(Clone)]
pub enum Storage {
    /// The engine, in a store.
    Engine(StoredState),
    /// The user's own [`State`](crate::state::State).
    Custom(Arc<dyn CustomStates>),
    /// Nobody: it is given, or rebuilt at every start.
    Memory,
}

#[derive(Clone)]
pub struct FunctionDef {
    /// `None` for the functions behind typed reads.
    pub name: Option<String>,
    pub node: NodeId,
    pub parse: fn(&str) -> Result<AnyValue, Error>,
    pub reply: Option<Reply>,
}

#[derive(Clone, Copy)]
pub struct Reply {
    pub node: NodeId,
    /// Turns a `Vec` of rows into JSON of at most so many bytes.
    pub to_json: fn(AnyValue, usize) -> Result<String, Error>,
}

/// What the user has said about differences between this topology and its stored data, and about its guarantee.
#[derive(Clone, Default)]
pub struct Declarations {
    pub added_states: BTreeSet<String>,
    pub dropped_states: BTreeSet<String>,
    /// Old name, new name.
    pub renamed_states: Vec<(String, String)>,
    pub added_spouts: BTreeSet<String>,
    pub renamed_spouts: Vec<(String, String)>,
    pub dropped_sinks: BTreeSet<String>,
    pub inexact: bool,
}

impl Plan {
    /// Whether any node reads the stream.
    pub fn is_read(&self, stream: StreamId) -> bool {
        self.nodes.iter().any(|node| node.inputs.contains(&stream))
    }

    /// The nodes that feed `node` directly, by stream or by mail.
    pub fn parents(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let node = &self.nodes[node];
        node.inputs.iter().map(|&stream| self.streams[stream].source).chain(node.mail_from.iter().copied())
    }

    /// Every node whose tuples can reach `node`.
    pub fn ancestors(&self, node: NodeId) -> BTreeSet<NodeId> {
        let mut found = BTreeSet::new();
        let mut open = vec![node];
        while let Some(node) = open.pop() {
            open.extend(self.parents(node).filter(|&parent| found.insert(parent)));
        }
        found
    }
}
