//! Adding nodes to a topology's plan. None of this is generic, so it is compiled once and not for each verb of a job.

use std::fmt::{self, Display};
use std::panic::Location;
use std::sync::Arc;

use parking_lot::{MappedMutexGuard, MutexGuard};

use crate::exec::{Idle, Operator};
use crate::ids::{NodeId, StateId, StreamId};
use crate::plan::{Flow, Hosts, Inbound, Node, NodeRole, StateDef, Storage, StreamDef, Traits, Verb};
use crate::shard::EntryType;
use crate::topology::{Topology, check_name};
use crate::tuples::{Tuples, WireCodec};
use crate::{Error, ErrorKind};

/// A node that a verb is putting together.
#[derive(Clone)]
pub struct Draft {
    pub(crate) topology: Topology,
    pub(crate) id: NodeId,
}

impl Draft {
    #[track_caller]
    pub(crate) fn new(topology: &Topology, verb: Verb, flow: Flow) -> Self {
        let mut plan = topology.plan();
        let id = plan.nodes.len();
        plan.nodes.push(Node {
            verb,
            name: None,
            location: Location::caller(),
            role: NodeRole::Operator,
            internal: false,
            traits: Traits::default(),
            flow,
            inputs: Vec::new(),
            outputs: Vec::new(),
            sends_to: None,
            inbound: None,
            after: Vec::new(),
            placed_by: id,
            hosts: Hosts::All,
            takes_hint: false,
            keeps_fork_order: false,
            is_projection: false,
            uses: None,
            parameters: String::new(),
        });
        topology.runnable().iter_mut().for_each(|runnable| runnable.operators.push(Arc::new(Idle)));
        Self { topology: topology.clone(), id }
    }

    /// Adds a node that reads one of this node's streams.
    #[track_caller]
    pub(crate) fn reader(&self, stream: StreamId, verb: Verb) -> Self {
        let reader = Self::new(&self.topology, verb, self.flow());
        let placed_by = self.lock().placed_by;
        let mut node = reader.lock();
        node.inputs.push(stream);
        node.placed_by = placed_by;
        drop(node);
        reader
    }

    /// Adds the node at the other end of this node's exchange.
    #[track_caller]
    pub(crate) fn receiver(&self, verb: Verb, hosts: Hosts, codec: WireCodec) -> Self {
        let receiver = Self::new(&self.topology, verb, self.flow());
        receiver.lock().inbound = Some(Inbound { sender: self.id, codec });
        receiver.lock().hosts = hosts;
        self.lock().sends_to = Some(receiver.id);
        receiver
    }

    /// It locks the whole plan, so no other node can be reached meanwhile.
    pub(crate) fn lock(&self) -> MappedMutexGuard<'_, Node> {
        MutexGuard::map(self.topology.plan(), |plan| &mut plan.nodes[self.id])
    }

    pub(crate) fn role(self, role: NodeRole) -> Self {
        self.lock().role = role;
        self
    }

    pub(crate) fn internal(self) -> Self {
        self.lock().internal = true;
        self
    }

    pub(crate) fn traits(self, traits: Traits) -> Self {
        self.lock().traits = traits;
        self
    }

    pub(crate) fn flow(&self) -> Flow {
        self.lock().flow
    }

    pub(crate) fn hosts(&self) -> Hosts {
        self.topology.plan().hosts(self.id)
    }

    /// Has the node wait until `other` is done with each batch.
    pub(crate) fn after(&self, other: NodeId) {
        self.lock().after.push(other);
    }

    /// Says what the node does.
    pub(crate) fn run(&self, operator: Box<dyn Operator>) {
        if let Some(runnable) = &mut *self.topology.runnable() {
            runnable.operators[self.id] = operator.into();
        }
    }

    /// Adds the next output, and gives its stream and its index.
    pub(crate) fn add_output(
        &self,
        new_list: fn() -> Box<dyn Tuples>,
        list_length: usize,
    ) -> (StreamId, usize) {
        let plan = &mut *self.topology.plan();
        plan.streams.push(StreamDef {
            source: self.id,
            new_list,
            list_length,
            fork: None,
            is_side_output: false,
            label: None,
        });
        let outputs = &mut plan.nodes[self.id].outputs;
        outputs.push(plan.streams.len() - 1);
        (plan.streams.len() - 1, outputs.len() - 1)
    }

    /// Gives the node a name that ties it to stored data. No other node of its role may have it.
    pub(crate) fn store_name(&self, name: &str) {
        let is_function = |node: &Node| matches!(node.flow, Flow::Function(_));
        let plan = self.topology.plan();
        let own = &plan.nodes[self.id];
        let rivals =
            plan.nodes.iter().filter(|node| node.role == own.role && is_function(node) == is_function(own));
        let taken = { rivals }.any(|node| node.name.as_deref() == Some(name));
        drop(plan);
        self.lock().name = Some(name.to_owned());
        if let Err(cause) = check_name(name) {
            self.misuse(cause);
        } else if taken {
            self.misuse("the name is already in use; choose another");
        }
    }

    /// Makes the node the owner of a new state.
    pub(crate) fn add_state(
        &self,
        name: &str,
        storage: Storage,
        entries: Option<Box<dyn EntryType>>,
    ) -> StateId {
        self.lock().role = NodeRole::State;
        self.store_name(name);
        let states = &mut self.topology.plan().states;
        states.push(StateDef {
            name: name.to_owned(),
            node: self.id,
            storage,
            entries: entries.map(Arc::from),
            row_format: None,
        });
        states.len() - 1
    }

    /// Says that the node reads the state that `owner` keeps.
    pub(crate) fn uses(&self, owner: &Draft, state: StateId) -> bool {
        let shares = self.shares_topology(owner);
        self.lock().uses = shares.then_some(state);
        shares
    }

    /// Has `start` refuse the topology, naming this node.
    pub(crate) fn misuse(&self, cause: impl Display) {
        let mut plan = self.topology.plan();
        let error = Error::new(ErrorKind::Topology, cause).at(&plan.nodes[self.id]);
        plan.errors.push(error);
    }

    /// Refuses the node on a DRPC stream.
    pub(crate) fn batches_only(&self) {
        if self.flow() != Flow::Batches {
            self.misuse("a query changes nothing, so this needs a stream that comes from a spout");
        }
    }

    /// Whether `other` is of this topology. If not, the node is refused.
    pub(crate) fn shares_topology(&self, other: &Draft) -> bool {
        let same = self.topology.is(&other.topology);
        if !same {
            self.misuse("its stream or state belongs to another topology");
        }
        same
    }

    /// For the `Debug` of a handle.
    pub(crate) fn describe(&self, f: &mut fmt::Formatter<'_>, opening: &str) -> fmt::Result {
        write!(f, "{opening}{})", self.lock())
    }
}
