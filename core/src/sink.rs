//! The trait that an output implements, so that it shows each batch once, in order, after its commit.
//!
//! For every commit, empty or not, the engine calls [`Sink::stage`], makes the commit durable, and calls
//! [`Sink::publish`]. All calls come from one thread of the process that coordinates.

use std::sync::atomic::{AtomicBool, AtomicI64, Ordering};

use crate::Txid;
use crate::time::Timestamp;

/// An output for the rows of a stream.
///
/// Errors should hold an [`Error`](crate::Error) of the right kind, as a store's do.
pub trait Sink<T>: Send + 'static {
    /// How often a row shows.
    fn delivery(&self) -> Delivery;

    /// Called at start and at every recovery, before anything is staged. The sink must, in this order:
    ///
    /// 1. refuse to go on if it has another log's rows, or has published past the committed txid of a log that is
    ///    not [`restored`](Recover::restored);
    /// 2. fence older epochs, so that nothing they stage or publish from now on takes effect;
    /// 3. publish what was staged for the committed batch, unless that has been done;
    /// 4. drop whatever else older epochs staged.
    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()>;

    /// Keeps the rows of a commit durably but unseen: by its own means, or in [`Stage::outbox`].
    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()>;

    /// Shows what was staged. The commit is durable, and the next one has not begun.
    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()>;

    /// Called between commits about once a second while nothing commits, if [`wants_ticks`](Self::wants_ticks).
    fn tick(&mut self, context: &Tick) -> anyhow::Result<()> {
        let _ = context;
        Ok(())
    }

    /// Whether the sink has work that waits for time to pass, such as rolling a file.
    fn wants_ticks(&self) -> bool {
        false
    }

    /// The topology is stopping cleanly, and everything staged has been published.
    fn close(&mut self, context: &Close) -> anyhow::Result<()> {
        let _ = context;
        Ok(())
    }
}

/// An output whose rows are staged by the workers that have them, so that no one thread sees them all.
///
/// A worker turns its rows of a batch into a *part*: a small value that names what it has staged. The parts are the
/// rows of an ordinary [`Sink`], which puts them in its outbox, and shows what they name once that has committed.
pub trait PartSink<T> {
    /// What names a worker's staged rows.
    type Part: serde::Serialize + serde::de::DeserializeOwned + Send + 'static;

    /// Gives the function that keeps a worker's rows of a batch durably but unseen, and the sink of the parts.
    ///
    /// The function is called on any worker of any process, after the sink has recovered for that epoch, with each
    /// worker's batches in order. It runs ahead of the commits, and perhaps in a run that has been taken over. So name
    /// what it stages by epoch, txid and worker, and have the sink's `recover` drop all that no committed part names.
    #[allow(clippy::type_complexity)]
    fn split(
        self,
    ) -> (
        impl Fn(Vec<T>, &StagePart<'_>) -> anyhow::Result<Self::Part> + Send + Sync + 'static,
        impl Sink<Self::Part>,
    );

    /// Whether a worker has work that waits for time to pass, such as rolling a file. The function is then also called
    /// with no rows, and the end of a bounded input has a batch of its own if need be.
    fn wants_every_batch(&self) -> bool {
        false
    }
}

/// What a worker stages a part with.
#[derive(Debug)]
#[non_exhaustive]
pub struct StagePart<'a> {
    /// The sink's name.
    pub name: &'a str,
    /// The batch, which may commit together with later ones.
    pub id: CommitId,
    /// The worker's index among those of all processes.
    pub worker: usize,
    /// When the batch was cut.
    pub clock: Timestamp,
    /// For a timed stream: a row of a later batch is late if its time is before this. It may trail the stream's own
    /// watermark by a few batches.
    pub watermark: Option<Timestamp>,
    /// Every spout is bounded, and has given all its input. Rows that an operator has held back may still follow.
    pub end_of_input: bool,
    wake_at: AtomicI64,
    unfinished: AtomicBool,
}

impl<'a> StagePart<'a> {
    /// The context for staging a part.
    pub fn new(name: &'a str, id: CommitId, worker: usize) -> Self {
        Self {
            name,
            id,
            worker,
            clock: Timestamp::default(),
            watermark: None,
            end_of_input: false,
            wake_at: AtomicI64::new(i64::MAX),
            unfinished: AtomicBool::new(false),
        }
    }

    /// Asks for a batch at this time, even if there is no input. It holds until the next batch.
    pub fn wake_at(&self, time: Timestamp) {
        self.wake_at.fetch_min(time.as_millis(), Ordering::Relaxed);
    }

    /// Asks for another batch at once. A bounded input has not finished while a worker asks for one.
    pub fn continue_at_once(&self) {
        self.unfinished.store(true, Ordering::Relaxed);
    }

    /// What [`wake_at`](Self::wake_at) and [`continue_at_once`](Self::continue_at_once) have asked for.
    #[doc(hidden)]
    pub fn requests(&self) -> (Option<i64>, bool) {
        let due = self.wake_at.load(Ordering::Relaxed);
        ((due < i64::MAX).then_some(due), self.unfinished.load(Ordering::Relaxed))
    }
}

/// How often a sink shows a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Delivery {
    /// Once, through any failure.
    ExactlyOnce,
    /// The rows of the last commit may show again after a crash.
    AtLeastOnce,
}

/// Identifies a commit. Batches that commit together have the id of the last one, so a sink can see txids skip.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
#[non_exhaustive]
pub struct CommitId {
    /// The batch; 0 before the first commit.
    pub txid: Txid,
    /// The epoch of the attempt.
    pub epoch: u64,
}

impl CommitId {
    /// The id of a commit.
    pub fn new(txid: Txid, epoch: u64) -> Self {
        Self { txid, epoch }
    }
}

/// What a sink recovers with.
#[derive(Debug)]
#[non_exhaustive]
pub struct Recover<'a> {
    /// The topology's name.
    pub topology: &'a str,
    /// The sink's name.
    pub name: &'a str,
    /// The random id of the batch log.
    pub log_id: u64,
    /// The epoch that starts now. It is higher than every earlier one of this log.
    pub epoch: u64,
    /// The last commit.
    pub committed: CommitId,
    /// What that commit left in [`Stage::outbox`]. Empty if the run is known to have published it.
    pub outbox: &'a [u8],
    /// The log is from a backup, and the operator accepts that rows repeat. A sink that has published past the
    /// committed txid should then warn, keep those rows, and go on from that txid. It holds until the next commit.
    pub restored: bool,
}

impl<'a> Recover<'a> {
    /// The context of a recovery with an empty outbox.
    pub fn new(topology: &'a str, name: &'a str, log_id: u64, epoch: u64, committed: CommitId) -> Self {
        Self { topology, name, log_id, epoch, committed, outbox: &[], restored: false }
    }
}

/// What a sink stages with.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stage {
    /// The commit that is about to be tried.
    pub id: CommitId,
    /// Bytes left here are stored in the batch log, atomically with the commit, until the next commit.
    pub outbox: Vec<u8>,
    /// These are the last rows of a bounded input. A sink is not told if the end comes with no commit.
    pub end_of_input: bool,
}

impl Stage {
    /// The context for staging a commit.
    pub fn new(id: CommitId) -> Self {
        Self { id, outbox: Vec::new(), end_of_input: false }
    }
}

/// What a sink publishes with.
#[derive(Debug)]
#[non_exhaustive]
pub struct Publish<'a> {
    /// The commit.
    pub id: CommitId,
    /// What was left in [`Stage::outbox`].
    pub outbox: &'a [u8],
}

impl<'a> Publish<'a> {
    /// The context for publishing a commit.
    pub fn new(id: CommitId, outbox: &'a [u8]) -> Self {
        Self { id, outbox }
    }
}

/// What a sink ticks with. [`Default`] makes one.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Tick {}

/// What a sink closes with. [`Default`] makes one.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Close {}
