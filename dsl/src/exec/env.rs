use std::cell::{Cell, RefCell};
use std::ops::Range;
use std::rc::Rc;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::fan_out::FanOut;
use super::message::{Chunk, Payload};
use super::observed::Origin;
use super::report::Report;
use super::resources::Resources;
use super::site::Site;
use crate::ids::{NodeId, SpoutId, StateId, StreamId};
use crate::plan::{Hosts, Plan};
use crate::shard::SharedShard;
use crate::spout::PartitionStatus;
use crate::tuples::AnyValue;
use crate::{Error, Txid};

/// What every worker knows of a batch or a query.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Header {
    /// The batch; for a query, the committed batch that it reads.
    pub txid: Txid,
    pub is_query: bool,
    /// Milliseconds since 1970.
    pub clock: i64,
    /// Every spout is bounded, and nothing follows this batch.
    pub end_of_input: bool,
    /// Another attempt could cut this input into smaller batches.
    pub may_shrink: bool,
    /// What changed since the batch before. Filled only if the plan is timed.
    pub partitions: Vec<PartitionUpdate>,
    /// The states whose changes have subscribers.
    pub watched: Vec<StateId>,
    /// In a batch of history, each stream with a reader that is not to get it.
    pub muted: Vec<(StreamId, NodeId)>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionUpdate {
    pub spout: SpoutId,
    pub partition: Arc<str>,
    pub status: PartitionStatus,
}

/// The piece whose tuples are passing through the stage.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub spout: SpoutId,
    pub partition: String,
    pub origin: Option<(String, u64)>,
    pub records: usize,
}

/// What the operators of one stage on one worker share.
pub struct Env {
    pub(crate) plan: Arc<Plan>,
    pub(crate) resources: Rc<Resources>,
    pub(crate) site: Site,
    pub(crate) header: RefCell<Arc<Header>>,
    pub outbox: RefCell<Vec<Chunk>>,
    pub report: RefCell<Report>,
    /// The rows that answer the current query.
    pub reply: RefCell<Option<AnyValue>>,
    pub(crate) reading: RefCell<Option<Reading>>,
    pub(crate) fan_out: Cell<FanOut>,
    /// The node whose operator is running. A panic leaves it at the innermost.
    pub(super) running: Cell<NodeId>,
    /// Some output may hold tuples that its readers have not had.
    pub(super) unflushed: Cell<bool>,
    pub(super) failure: RefCell<Option<(NodeId, Error)>>,
}

impl Env {
    pub(super) fn new(plan: Arc<Plan>, resources: Rc<Resources>) -> Self {
        Self {
            plan,
            site: resources.site.clone(),
            resources,
            header: RefCell::default(),
            outbox: RefCell::default(),
            report: RefCell::default(),
            reply: RefCell::default(),
            reading: RefCell::default(),
            fan_out: Cell::default(),
            running: Cell::default(),
            unflushed: Cell::default(),
            failure: RefCell::default(),
        }
    }

    pub(crate) fn txid(&self) -> Txid {
        self.header.borrow().txid
    }

    pub(crate) fn clock(&self) -> i64 {
        self.header.borrow().clock
    }

    /// The batch whose states this batch or query reads.
    pub(crate) fn read_txid(&self) -> Txid {
        let header = self.header.borrow();
        header.txid - u64::from(!header.is_query)
    }

    pub(crate) fn shard(&self, state: StateId) -> SharedShard {
        self.resources.shard(&self.plan, state)
    }

    /// The workers that tuples are on, or go to.
    pub(crate) fn workers(&self, hosts: Hosts) -> Range<usize> {
        match hosts {
            Hosts::All => 0..self.site.workers,
            Hosts::AtMost(count) => 0..count.min(self.site.workers),
            Hosts::First => 0..1,
            Hosts::ByTxid => {
                let worker = self.txid() as usize % self.site.workers;
                worker..worker + 1
            }
        }
    }

    /// The records of the piece that is being read, if it says where they are from.
    pub(crate) fn origin(&self) -> Option<Origin> {
        let reading = self.reading.borrow();
        let Reading { origin, records, .. } = reading.as_ref()?;
        origin.clone().map(|(source, first)| Origin { source, first, records: *records })
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.failure.borrow().is_some()
    }

    /// Fails the batch or query after the current slice of work. The first failure is kept.
    #[cold]
    pub(super) fn fail_at(&self, node: NodeId, error: Error) {
        self.failure.borrow_mut().get_or_insert((node, error));
    }

    pub(super) fn post(&self, worker: usize, node: NodeId, payload: Payload) {
        let rank = self.site.rank(self.txid());
        let (tuples, bytes) = match &payload {
            Payload::Typed(tuples) => (tuples.count(), tuples.bytes()),
            Payload::Encoded(count, bytes) => (*count, bytes.len()),
        };
        self.outbox.borrow_mut().push(Chunk { worker, node, rank, payload });
        let mut report = self.report.borrow_mut();
        report.sent_bytes += bytes;
        if self.reading.borrow().is_some() {
            self.fan_out.update(|sum| FanOut {
                tuples: sum.tuples + tuples,
                bytes: sum.bytes + bytes,
                ..sum
            });
            report.fan_out_bytes = self.fan_out.get().bytes();
            if let Err(error) = self.fan_out.get().check()
                && self.header.borrow().may_shrink
            {
                self.fail_at(self.running.get(), error);
            }
        }
    }
}
