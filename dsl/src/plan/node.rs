use std::fmt;
use std::marker::PhantomData;
use std::panic::Location;

use super::verb::Verb;
use crate::ids::{FunctionId, NodeId, StateId, StreamId};
use crate::tuples::WireCodec;

/// One operator. All of its inputs have one type.
#[derive(Clone)]
pub struct Node {
    pub verb: Verb,
    pub name: Option<String>,
    pub location: &'static Location<'static>,
    pub role: NodeRole,
    /// The user did not write it: it is a part of a verb that has another node too.
    pub internal: bool,
    pub traits: Traits,
    pub flow: Flow,
    pub inputs: Vec<StreamId>,
    pub outputs: Vec<StreamId>,
    /// The other end of the exchange that this node sends into.
    pub sends_to: Option<NodeId>,
    pub inbound: Option<Inbound>,
    /// Nodes that must be done with a batch before this one starts on it, though no tuples come from them.
    pub after: Vec<NodeId>,
    /// The node that last decided which workers this one's tuples are on.
    pub placed_by: NodeId,
    /// Those workers, if this node decides.
    pub hosts: Hosts,
    /// The node spreads tuples in a way that `parallelism_hint` may narrow.
    pub takes_hint: bool,
    /// The node keeps the order that its inputs' tuples had in a stream that they both come from.
    pub keeps_fork_order: bool,
    /// It only reshapes tuples, so it gets none unless something reads it.
    pub is_projection: bool,
    /// A state that the node uses but does not own. It then starts on a batch only once its worker has finished
    /// the batch before.
    pub uses: Option<StateId>,
    /// The verb's lengths of time, on which the processes of a cluster must agree.
    pub parameters: String,
}

/// The exchange that a node receives from.
#[derive(Clone, Copy)]
pub struct Inbound {
    pub sender: NodeId,
    pub codec: WireCodec,
}

/// What the rules of a plan may assume of a node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    /// A fold of its output is the same however a batch is spread over the workers, and so on a replay.
    pub repeatable: bool,
    /// Its output leaves while the spout's piece is being read, so it is known which partition each tuple is from.
    pub keeps_partitions: bool,
}

impl Traits {
    /// What it emits depends on each tuple alone.
    pub const PER_TUPLE: Self = Self { repeatable: true, keeps_partitions: true };
    pub const REPEATABLE: Self = Self { repeatable: true, keeps_partitions: false };
    pub const KEEPS_PARTITIONS: Self = Self { repeatable: false, keeps_partitions: true };
}

/// One output of a node, with the type of its tuples.
pub struct Port<T> {
    pub(crate) index: usize,
    tuples: PhantomData<fn(T)>,
}

impl<T> Port<T> {
    pub(crate) fn new(index: usize) -> Self {
        Self { index, tuples: PhantomData }
    }
}

impl<T> Clone for Port<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Port<T> {}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeRole {
    Source,
    Operator,
    State,
    Output,
}

/// What drives a node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    Batches,
    Function(FunctionId),
    /// Nothing: a static state.
    None,
}

/// Which workers hold a stream's tuples.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Hosts {
    All,
    AtMost(usize),
    First,
    /// One, which changes from batch to batch.
    ByTxid,
}

impl fmt::Display for Node {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "`{}`", self.verb)?;
        if let Some(name) = &self.name {
            write!(f, " \"{name}\"")?;
        }
        write!(f, " at {}:{}", self.location.file(), self.location.line())
    }
}
