use std::cell::Cell;
use std::ops::{Deref, Range};
use std::rc::Rc;

use super::env::Env;
use super::message::Payload;
use super::output::{Link, Output};
use crate::Error;
use crate::ids::NodeId;
use crate::plan::Port;
use crate::tuples::Tuples;

/// One node on one worker, as its operator sees it.
pub struct Context {
    pub(super) env: Rc<Env>,
    pub(crate) node: NodeId,
    /// By port.
    pub(super) links: Vec<Link>,
    /// Tuples taken in since the engine last looked.
    pub(super) tuples: Cell<u64>,
}

impl Deref for Context {
    type Target = Env;

    #[inline]
    fn deref(&self) -> &Env {
        &self.env
    }
}

impl Context {
    /// A port can be open once at a time.
    #[inline]
    pub(crate) fn output<T: Send + 'static>(&self, port: Port<T>) -> Output<'_, T> {
        Output::new(self.link(port.index))
    }

    /// Has `fill` add tuples of the port's type.
    pub(crate) fn fill(&self, port: usize, fill: &mut dyn FnMut(&mut dyn Tuples)) {
        self.link(port).fill(fill);
    }

    pub(crate) fn forward(&self, port: usize, tuples: &mut dyn Tuples) {
        self.link(port).forward(tuples);
    }

    /// Shows a list to the port's one reader, even if it is empty.
    pub(crate) fn lend(&self, port: usize, list: &mut dyn Tuples) {
        self.links[port].lend(list);
    }

    pub(crate) fn is_read(&self, port: usize) -> bool {
        self.links[port].is_read()
    }

    fn link(&self, port: usize) -> &Link {
        self.env.unflushed.set(true);
        &self.links[port]
    }

    pub(crate) fn count(&self, tuples: usize) {
        self.tuples.set(self.tuples.get() + tuples as u64);
    }

    /// Fails the batch or query after the current slice of work.
    #[cold]
    pub(crate) fn fail(&self, error: Error) {
        self.env.fail_at(self.node, error);
    }

    /// Whether the node's input can be on this worker.
    pub(crate) fn is_host(&self) -> bool {
        self.workers(self.plan.hosts(self.node)).contains(&self.site.worker)
    }

    /// The workers that this node's exchange leads to.
    pub(crate) fn receivers(&self) -> Range<usize> {
        self.workers(self.plan.nodes[self.receiver()].hosts)
    }

    /// Sends tuples into this node's exchange.
    pub(crate) fn send(&self, worker: usize, mut tuples: Box<dyn Tuples>) {
        let receiver = self.receiver();
        let payload = match self.plan.wire_codec(receiver).filter(|_| self.site.is_remote(worker)) {
            None => Payload::Typed(tuples),
            Some(codec) => match (codec.encode)(&mut *tuples) {
                Ok(bytes) => Payload::Encoded(tuples.count(), bytes),
                Err(cause) => return self.fail(cause.context("a tuple cannot be serialized").into()),
            },
        };
        self.post(worker, receiver, payload);
    }

    fn receiver(&self) -> NodeId {
        self.plan.nodes[self.node].sends_to.expect("only the start of an exchange sends")
    }
}
