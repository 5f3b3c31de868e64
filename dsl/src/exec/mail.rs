//! How tuples get from one stage to a later one.

use std::any::Any;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AnyValue, CHUNK, Env, Probe, unbox};
use crate::plan::{Hosts, NodeId};
use crate::store::{Codec, KEY_GROUPS, key_group};
use crate::{Data, Error, ErrorKind};

/// Tuples for one node on one worker.
#[derive(Serialize, Deserialize)]
pub struct Chunk {
    pub worker: usize,
    pub node: NodeId,
    /// The sender's rank. Mail is read in this order.
    pub rank: usize,
    pub payload: Payload,
}

#[derive(Serialize, Deserialize)]
pub enum Payload {
    /// For another process.
    Encoded(#[serde(with = "serde_bytes")] Vec<u8>),
    #[serde(skip)]
    Typed(AnyValue),
}

/// How tuples of one type cross between processes.
pub struct WireCodec<T> {
    pub encode: fn(Vec<T>) -> anyhow::Result<Vec<u8>>,
    pub decode: fn(Vec<u8>) -> anyhow::Result<Vec<T>>,
}

impl<T: Data> WireCodec<T> {
    fn of(chosen: &Chosen) -> Self {
        match chosen.as_ref().and_then(|codec| codec.downcast_ref()) {
            Some(&Self { encode, decode }) => Self { encode, decode },
            None => Self {
                encode: |tuples| Codec::MessagePack.to_vec(&tuples),
                decode: |bytes| Codec::MessagePack.decode(&bytes),
            },
        }
    }
}

/// What the plan has chosen for tuples of some type, if anything.
pub(super) type Chosen = Option<Arc<dyn Any + Send + Sync>>;

/// Packs tuples into chunks.
pub struct Poster<T> {
    probe: Rc<Probe>,
    to: NodeId,
    hosts: Hosts,
    buffers: Vec<Vec<T>>,
    codec: Option<WireCodec<T>>,
}

impl<T: Data> Poster<T> {
    pub(super) fn new(probe: Rc<Probe>, to: NodeId, hosts: Hosts, chosen: &Chosen) -> Self {
        Self { codec: Some(WireCodec::of(chosen)), hosts, ..Self::local(probe, to) }
    }
}

impl<T: Send + 'static> Poster<T> {
    /// A poster for mail that stays on this worker.
    pub(super) fn local(probe: Rc<Probe>, to: NodeId) -> Self {
        let buffers = (0..probe.env.site.workers).map(|_| Vec::new()).collect();
        Self { probe, to, hosts: Hosts::All, buffers, codec: None }
    }

    pub fn env(&self) -> &Env {
        &self.probe.env
    }

    /// The workers that may be posted to.
    pub fn hosts(&self) -> std::ops::Range<usize> {
        self.env().hosts(self.hosts)
    }

    #[inline]
    pub fn post(&mut self, worker: usize, tuple: T) {
        let buffer = &mut self.buffers[worker];
        buffer.push(tuple);
        if buffer.len() == CHUNK {
            self.send(worker, CHUNK);
        }
    }

    pub fn flush(&mut self) {
        for worker in 0..self.buffers.len() {
            if !self.buffers[worker].is_empty() {
                self.send(worker, 0);
            }
        }
    }

    #[inline(never)]
    fn send(&mut self, worker: usize, next_capacity: usize) {
        let tuples = std::mem::replace(&mut self.buffers[worker], Vec::with_capacity(next_capacity));
        let env = self.env();
        let leaves = env.site.encode_all || !env.site.local.contains(&worker);
        let payload = match self.codec.as_ref().filter(|_| leaves) {
            None => Payload::Typed(Box::new(tuples)),
            Some(codec) => match (codec.encode)(tuples) {
                Ok(bytes) => Payload::Encoded(bytes),
                Err(cause) => return self.probe.fail(cause.context("a tuple cannot be serialized")),
            },
        };
        let rank = env.site.rank(env.txid());
        env.outbox.borrow_mut().push(Chunk { worker, node: self.to, rank, payload });
    }
}

/// Unpacks a node's chunks.
pub struct Mailbox<T> {
    probe: Rc<Probe>,
    chosen: Chosen,
    tuples: PhantomData<fn() -> T>,
}

impl<T: 'static> Mailbox<T> {
    pub(super) fn new(probe: Rc<Probe>, chosen: Chosen) -> Self {
        Self { probe, chosen, tuples: PhantomData }
    }

    fn pop(&self) -> Option<Payload> {
        self.probe.env.inbox.borrow_mut()[self.probe.node].pop_front()
    }

    /// The next chunk, where all come from this process and each holds one `T`.
    pub fn next_local(&self) -> Option<T> {
        match self.pop()? {
            Payload::Typed(value) => Some(unbox(value)),
            Payload::Encoded(_) => unreachable!("local mail is never encoded"),
        }
    }
}

impl<T: Data> Mailbox<T> {
    /// The tuples of the next chunk from a [`Poster`].
    pub fn next(&self) -> Result<Option<Vec<T>>, Error> {
        let tuples: Vec<T> = match self.pop() {
            None => return Ok(None),
            Some(Payload::Typed(tuples)) => unbox(tuples),
            Some(Payload::Encoded(bytes)) => {
                (WireCodec::of(&self.chosen).decode)(bytes).map_err(|cause| {
                    let name = std::any::type_name::<T>();
                    Error::new(
                        ErrorKind::Topology,
                        format!("`{name}` does not deserialize from its own encoding: {cause}"),
                    )
                })?
            }
        };
        self.probe.count(tuples.len());
        Ok(Some(tuples))
    }
}

/// Finds the worker that owns a key.
pub struct Router {
    probe: Rc<Probe>,
    scratch: Vec<u8>,
}

impl Router {
    pub(super) fn new(probe: Rc<Probe>) -> Self {
        Self { probe, scratch: Vec::new() }
    }

    /// The owner among the first `workers`.
    #[inline]
    pub fn owner(&mut self, key: &impl Serialize, workers: usize) -> usize {
        if workers == 1 {
            return 0;
        }
        self.scratch.clear();
        if let Err(cause) = crate::encoding::encode_key(Codec::MessagePack, key, &mut self.scratch) {
            self.probe.fail(cause.context("a key cannot be serialized"));
        }
        key_group(&self.scratch) as usize * workers / KEY_GROUPS as usize
    }

    /// The key groups that [`owner`](Self::owner) gives to `worker`.
    pub fn groups_of(worker: usize, workers: usize) -> std::ops::Range<u32> {
        let first = |worker: usize| (worker * KEY_GROUPS as usize).div_ceil(workers) as u32;
        first(worker)..first(worker + 1)
    }
}
