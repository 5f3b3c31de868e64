use std::time::{Duration, SystemTime};

use serde::Serialize;

use super::Histogram;
use crate::Txid;

/// The figures of a topology at one moment. Counters start at 0 with the process, and cover this process.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The topology's name.
    pub topology: String,
    /// What it is doing.
    pub status: Status,
    /// Time since it started.
    pub uptime: Duration,
    /// How many workers it has.
    pub workers: usize,
    /// The last committed batch.
    pub committed: Txid,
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
    /// The latest 16 failures, oldest first.
    pub recent_errors: Vec<Incident>,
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
    /// When it happened.
    pub at: SystemTime,
    /// The error.
    pub message: String,
}
