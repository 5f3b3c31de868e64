//! What the builders set, and what follows from it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use encoding_rs::Encoding;
use xxhash_rust::xxh3::xxh3_64;

use super::chunk::{encoding_named, encoding_of};
use super::content::{Content, START_BYTES};
use super::csv::names::Shape;
use super::framing::{Framing, Syntax};
use super::record_options::RecordOptions;
use super::unclosed::Unclosed;
use crate::Error;

pub(crate) const MAX_LINE_BYTES: usize = 16 << 20;

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub paths: Vec<PathBuf>,
    pub excluded: Vec<PathBuf>,
    pub follow: bool,
    pub encoding: String,
    pub records: Arc<RecordOptions>,
    /// Records are JSON objects, which need not be lines.
    pub json: bool,
    pub header: bool,
    pub max_line_bytes: usize,
    pub poll_interval: Duration,
    pub rotation_wait: Duration,
    pub forget_after: Duration,
}

impl Options {
    pub fn new(path: PathBuf, shape: Shape) -> Self {
        Self {
            paths: vec![path],
            excluded: Vec::new(),
            follow: false,
            encoding: "utf-8".to_owned(),
            records: Arc::new(RecordOptions::new(shape)),
            json: false,
            header: false,
            max_line_bytes: MAX_LINE_BYTES,
            poll_interval: Duration::from_millis(100),
            rotation_wait: Duration::from_secs(10),
            forget_after: Duration::from_secs(7 * 24 * 60 * 60),
        }
    }
}

/// Options that have been checked, in one process of a job.
pub(super) struct Settings {
    pub options: Options,
    pub unclosed: Unclosed,
    encoding: &'static Encoding,
    process: u64,
    processes: u64,
}

impl Settings {
    pub fn new(options: &Options, process: usize, processes: usize) -> Result<Self, Error> {
        options.records.check()?;
        let encoding = encoding_named(&options.encoding)?;
        Ok(Self {
            options: options.clone(),
            unclosed: Unclosed::default(),
            encoding,
            process: process as u64,
            processes: processes as u64,
        })
    }

    /// How the content divides into lines or JSON objects.
    pub fn framing(&self, content: &Content) -> Framing {
        let records = &self.options.records;
        Framing {
            syntax: if self.options.json { Syntax::Json } else { Syntax::Lines },
            keeps_cr: records.keeps_cr,
            comment: records.comment,
            skipped_lines: records.skipped_lines.unwrap_or(0),
            encoding: encoding_of(&content.start, self.encoding),
        }
    }

    /// A hash of the first line or object, and of the second line after a header, once they are complete.
    ///
    /// Unlike a name or an inode, it is the same for every copy of a file on every machine.
    pub fn key(&self, content: &Content) -> Option<u64> {
        let (start, lines) = (&content.start[..], 1 + usize::from(self.options.header));
        // Keys are stored, so they stay the same when `keep_bare_cr` is set later.
        let framing = Framing { keeps_cr: false, ..self.framing(content) };
        let span = framing.span(start, lines, usize::MAX, usize::MAX);
        if span.records == lines {
            return Some(xxh3_64(&start[..span.bytes]));
        }
        let is_all = start.len() == START_BYTES || !self.options.follow || content.is_compressed();
        (is_all && !start.is_empty()).then(|| xxh3_64(start))
    }

    pub fn owns(&self, key: Option<u64>) -> bool {
        self.processes <= 1 || key.is_some_and(|key| key % self.processes == self.process)
    }
}
