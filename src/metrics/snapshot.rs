use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::Histogram;
use crate::Txid;
use crate::spout::LagUnit;
use crate::time::Timestamp;

/// The figures of a topology at one moment. Counters start at 0 with the process, and cover this process.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The topology's name.
    pub topology: String,
    /// What it is doing.
    pub status: Status,
    /// It is [`Starting`](Status::Starting) because it waits for another run to stop.
    pub standby: bool,
    /// One sentence on why it is not making progress. `None` if nothing is known to hinder it.
    pub diagnosis: Option<String>,
    /// Time since it started.
    pub uptime: Duration,
    /// How many workers it has.
    pub workers: usize,
    /// The last committed batch.
    pub committed: Txid,
    /// Time since the last commit. `None` before this process has seen one.
    pub since_commit: Option<Duration>,
    /// How long the write to the stores and sinks that is under way has taken.
    pub writing_for: Option<Duration>,
    /// Batches that are open and not yet committed.
    pub batches_in_flight: u64,
    /// How often batches were discarded and tried again.
    pub replays: u64,
    /// Records, tuples and keys that were set aside.
    pub rejected: u64,
    /// Tuples that came after their window had closed.
    pub late: u64,
    /// Bytes sent to the other processes of a cluster.
    pub bytes_sent: u64,
    /// Queries that were answered.
    pub queries_answered: u64,
    /// Queries that failed, timed out or were turned away.
    pub queries_failed: u64,
    /// From a batch's opening to its commit.
    pub batch_latency: Histogram,
    /// How long the stores took over each commit.
    pub commit_latency: Histogram,
    /// From a query's arrival to its answer.
    pub query_latency: Histogram,
    /// The spouts.
    pub spouts: Vec<SpoutMetrics>,
    /// The states.
    pub states: Vec<StateMetrics>,
    /// How many tuples each operator has taken in (a spout: given out), by its index in the [`Graph`](super::Graph).
    pub operator_tuples: Vec<u64>,
    /// The latest 64 batches, oldest first, those in flight included.
    pub recent_batches: Vec<BatchTimes>,
    /// The latest 16 different failures, oldest first.
    pub recent_errors: Vec<Incident>,
    /// Up to 32 of the latest tuples that were rejected or late, oldest first.
    pub recent_set_aside: Vec<SetAside>,
    /// The workers of this process.
    pub by_worker: Vec<WorkerMetrics>,
    /// The processes of its cluster, in the last attempt that this one took part in. The first coordinates, and alone
    /// has the figures of batches, states and watermarks.
    pub members: Vec<MemberMetrics>,
}

/// One process of a cluster.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct MemberMetrics {
    /// Where the others call it.
    pub address: String,
    /// It is the process that gives these figures.
    pub is_own: bool,
}

/// What a topology is doing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// It is checking and restoring its stores, or waiting as a standby. Queries wait.
    #[default]
    Starting,
    /// It takes input and answers queries.
    Running,
    /// It answers queries and takes no input.
    Paused,
    /// Its bounded input has all been committed. It answers queries.
    Finished,
    /// A batch failed or something cannot be reached, and it is trying again.
    Failing,
    /// It has stopped.
    Stopped,
}

/// The figures of one spout.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SpoutMetrics {
    /// Its name.
    pub name: String,
    /// Records in committed batches.
    pub records: u64,
    /// Their size, if the spout says.
    pub bytes: u64,
    /// Input that is not yet in a batch, if the spout says: bytes for files, records for anything else.
    pub backlog: Option<u64>,
    /// Input that has not committed, if the spout says: its backlog, what is in batches, and what cannot be read yet.
    pub lag: Option<u64>,
    /// What `backlog` and `lag` are counted in.
    pub lag_unit: LagUnit,
    /// What keeps its input from being read. At most 16.
    pub warnings: Vec<String>,
}

/// The figures of one state.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct StateMetrics {
    /// Its name.
    pub name: String,
    /// How many keys it holds. Keys that a replay finds already written are missed.
    pub keys: u64,
    /// An estimate of the memory that its cache takes.
    pub cache_bytes: u64,
    /// What it takes on disk with its time index, if its store says. It is measured every 5 seconds at most.
    pub disk_bytes: Option<u64>,
    /// Where its time is, if it follows a watermark.
    pub watermark: Option<WatermarkMetrics>,
    /// Up to ten keys that each get at least 1% of its tuples, hottest first. It needs
    /// [`Config::hot_keys`](crate::Config::hot_keys).
    pub hot_keys: Vec<HotKey>,
}

/// A state's watermark, as of the last commit.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WatermarkMetrics {
    /// No tuple with an earlier time is expected. `None` until every partition has given a time.
    pub time: Option<Timestamp>,
    /// The latest time of any tuple.
    pub latest: Option<Timestamp>,
    /// It goes on with the clock, without any input.
    pub follows_clock: bool,
    /// What it waits for: `SPOUT/PARTITION`, or `state NAME`.
    pub held_by: Option<String>,
    /// How long a partition with nothing to read has kept it still, while the others are past `next_close`.
    pub stuck_for: Option<Duration>,
    /// How many partitions are idle, and so not waited for.
    pub idle_count: u64,
    /// The first 16 of those.
    pub idle: Vec<String>,
    /// The watermark at which the next window closes, or a timer or expiry is due. A session that has grown since it
    /// began may close later.
    pub next_close: Option<Timestamp>,
}

/// A key that gets many of a state's tuples.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HotKey {
    /// The first 200 characters of its JSON.
    pub key: String,
    /// Its share of the recent tuples, from 0 to 1, estimated from a sample.
    pub share: f64,
}

/// The figures of one worker.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct WorkerMetrics {
    /// Its index among the workers of all processes.
    pub index: usize,
    /// The tuples that its operators have taken in, together.
    pub tuples: u64,
    /// The time that it has spent on batches.
    pub busy: Duration,
}

/// A tuple that was rejected or late, in a batch that has committed.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct SetAside {
    /// When its batch committed.
    pub at: SystemTime,
    /// Whether it was late, and not rejected.
    pub late: bool,
    /// The operator that set it aside.
    pub operator: String,
    /// `FILE:LINE` or `PARTITION:OFFSET` or, where only that is known, the records that it is among.
    pub place: Option<String>,
    /// Why. What it quotes is left out, unless [`Config::tuple_text`](crate::Config::tuple_text) is set.
    pub cause: String,
    /// The start of its text, if that is set and the tuple is a line, a record, a string, a key or late.
    pub text: Option<String>,
}

/// How far one batch has come. Times count from the topology's start.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct BatchTimes {
    /// The batch.
    pub txid: Txid,
    /// How many records it holds.
    pub records: u64,
    /// When it was cut.
    pub opened: Duration,
    /// When the last worker finished it.
    pub processed: Option<Duration>,
    /// When its commit began.
    pub commit_began: Option<Duration>,
    /// When its commit ended.
    pub committed: Option<Duration>,
    /// When a failure discarded it.
    pub discarded: Option<Duration>,
}

/// One failure.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Incident {
    /// When it last happened.
    pub at: SystemTime,
    /// How often it has.
    pub count: u64,
    /// The error.
    pub message: String,
}
