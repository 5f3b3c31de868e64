//! What the builders set, and what follows from it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_formats::{Framing, RecordOptions};
use xxhash_rust::xxh3::xxh3_64;

use super::content::{Content, START_BYTES};
use super::unclosed::Unclosed;

/// Gives the place of a path that is a URL.
pub(super) type Resolve = fn(&str) -> Option<Result<leister_lake::Place, Error>>;

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub paths: Vec<PathBuf>,
    pub excluded: Vec<PathBuf>,
    pub follow: bool,
    /// Files and objects have different defaults.
    pub poll_interval: Option<Duration>,
    pub rotation_wait: Duration,
    pub forget_after: Duration,
    pub resolve: Option<Resolve>,
}

impl Options {
    pub fn new(path: PathBuf) -> Self {
        Self {
            paths: vec![path],
            excluded: Vec::new(),
            follow: false,
            poll_interval: None,
            rotation_wait: Duration::from_secs(10),
            forget_after: Duration::from_secs(7 * 24 * 60 * 60),
            resolve: None,
        }
    }
}

/// Options that have been checked, in one process of a job.
pub(super) struct Settings {
    pub options: Options,
    pub records: Arc<RecordOptions>,
    pub unclosed: Unclosed,
    framing: Framing,
    process: u64,
    processes: u64,
}

impl Settings {
    pub fn new(
        options: &Options,
        records: RecordOptions,
        process: usize,
        processes: usize,
    ) -> Result<Self, Error> {
        Ok(Self {
            options: options.clone(),
            unclosed: Unclosed::default(),
            framing: records.framing()?,
            records: Arc::new(records),
            process: process as u64,
            processes: processes as u64,
        })
    }

    /// How the content divides into lines or JSON objects.
    pub fn framing(&self, content: &Content) -> Framing {
        self.framing.for_start(&content.start)
    }

    /// A hash of the first line or object, and of the second line after a header, once they are complete.
    ///
    /// Unlike a name or an inode, it is the same for every copy of a file on every machine.
    pub fn key(&self, content: &Content) -> Option<u64> {
        let start = &content.start[..];
        let telling = match self.records.signature {
            Some(signature) => signature(start),
            None => {
                let lines = 1 + usize::from(self.records.header);
                // Keys are stored, so they stay the same when `keep_bare_cr` is set later.
                let span = self.framing(content).splitting_at_cr().span(start, lines, usize::MAX, usize::MAX);
                (span.records == lines).then_some(span.bytes)
            }
        };
        if let Some(len) = telling {
            return Some(xxh3_64(&start[..len]));
        }
        let is_all = start.len() == START_BYTES || !self.options.follow || content.is_compressed();
        (is_all && !start.is_empty()).then(|| xxh3_64(start))
    }

    pub fn is_in_cluster(&self) -> bool {
        self.processes > 1
    }

    pub fn owns(&self, key: Option<u64>) -> bool {
        self.processes <= 1 || key.is_some_and(|key| key % self.processes == self.process)
    }
}
