use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{AnyValue, Chunk, Payload, Report};
use crate::plan::{Hosts, NodeId, SpoutId, StateId};
use crate::spout::PartitionStatus;
use crate::{Error, Txid};

/// A worker's place among all workers.
#[derive(Clone, Debug)]
pub struct Site {
    pub worker: usize,
    pub workers: usize,
    /// The workers of this process.
    pub local: Range<usize>,
    /// Encode even the mail that stays in this process, so that tests find types that cannot leave it.
    pub encode_all: bool,
}

impl Site {
    /// The worker's turn in a batch. Input is dealt in contiguous runs by rank, and mail is read by its sender's
    /// rank, which keeps tuples in order. Ranks rotate so that small batches do not all land on one worker.
    pub fn rank(&self, txid: Txid) -> usize {
        let count = self.local.len();
        self.local.start + (self.worker - self.local.start + count - txid as usize % count) % count
    }

    /// The worker of this process that has the `turn`th rank in it.
    pub fn worker_at(local: &Range<usize>, turn: usize, txid: Txid) -> usize {
        local.start + (turn + txid as usize) % local.len()
    }
}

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
    /// What changed since the batch before. Filled only if the plan is timed.
    pub partitions: Vec<PartitionUpdate>,
    /// The states whose changes have subscribers.
    pub watched: Vec<StateId>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PartitionUpdate {
    pub spout: SpoutId,
    pub partition: Arc<str>,
    pub status: PartitionStatus,
}

/// The piece whose tuples are passing through the stage.
#[derive(Clone, Debug)]
pub struct Reading {
    pub spout: SpoutId,
    pub partition: Arc<str>,
    pub origin: Option<(Arc<str>, u64)>,
    pub records: usize,
}

/// What the operators of one stage on one worker share.
pub struct Env {
    pub site: Site,
    pub header: RefCell<Arc<Header>>,
    /// Mail for the current batch, by node.
    pub inbox: RefCell<Vec<VecDeque<Payload>>>,
    pub outbox: RefCell<Vec<Chunk>>,
    pub report: RefCell<Report>,
    pub reading: RefCell<Option<Reading>>,
    /// The rows that answer the current query.
    pub reply: RefCell<Option<AnyValue>>,
    /// The innermost node that a panic unwound through.
    pub culprit: Cell<Option<NodeId>>,
    failure: RefCell<Option<(NodeId, Error)>>,
}

impl Env {
    pub fn new(site: Site, nodes: usize) -> Self {
        Self {
            site,
            header: RefCell::default(),
            inbox: RefCell::new((0..nodes).map(|_| VecDeque::new()).collect()),
            outbox: RefCell::default(),
            report: RefCell::default(),
            reading: RefCell::default(),
            reply: RefCell::default(),
            culprit: Cell::default(),
            failure: RefCell::default(),
        }
    }

    pub fn txid(&self) -> Txid {
        self.header.borrow().txid
    }

    /// The batch whose states this batch or query reads.
    pub fn read_txid(&self) -> Txid {
        let header = self.header.borrow();
        header.txid - u64::from(!header.is_query)
    }

    /// The workers that tuples are on, or go to.
    pub fn hosts(&self, hosts: Hosts) -> Range<usize> {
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

    /// Fails the batch or query after the current slice of work. The first failure is kept.
    #[cold]
    pub fn fail(&self, node: NodeId, error: impl Into<Error>) {
        self.failure.borrow_mut().get_or_insert_with(|| (node, error.into()));
    }

    pub fn has_failed(&self) -> bool {
        self.failure.borrow().is_some()
    }

    pub fn take_failure(&self) -> Option<(NodeId, Error)> {
        self.failure.take()
    }
}
