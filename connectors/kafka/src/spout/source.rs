use std::sync::Arc;
use std::task::Waker;

use leister_core::Error;
use leister_core::spout::Open;
use xxhash_rust::xxh3::xxh3_64;

use crate::client::{self, Consumer, Settings};

/// The cluster, and this process's share of it.
pub(super) struct Source {
    pub settings: Settings,
    pub group: String,
    /// Asks the cluster about topics, on connections where no fetch is waiting.
    pub metadata_client: Arc<Consumer>,
    pub waker: Waker,
    process: u64,
    processes: u64,
}

impl Source {
    pub fn new(settings: &Settings, group: String, context: &Open<'_>) -> Result<Self, Error> {
        let metadata_client = Arc::new(client::create(
            settings,
            &[
                ("group.id", &group),
                ("enable.auto.commit", "false"),
                ("isolation.level", "read_committed"),
                // This is how long copying offsets waits for the group's coordinator.
                ("session.timeout.ms", "6000"),
            ],
        )?);
        let settings = settings.clone();
        let waker = context.waker.clone();
        let process = context.process as u64;
        let processes = context.processes.max(1) as u64;
        Ok(Self { settings, group, metadata_client, waker, process, processes })
    }

    /// Asks for the ends of partitions, which a client of committed records is not told past an open transaction.
    pub fn ends_client(&self) -> Result<Consumer, Error> {
        client::create(&self.settings, &[("isolation.level", "read_uncommitted")])
    }

    /// Whether this process reads the partition.
    pub fn owns(&self, topic: &str, index: i32) -> bool {
        let first = xxh3_64(topic.as_bytes()) % self.processes;
        (first + index as u64) % self.processes == self.process
    }
}

/// A consumer of committed records that reports the end of each partition. `reset` is its `auto.offset.reset`.
pub(super) fn fetch_consumer(settings: &Settings, group: &str, reset: &str) -> Result<Consumer, Error> {
    client::create(
        settings,
        &[
            ("group.id", group),
            ("enable.auto.commit", "false"),
            ("enable.auto.offset.store", "false"),
            ("auto.offset.reset", reset),
            ("enable.partition.eof", "true"),
            ("isolation.level", "read_committed"),
            ("check.crcs", "true"),
            // The end of a partition shows only when a fetch comes back empty.
            ("fetch.wait.max.ms", "100"),
            // By default a full queue stops fetching for a second, long after it has been emptied.
            ("fetch.queue.backoff.ms", "10"),
        ],
    )
}
