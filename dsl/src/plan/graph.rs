use std::any::{Any, TypeId};
use std::collections::BTreeSet;

use super::node::{Flow, Hosts, Node};
use super::state::{StateDef, Storage};
use crate::ids::{FunctionId, NodeId, StateId, StreamId};
use crate::tuples::{AnyValue, Fork, Tuples, ValueCodec, WireCodec};
use crate::{Error, Rejected};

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
    /// Each durable view, with its version, and a state that it reads.
    pub view_sources: Vec<(String, StateId)>,
    /// The states whose spouts are read before all others.
    pub loaded_first: Vec<StateId>,
    /// The states that clients can read.
    pub followable: Vec<super::followed::Followable>,
    pub declarations: Declarations,
    /// Some operator follows the clock or event time, and so needs batches that hold no input.
    pub timed: bool,
    /// By the type of the tuples, a codec that replaces the default.
    pub wire_codecs: hashbrown::HashMap<TypeId, WireCodec>,
    /// Misuse that types could not catch. `start` reports it.
    pub errors: Vec<Error>,
    pub observing: Observing,
}

/// What an operator may see of the users' data.
#[derive(Clone, Copy, Default)]
pub struct Observing {
    pub hot_keys: bool,
    pub tuple_text: bool,
    /// The function that reads any state as text.
    pub browser: Option<FunctionId>,
    pub describe: Option<Describe>,
}

/// Gives the text and place of a tuple, if it is of one of the connectors' types.
type Describe = fn(&dyn Any) -> Option<Rejected<String>>;

#[derive(Clone)]
pub struct StreamDef {
    pub source: NodeId,
    pub new_list: fn() -> Box<dyn Tuples>,
    pub(crate) list_length: usize,
    pub fork: Option<Fork>,
    /// It holds only the tuples that its node rejects or finds late.
    pub is_side_output: bool,
    /// What tells it from its node's other outputs.
    pub label: Option<&'static str>,
}

#[derive(Clone)]
pub struct Named {
    pub name: String,
    pub node: NodeId,
}

#[derive(Clone)]
pub struct FunctionDef {
    /// `None` for the functions behind typed reads.
    pub name: Option<String>,
    pub node: NodeId,
    pub parse: fn(&str) -> Result<AnyValue, Error>,
    pub argument: ValueCodec,
    pub reply: Option<Reply>,
}

#[derive(Clone, Copy)]
pub struct Reply {
    pub node: NodeId,
    /// Turns a `Vec` of rows into JSON of at most so many bytes.
    pub to_json: fn(AnyValue, usize) -> Result<String, Error>,
    pub rows: ValueCodec,
}

/// What the user has said about differences between this topology and its stored data, and about its guarantee.
#[derive(Clone, Default)]
pub struct Declarations {
    pub added_states: BTreeSet<String>,
    pub filled_states: BTreeSet<String>,
    pub dropped_states: BTreeSet<String>,
    /// Old name, new name.
    pub renamed_states: Vec<(String, String)>,
    pub added_spouts: BTreeSet<String>,
    pub renamed_spouts: Vec<(String, String)>,
    pub dropped_sinks: BTreeSet<String>,
    pub inexact: bool,
    pub description: Option<String>,
    /// The description that the stored data may have instead.
    pub replaced_description: Option<String>,
}

impl Plan {
    /// Whether any node reads the stream.
    pub fn is_read(&self, stream: StreamId) -> bool {
        self.nodes.iter().any(|node| node.inputs.contains(&stream) && self.is_used(node))
    }

    fn is_used(&self, node: &Node) -> bool {
        !node.is_projection || node.outputs.iter().any(|&output| self.is_read(output))
    }

    /// The nodes that read a stream, in the order that they were added. One that reads it twice comes twice.
    pub fn readers(&self, stream: StreamId) -> impl Iterator<Item = NodeId> {
        let readers = self
            .nodes
            .iter()
            .enumerate()
            .filter(move |(_, node)| node.inputs.contains(&stream) && self.is_used(node));
        readers.flat_map(move |(id, node)| {
            node.inputs.iter().filter(move |&&input| input == stream).map(move |_| id)
        })
    }

    /// The nodes that feed `node` directly, by a stream or an exchange.
    pub fn parents(&self, node: NodeId) -> impl Iterator<Item = NodeId> {
        let node = &self.nodes[node];
        let sender = node.inbound.map(|inbound| inbound.sender);
        node.inputs.iter().map(|&stream| self.streams[stream].source).chain(sender)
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

    /// The workers that a node's input is on.
    pub fn hosts(&self, node: NodeId) -> Hosts {
        self.nodes[self.nodes[node].placed_by].hosts
    }

    /// The codec of the exchange that a node receives from.
    pub(crate) fn wire_codec(&self, node: NodeId) -> Option<WireCodec> {
        let default = self.nodes[node].inbound?.codec;
        Some(self.wire_codecs.get(&default.tuple).copied().unwrap_or(default))
    }

    /// Whether the state is complete, even as of the batch before, only once an attempt's first batch has filled it.
    pub fn is_derived(&self, state: StateId) -> bool {
        let state = &self.states[state];
        matches!(state.storage, Storage::Memory) && self.nodes[state.node].flow == Flow::Batches
    }

    /// Whether every attempt needs a batch before it answers queries.
    pub fn rebuilds(&self) -> bool {
        !self.view_sources.is_empty() || (0..self.states.len()).any(|state| self.is_derived(state))
    }
}
