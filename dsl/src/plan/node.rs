use std::fmt;
use std::panic::Location;
use std::sync::Arc;

use super::{FunctionId, NodeId, StateId, StreamId};
use crate::exec::Wiring;

/// One operator. All of its inputs have one type.
#[derive(Clone)]
pub struct Node {
    pub verb: &'static str,
    pub name: Option<String>,
    pub location: &'static Location<'static>,
    pub role: NodeRole,
    pub flow: Flow,
    pub inputs: Vec<StreamId>,
    pub outputs: Vec<StreamId>,
    /// The node that receives this one's mail.
    pub posts_to: Option<NodeId>,
    pub mail_from: Vec<NodeId>,
    /// Nodes that must be done with a batch before this one starts on it, though no tuples come from them.
    pub after: Vec<NodeId>,
    /// The node that last decided which workers this one's tuples are on.
    pub home: NodeId,
    /// Those workers, if this node decides.
    pub hosts: Hosts,
    /// The node spreads tuples in a way that `parallelism_hint` may narrow.
    pub takes_hint: bool,
    /// What the node emits depends on each tuple alone, however batches are spread over workers.
    pub per_tuple: bool,
    /// A state that the node uses but does not own. It then starts on a batch only once its worker has finished
    /// the batch before.
    pub uses: Option<StateId>,
    /// The verb's lengths of time, on which the processes of a cluster must agree.
    pub settings: String,
    pub build: Arc<dyn Fn(&mut Wiring<'_>) + Send + Sync>,
}

/// How a node is drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeRole {
    Source,
    Operator,
    State,
    Output,
    /// Half of a verb, or plumbing.
    Hidden,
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
