//! The trait that a source of tuples implements.
//!
//! One thread per process asks the spouts for batches. A spout answers with [`Piece`]s, which the workers
//! read and decode in parallel, and with the positions that the batch moves its partitions to.

mod batch;
mod fixed;
mod lag;
mod pace;
mod piece;
mod positions;
mod shares;
mod start;
mod status;

use std::task::Waker;
use std::time::Duration;

pub use batch::{Batch, Cut};
pub use fixed::FixedBatchSpout;
pub use lag::{LagGauge, LagUnit};
pub use pace::Pace;
pub use piece::{Piece, SpoutEmitter};
pub use positions::Positions;
pub use shares::{Estimate, Shares};
pub use start::StartAt;
pub use status::PartitionStatus;

use crate::{Error, ErrorKind, Guarantee, Txid};

/// A source of tuples, made of named partitions that each have a position.
///
/// Errors should hold an [`Error`] of the right kind: [`ErrorKind::Unavailable`] for an outage,
/// [`ErrorKind::Config`] for a missing source, [`ErrorKind::Input`] for input that is gone.
pub trait Spout: Send + 'static {
    /// The tuples.
    type Item: Send + 'static;

    /// What the spout does when a batch is tried again.
    fn guarantee(&self) -> Guarantee;

    /// Whether it advances in event time together with the other spouts that feed a watermark. While it has unread
    /// input and is ahead of one that has too, its batches then have less room, or none. It has unread input if it
    /// answers [`Next::Now`] or reports a backlog.
    fn is_aligned(&self) -> bool {
        true
    }

    /// What its backlog is counted in.
    fn lag_unit(&self) -> LagUnit {
        LagUnit::Records
    }

    /// What keeps its lag up to date while it is not asked for batches. Called once, before [`open`](Self::open).
    fn lag_gauge(&self) -> Option<Box<dyn LagGauge>> {
        None
    }

    /// Forgets every batch that has not committed, and goes back to the committed positions.
    /// Called at start and again at every recovery.
    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()>;

    /// Adds what follows the previous batch, as far as the batch has room. It must not wait for input.
    ///
    /// If no spout adds a piece or moves a position, no batch opens and the txid is offered again.
    fn next_batch(&mut self, batch: &mut Batch<Self::Item>) -> anyhow::Result<Next>;

    /// Adds exactly the tuples of an earlier attempt, whatever room the batch has, and sets the same
    /// positions. `end` holds the positions that the attempt moved. Only a transactional spout is asked, right
    /// after [`open`](Self::open), and only where a state needs it.
    fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<Self::Item>) -> anyhow::Result<()> {
        let _ = end;
        let message =
            format!("the spout calls itself transactional but cannot repeat batch {}", batch.txid());
        Err(Error::new(ErrorKind::Topology, message).into())
    }

    /// Whether it has [`reread_batch`](Self::reread_batch), so that a new state can be filled from its history.
    fn can_reread(&self) -> bool {
        false
    }

    /// Like [`next_batch`](Self::next_batch), but it adds nothing past the positions `end`, which it has committed
    /// before, and answers [`Next::Done`] there. It has been opened with no positions, or with those that earlier
    /// calls set, and is opened again before it reads on.
    fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<Self::Item>) -> anyhow::Result<Next> {
        let _ = (end, batch);
        Err(Error::new(ErrorKind::Topology, "the spout says that it can reread its input, but cannot").into())
    }

    /// Every batch up to the context's has committed, and queries see it. After a failure this call can be
    /// missed; [`Open::committed`] then tells the same.
    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        let _ = context;
        Ok(())
    }
}

/// When to ask a spout for its next batch. It may be asked sooner.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Next {
    /// More input is waiting.
    Now,
    /// Look again after this long, or when the waker is called.
    After(Duration),
    /// Only when the waker is called.
    WhenWoken,
    /// The input is bounded, and this batch holds the last of it.
    Done,
}

/// What a spout is opened with.
#[derive(Debug)]
#[non_exhaustive]
pub struct Open<'a> {
    /// The topology's name.
    pub topology: &'a str,
    /// The spout's name.
    pub name: &'a str,
    /// The last committed batch.
    pub committed: Txid,
    /// Where that batch left every partition, those of other processes too.
    pub positions: &'a Positions,
    /// Call it when input arrives, from any thread.
    pub waker: &'a Waker,
    /// This process's index. Each partition must be read by exactly one process.
    pub process: usize,
    /// How many processes run this spout.
    pub processes: usize,
}

impl<'a> Open<'a> {
    /// The context of a job in one process.
    pub fn new(
        topology: &'a str,
        name: &'a str,
        committed: Txid,
        positions: &'a Positions,
        waker: &'a Waker,
    ) -> Self {
        Self { topology, name, committed, positions, waker, process: 0, processes: 1 }
    }
}

/// What a spout is told after a commit.
#[derive(Debug)]
#[non_exhaustive]
pub struct Committed {
    /// The last committed batch.
    pub txid: Txid,
}

impl Committed {
    /// The context for a commit of every batch up to `txid`.
    pub fn new(txid: Txid) -> Self {
        Self { txid }
    }
}
