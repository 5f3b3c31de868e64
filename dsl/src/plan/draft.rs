use std::fmt::Display;
use std::marker::PhantomData;
use std::panic::Location;
use std::sync::Arc;

use super::{Flow, Hosts, Node, NodeId, NodeRole, Plan, StreamDef};
use crate::exec::{Step, StreamType, Wiring};
use crate::{Data, Error, ErrorKind, Stream, Topology};

const MAX_NAME_BYTES: usize = 48;

/// A node that a verb is putting together.
#[derive(Clone)]
pub struct Draft {
    pub topology: Topology,
    pub id: NodeId,
}

/// The tuples that a node posts, before a node to receive them is added.
pub struct Mail<T> {
    sender: Draft,
    hosts: Hosts,
    tuples: PhantomData<fn() -> T>,
}

impl Draft {
    #[track_caller]
    pub fn new(topology: &Topology, verb: &'static str, flow: Flow) -> Self {
        let location = Location::caller();
        let id = topology.edit(|plan| {
            let id = plan.nodes.len();
            plan.nodes.push(Node {
                verb,
                name: None,
                location,
                role: NodeRole::Operator,
                flow,
                inputs: Vec::new(),
                outputs: Vec::new(),
                posts_to: None,
                mail_from: Vec::new(),
                after: Vec::new(),
                home: id,
                hosts: Hosts::All,
                takes_hint: false,
                per_tuple: false,
                uses: None,
                settings: String::new(),
                build: Arc::new(|_| {}),
            });
            id
        });
        Self { topology: topology.clone(), id }
    }

    pub fn edit<R>(&self, edit: impl FnOnce(&mut Node) -> R) -> R {
        self.topology.edit(|plan| edit(&mut plan.nodes[self.id]))
    }

    pub fn role(self, role: NodeRole) -> Self {
        self.edit(|node| node.role = role);
        self
    }

    pub fn per_tuple(self) -> Self {
        self.edit(|node| node.per_tuple = true);
        self
    }

    pub fn flow(&self) -> Flow {
        self.edit(|node| node.flow)
    }

    /// Gives the node a name that ties it to stored data. `taken` says whether a node of its sort has it.
    pub fn store_name(&self, name: &str, taken: impl FnOnce(&Plan) -> bool) {
        self.edit(|node| node.name = Some(name.to_owned()));
        if let Err(cause) = check_name(name) {
            self.misuse(cause);
        } else if self.topology.edit(|plan| taken(plan)) {
            self.misuse("the name is already in use; choose another");
        }
    }

    /// Adds the next output.
    pub fn output<T: Send + 'static>(&self) -> Stream<T> {
        let id = self.topology.edit(|plan| {
            plan.streams.push(StreamDef { source: self.id, tuples: StreamType::of::<T>() });
            plan.nodes[self.id].outputs.push(plan.streams.len() - 1);
            plan.streams.len() - 1
        });
        Stream::new(self.clone(), id)
    }

    pub fn build(&self, build: impl Fn(&mut Wiring<'_>) + Send + Sync + 'static) {
        self.edit(|node| node.build = Arc::new(build));
    }

    /// Says that the node posts to these workers.
    pub fn posts<T: Data>(self, hosts: Hosts) -> Mail<T> {
        Mail { sender: self, hosts, tuples: PhantomData }
    }

    /// Has `start` refuse the topology, naming this node.
    pub fn misuse(&self, cause: impl Display) {
        self.topology.edit(|plan| {
            let error = Error::new(ErrorKind::Topology, cause).at(&plan.nodes[self.id]);
            plan.errors.push(error);
        });
    }

    /// Refuses the node on a DRPC stream.
    pub fn batches_only(&self) {
        if self.flow() != Flow::Batches {
            self.misuse("a query changes nothing, so this needs a stream that comes from a spout");
        }
    }

    /// Whether `other` is of this topology. If not, the node is refused.
    pub fn shares_topology(&self, other: &Draft) -> bool {
        let same = self.topology.is(&other.topology);
        if !same {
            self.misuse("its stream or state belongs to another topology");
        }
        same
    }
}

impl<T: Data> Mail<T> {
    /// Adds the node that receives the mail.
    #[track_caller]
    pub fn receiver(self, verb: &'static str) -> Draft {
        let receiver = Draft::new(&self.sender.topology, verb, self.sender.flow());
        receiver.edit(|node| {
            node.mail_from.push(self.sender.id);
            node.hosts = self.hosts;
        });
        self.sender.edit(|node| node.posts_to = Some(receiver.id));
        receiver
    }

    /// The mail as a stream on the workers that it went to.
    #[track_caller]
    pub fn into_stream(self, verb: &'static str, role: NodeRole) -> Stream<T> {
        let receiver = self.receiver(verb).role(role);
        receiver.edit(|node| node.takes_hint = node.hosts == Hosts::All);
        receiver.build(|wiring| {
            let mailbox = wiring.mailbox::<T>();
            let mut out = wiring.output::<T>(0);
            wiring.operator(move || {
                let Some(tuples) = mailbox.next()? else { return Ok(Step::Done) };
                tuples.into_iter().for_each(&mut out);
                Ok(Step::More)
            });
        });
        receiver.output()
    }
}

/// Names become table names, key prefixes and metric labels, so they are kept plain.
pub(crate) fn check_name(name: &str) -> Result<(), String> {
    let plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte));
    if plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(format!("a name must be 1 to {MAX_NAME_BYTES} ASCII letters, digits, `_` or `-`"))
}
