//! What is known about one file: its stored position, and where it was last seen.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::listing::Entry;
use super::options::Settings;
use super::progress::Progress;
use crate::spout::{Batch, PartitionStatus};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The last path that it had among the input.
    pub path: String,
    /// That path as it was given, if it was relative.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relative: Option<String>,
    /// Where that path led, if it was a link.
    #[serde(default, skip_serializing_if = "is_default")]
    pub target: Option<String>,
    /// The file that holds the content; none once that file was truncated.
    pub file: Option<u64>,
    /// A hash of its first record, which picks the process that reads it. None until there is one.
    pub key: Option<u64>,
    pub read: Progress,
    /// The zeros before its content, which `read` does not count.
    #[serde(default, skip_serializing_if = "is_default")]
    pub hole: u64,
    /// It held more than `read` when it was last seen.
    #[serde(default, skip_serializing_if = "is_default")]
    pub behind: bool,
    /// The content has left `path`, so a file there is a new one however alike.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rotated: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub compressed: bool,
    /// The version of a compressed file that was read to its end, which saves unpacking it to check.
    #[serde(default, skip_serializing_if = "is_default")]
    pub finished: Option<u64>,
    /// The batch clock when it was first missed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub missing_since: Option<i64>,
    /// Each generation of this log that was never input has a position.
    #[serde(default, skip_serializing_if = "is_default")]
    pub watched: bool,
    /// It is such a generation. Nothing was read, and `read` is a fingerprint of its start.
    #[serde(default, skip_serializing_if = "is_default")]
    pub skipped: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub refused: Option<Refusal>,
    pub last_range: LastRange,
}

impl Position {
    /// The paths that it may have been rotated away from.
    pub fn homes(&self) -> impl Iterator<Item = &Path> {
        std::iter::once(&self.path).chain(&self.target).map(Path::new)
    }

    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.homes().filter_map(Path::parent)
    }

    pub fn refusal_cause(&self) -> Option<&str> {
        self.refused.as_ref().map(|refusal| &*refusal.cause)
    }
}

/// The rest of the file has been rejected as a whole. It is tried again when it changes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Refusal {
    pub version: u64,
    pub cause: String,
}

/// What it takes to repeat the last batch that read from the file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct LastRange {
    /// Its place among the files of that batch.
    pub order: usize,
    pub checksum: u64,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(super) struct Tracked {
    pub partition: Arc<str>,
    pub position: Position,
    /// The position has changed, and has yet to be written.
    pub moved: bool,
    pub is_stored: bool,
    /// None if that was before this run.
    pub first_seen: Option<Instant>,
    pub entry: Option<Entry>,
    /// The version of the file whose content is known to fit the position.
    pub verified: Option<u64>,
    /// The version that has been read to its end, and whether an unfinished last line was taken.
    pub drained: Option<(u64, bool)>,
    /// The binary format that it was last seen to be in.
    pub binary: Option<&'static str>,
    /// It is missing, and its folder was searched for it in vain.
    pub lost: bool,
    /// Its folder was searched in this survey.
    pub was_sought: bool,
    /// Its folder is to be searched for generations, although the file is not missing.
    pub may_have_rotated: bool,
    /// It left the input during this run by a rename, and not as a copy.
    pub was_renamed: bool,
    /// The path that it had before it was renamed during this run.
    pub renamed_from: Option<String>,
    /// What was last reported.
    pub status: Option<PartitionStatus>,
}

impl Tracked {
    pub fn new(partition: Arc<str>, position: Position) -> Self {
        Self {
            partition,
            moved: false,
            is_stored: false,
            first_seen: Some(Instant::now()),
            entry: None,
            verified: position.finished,
            drained: position.finished.map(|version| (version, true)),
            binary: None,
            lost: false,
            was_sought: false,
            may_have_rotated: true,
            was_renamed: false,
            renamed_from: None,
            status: None,
            position,
        }
    }

    pub fn stored(partition: &str, position: Position) -> Self {
        Self { is_stored: true, first_seen: None, ..Self::new(partition.into(), position) }
    }

    /// Whether it has a fingerprint, by which a copy of it can be known.
    pub fn is_started(&self) -> bool {
        self.position.read.offset > 0
    }

    /// Whether it is among the input at the moment.
    pub fn is_listed(&self) -> bool {
        self.entry.is_some() && !self.position.rotated
    }

    /// Whether it should be there, and has not been found yet.
    pub fn is_missed(&self) -> bool {
        self.entry.is_none() && !self.lost && !self.position.skipped
    }

    /// Whether this process writes its position. The first one does so while the file has no key.
    pub fn is_ours(&self, settings: &Settings) -> bool {
        settings.owns(self.position.key.or(Some(0)))
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Position)) {
        let before = self.position.clone();
        change(&mut self.position);
        self.moved |= self.position != before;
    }

    /// Writes the position if it has moved.
    pub fn save<T: Send + 'static>(&mut self, batch: &mut Batch<T>) -> anyhow::Result<()> {
        if std::mem::take(&mut self.moved) {
            batch.set_position(&self.partition, &self.position)?;
            self.is_stored = true;
        }
        Ok(())
    }
}
