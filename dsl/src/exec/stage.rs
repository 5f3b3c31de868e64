//! One stage on one worker: its operators, and the links between them.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeSet, VecDeque};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::context::Context;
use super::env::{Env, Header};
use super::message::{Chunk, Payload};
use super::operator::{Local, Operator, Step};
use super::output::{Inlet, Link};
use super::resources::Resources;
use crate::ids::{NodeId, StreamId};
use crate::plan::{NodeRole, Plan};
use crate::tuples::Tuples;
use crate::{Error, ErrorKind};

pub struct Stage {
    pub env: Rc<Env>,
    /// Upstream first.
    instances: Vec<Rc<Instance>>,
    /// By instance, the current batch's chunks.
    inboxes: Vec<VecDeque<Payload>>,
    /// The instance whose turn it is.
    cursor: usize,
    prepared: bool,
}

/// One node on one worker.
struct Instance {
    operator: Arc<dyn Operator>,
    cx: Rc<Context>,
    local: RefCell<Local>,
    /// A source counts its records itself.
    counts_input: bool,
}

impl Instance {
    fn run(&self, work: &mut dyn FnMut(&mut Local) -> Result<Step, Error>) -> Step {
        let outer = self.cx.running.replace(self.cx.node);
        let step = work(&mut self.local.borrow_mut()).unwrap_or_else(|error| {
            self.cx.fail(error);
            Step::Done
        });
        self.cx.running.set(outer);
        step
    }
}

impl Inlet for Instance {
    fn push(&self, tuples: &mut dyn Tuples) {
        if self.counts_input {
            self.cx.count(tuples.count());
        }
        if !self.cx.has_failed() {
            self.run(&mut |local| self.operator.push(&self.cx, local, tuples).map(|()| Step::Done));
        }
        tuples.clear();
    }
}

/// A reader in a later stage of the same worker.
struct Later(Rc<Env>, NodeId);

impl Inlet for Later {
    fn push(&self, tuples: &mut dyn Tuples) {
        self.0.post(self.0.site.worker, self.1, Payload::Typed(tuples.take()));
    }
}

/// The way from a stream to a reader, in a job that may read history.
struct Gate(Rc<Env>, (StreamId, NodeId), Rc<dyn Inlet>);

impl Inlet for Gate {
    fn push(&self, tuples: &mut dyn Tuples) {
        let is_muted = self.0.header.borrow().muted.contains(&self.1);
        if is_muted { tuples.clear() } else { self.2.push(tuples) }
    }
}

impl Stage {
    /// `operators` is by node, and `nodes` are this stage's, in order.
    pub fn new(
        plan: &Arc<Plan>,
        operators: &[Arc<dyn Operator>],
        nodes: &[NodeId],
        resources: &Rc<Resources>,
    ) -> Self {
        let env = Rc::new(Env::new(plan.clone(), resources.clone()));
        let one_by_one = between_fork_and_merge(plan, nodes);
        let mut instances = VecDeque::<Rc<Instance>>::new();
        for &node in nodes.iter().rev() {
            let inlet = |reader| match instances.binary_search_by_key(&reader, |instance| instance.cx.node) {
                Ok(index) => instances[index].clone() as Rc<dyn Inlet>,
                Err(_) => Rc::new(Later(env.clone(), reader)),
            };
            let link = |stream: &StreamId| {
                let def = &plan.streams[*stream];
                let gated = |reader| match plan.declarations.filled_states.is_empty() {
                    true => inlet(reader),
                    false => Rc::new(Gate(env.clone(), (*stream, reader), inlet(reader))),
                };
                let readers = plan.readers(*stream).map(gated).collect();
                Link::new(
                    (def.new_list)(),
                    readers,
                    def.fork,
                    if one_by_one.contains(stream) { 1 } else { def.list_length },
                )
            };
            let links = plan.nodes[node].outputs.iter().map(link).collect();
            instances.push_front(Rc::new(Instance {
                operator: operators[node].clone(),
                cx: Rc::new(Context { env: env.clone(), node, links, tuples: Cell::new(0) }),
                local: RefCell::default(),
                counts_input: plan.nodes[node].role != NodeRole::Source,
            }));
        }
        let inboxes = nodes.iter().map(|_| VecDeque::new()).collect();
        Self { env, instances: instances.into(), inboxes, cursor: 0, prepared: false }
    }

    pub fn begin(&mut self, header: Arc<Header>, mut chunks: Vec<Chunk>) {
        self.env.header.replace(header);
        self.env.fan_out.take();
        self.cursor = 0;
        chunks.sort_by_key(|chunk| chunk.rank);
        for chunk in chunks {
            let index = self.instances.partition_point(|instance| instance.cx.node < chunk.node);
            self.inboxes[index].push_back(chunk.payload);
        }
    }

    /// Whether [`step`](Self::step) would do nothing until another stage has gone on.
    pub fn is_blocked(&self) -> bool {
        let instance = self.instances.get(self.cursor);
        instance.is_some_and(|it| it.operator.is_blocked(&it.cx, &mut it.local.borrow_mut()))
    }

    /// Does one slice of work. After an error or a panic the stage is of no further use.
    pub fn step(&mut self) -> Result<Step, Error> {
        while let Some(instance) = self.instances.get(self.cursor).cloned() {
            if self.is_blocked() {
                return Ok(Step::More);
            }
            let Instance { operator, cx, .. } = &*instance;
            let step =
                if !self.prepared && instance.run(&mut |local| operator.prepare(cx, local)) == Step::More {
                    Step::More
                } else if let Some(payload) = self.inboxes[self.cursor].pop_front() {
                    self.prepared = true;
                    self.receive(&instance, payload);
                    Step::More
                } else {
                    self.prepared = true;
                    instance.run(&mut |local| {
                        if cx.has_failed() { Ok(Step::Done) } else { operator.finish(cx, local) }
                    })
                };
            // A piece's tuples go as far as they can while it is known where they come from.
            if step == Step::Done || self.env.reading.borrow().is_some() {
                self.flush();
            }
            if let Some((node, error)) = self.env.failure.take() {
                self.env.running.set(node);
                return Err(error);
            }
            self.env.reading.take();
            if step == Step::More {
                return Ok(Step::More);
            }
            self.cursor += 1;
            self.prepared = false;
        }
        Ok(Step::Done)
    }

    /// Says where an error or a panic in [`step`](Self::step) came from.
    pub fn locate(&self, error: Error) -> Error {
        let node = &self.env.plan.nodes[self.env.running.get()];
        match self.env.reading.take().and_then(|piece| Some((piece.origin?, piece.records))) {
            Some(((source, line), 1)) => error.at(format_args!("{node}, at {source}:{line}")),
            Some(((source, first), records)) => {
                error.at(format_args!("{node}, in the {records} records from {source}:{first}"))
            }
            None => error.at(node),
        }
    }

    pub fn add_counts(&self, tuples_by_node: &[AtomicU64]) {
        for Instance { cx, .. } in self.instances.iter().map(Rc::as_ref).filter(|it| it.cx.tuples.get() > 0) {
            tuples_by_node[cx.node].fetch_add(cx.tuples.take(), Ordering::Relaxed);
        }
    }

    fn receive(&self, instance: &Instance, payload: Payload) {
        self.env.running.set(instance.cx.node);
        match payload {
            Payload::Typed(mut tuples) => instance.push(&mut *tuples),
            Payload::Encoded(count, bytes) => {
                let codec = self.env.plan.wire_codec(instance.cx.node).expect("only an exchange encodes");
                match (codec.decode)(bytes, count) {
                    Ok(mut tuples) => instance.push(&mut *tuples),
                    Err(cause) => {
                        let message =
                            format!("`{}` does not deserialize from its own encoding: {cause}", codec.name);
                        instance.cx.fail(Error::new(ErrorKind::Topology, message));
                    }
                }
            }
        }
    }

    fn flush(&self) {
        if self.env.unflushed.get() {
            self.instances[self.cursor..]
                .iter()
                .flat_map(|instance| &instance.cx.links)
                .for_each(Link::flush);
            self.env.unflushed.set(false);
        }
    }
}

/// The streams that lead from a fork to a `merge` of its branches. Only tuples that pass through them one by one meet
/// in their first order. Two branches that both hold only what was set aside are not worth that.
fn between_fork_and_merge(plan: &Plan, nodes: &[NodeId]) -> BTreeSet<StreamId> {
    let source = |stream: &StreamId| plan.streams[*stream].source;
    let upstream = |last: StreamId, with_side_outputs: bool| {
        let mut found = BTreeSet::new();
        let mut open = vec![last];
        while let Some(stream) = open.pop() {
            let counts = with_side_outputs || !plan.streams[stream].is_side_output;
            if counts && nodes.contains(&source(&stream)) && found.insert(stream) {
                open.extend(&plan.nodes[source(&stream)].inputs);
            }
        }
        found
    };
    let mut between = BTreeSet::new();
    for merge in nodes.iter().map(|&node| &plan.nodes[node]).filter(|node| node.keeps_fork_order) {
        let &[left, right] = &merge.inputs[..] else { continue };
        let branches = [left, right].map(|last| upstream(last, true));
        let shared = |node: &NodeId| branches[1].iter().any(|stream| source(stream) == *node);
        let Some(fork) = branches[0].iter().map(source).filter(shared).max() else { continue };
        if ![left, right].iter().flat_map(|&last| upstream(last, false)).any(|it| source(&it) == fork) {
            continue;
        }
        // A stream's id is higher than those of the streams before it.
        let mut reached = BTreeSet::new();
        for stream in branches[0].union(&branches[1]) {
            let inputs = &plan.nodes[source(stream)].inputs;
            if source(stream) == fork || inputs.iter().any(|input| reached.contains(input)) {
                reached.insert(*stream);
            }
        }
        between.append(&mut reached);
    }
    between
}
