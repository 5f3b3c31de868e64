use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::rc::Rc;

use super::{AnyOutlet, Env, Mailbox, Operator, Outlet, Poster, Router, Site, Step, unbox};
use crate::plan::{Hosts, NodeId, Plan, StateId};
use crate::spout::Positions;
use crate::state::Binding;
use crate::{Data, Error};

/// What one worker's batches and queries share.
pub struct Resources {
    pub site: Site,
    /// Each state's store, by [`StateId`].
    pub bindings: Vec<Binding>,
    /// What operators left in [`Report::saved`](super::Report::saved), as of the last commit.
    pub saved: Positions,
    /// The epoch of this attempt.
    pub epoch: u64,
    by_node: RefCell<hashbrown::HashMap<NodeId, Rc<dyn Any>>>,
}

impl Resources {
    pub fn new(site: Site, bindings: Vec<Binding>, saved: Positions, epoch: u64) -> Self {
        Self { site, bindings, saved, epoch, by_node: RefCell::default() }
    }

    /// The value that `node` keeps on this worker, made on first use.
    pub fn of<R: 'static>(&self, node: NodeId, make: impl FnOnce() -> R) -> Rc<RefCell<R>> {
        let mut by_node = self.by_node.borrow_mut();
        let value = by_node.entry(node).or_insert_with(|| Rc::new(RefCell::new(make())));
        value.clone().downcast().expect("a node keeps values of one type")
    }
}

/// A node's line to its stage.
pub struct Probe {
    pub env: Rc<Env>,
    pub node: NodeId,
    /// Tuples taken in since the engine last looked.
    pub tuples: Cell<u64>,
}

impl Probe {
    #[inline]
    pub fn count(&self, tuples: usize) {
        self.tuples.set(self.tuples.get() + tuples as u64);
    }

    #[cold]
    pub fn fail(&self, error: impl Into<Error>) {
        self.env.fail(self.node, error);
    }
}

/// Dropped only by a panic, to name the node that it came from.
struct Blame<'a>(&'a Probe);

impl Drop for Blame<'_> {
    fn drop(&mut self) {
        let culprit = &self.0.env.culprit;
        culprit.set(culprit.get().or(Some(self.0.node)));
    }
}

/// What a node is built with, on each worker. Nodes are built from the last to the first.
pub struct Wiring<'a> {
    pub plan: &'a Plan,
    pub resources: &'a Resources,
    /// Where each of the node's outputs leads; `None` if nothing reads it.
    pub outputs: Vec<Option<AnyOutlet>>,
    /// Where the node takes its input, once it is built.
    pub inlet: Option<AnyOutlet>,
    /// The operators that the node needs drained, in order.
    pub operators: Vec<Rc<RefCell<dyn Operator>>>,
    probe: Rc<Probe>,
}

impl<'a> Wiring<'a> {
    pub fn new(plan: &'a Plan, resources: &'a Resources, probe: Rc<Probe>) -> Self {
        Self { plan, resources, outputs: Vec::new(), inlet: None, operators: Vec::new(), probe }
    }

    pub fn env(&self) -> Rc<Env> {
        self.probe.env.clone()
    }

    pub fn probe(&self) -> Rc<Probe> {
        self.probe.clone()
    }

    /// The workers that the node's input is on.
    pub fn hosts(&self) -> Hosts {
        self.plan.nodes[self.plan.nodes[self.probe.node].home].hosts
    }

    pub fn output_if_read<T: 'static>(&mut self, port: usize) -> Option<Outlet<T>> {
        self.outputs[port].take().map(unbox)
    }

    pub fn output<T: 'static>(&mut self, port: usize) -> Outlet<T> {
        self.output_if_read(port).unwrap_or_else(|| Box::new(drop))
    }

    pub fn inlet<T: 'static>(&mut self, mut take: impl FnMut(T) + 'static) {
        let probe = self.probe();
        let inlet: Outlet<T> = Box::new(move |tuple| {
            probe.count(1);
            let blame = Blame(&probe);
            take(tuple);
            std::mem::forget(blame);
        });
        self.inlet = Some(Box::new(inlet));
    }

    pub fn operator<O: Operator + 'static>(&mut self, operator: O) -> Rc<RefCell<O>> {
        let operator = Rc::new(RefCell::new(operator));
        self.operators.push(operator.clone());
        operator
    }

    /// Makes the node one that takes tuples into `held`, and drains it at the end of the batch.
    pub fn gather<H: 'static, T: 'static>(
        &mut self,
        held: H,
        mut take: impl FnMut(&mut H, T) + 'static,
        mut drain: impl FnMut(&mut H) -> Result<Step, Error> + 'static,
    ) {
        let held = Rc::new(RefCell::new(held));
        let drained = held.clone();
        self.inlet(move |tuple| take(&mut held.borrow_mut(), tuple));
        self.operator(move || drain(&mut drained.borrow_mut()));
    }

    /// Posts to the node that receives this one's mail.
    pub fn poster<T: Data>(&self) -> Poster<T> {
        let to = self.plan.nodes[self.probe.node].posts_to.expect("only a sending node asks for a poster");
        Poster::new(
            self.probe(),
            to,
            self.plan.nodes[to].hosts,
            &self.plan.wire_codecs.get(&TypeId::of::<T>()).cloned(),
        )
    }

    pub fn mailbox<T: 'static>(&self) -> Mailbox<T> {
        Mailbox::new(self.probe(), self.plan.wire_codecs.get(&TypeId::of::<T>()).cloned())
    }

    pub fn router(&self) -> Router {
        Router::new(self.probe())
    }

    /// The value that a state keeps on this worker, made on first use.
    pub fn state_value<R: 'static>(&self, state: StateId, make: impl FnOnce() -> R) -> Rc<RefCell<R>> {
        self.resources.of(self.plan.states[state].node, make)
    }
}
