//! What is known about one file: its stored position, and where it was last seen.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::listing::Entry;
use super::progress::Progress;
use crate::spout::PartitionStatus;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Position {
    /// The last path that it had among the input.
    pub path: String,
    /// That path as it was given, if it was relative.
    #[serde(default, skip_serializing_if = "is_default")]
    pub relative: Option<String>,
    /// The file that holds the content; none once that file was truncated.
    pub file: Option<u64>,
    /// A hash of its first record, which picks the process that reads it. None until there is one.
    pub key: Option<u64>,
    pub read: Progress,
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
    pub last_range: LastRange,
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
    /// The position changed other than by reading, and has yet to be written.
    pub moved: bool,
    pub entry: Option<Entry>,
    /// The version of the file whose content is known to fit the position.
    pub verified: Option<u64>,
    /// The version that has been read to its end, and whether an unfinished last line was taken.
    pub drained: Option<(u64, bool)>,
    /// It is missing, and its folder was searched for it in vain.
    pub lost: bool,
    /// The path that it had before it was renamed during this run.
    pub renamed_from: Option<String>,
    /// What was last reported.
    pub status: Option<PartitionStatus>,
}

impl Tracked {
    pub fn new(partition: Arc<str>, position: Position) -> Self {
        let (verified, drained) = (position.finished, position.finished.map(|version| (version, true)));
        Self {
            partition,
            position,
            moved: false,
            entry: None,
            verified,
            drained,
            lost: false,
            renamed_from: None,
            status: None,
        }
    }

    /// A file that nothing has been read from has no stored position.
    pub fn is_started(&self) -> bool {
        self.position.read.offset > 0
    }

    pub fn update(&mut self, change: impl FnOnce(&mut Position)) {
        let before = self.position.clone();
        change(&mut self.position);
        self.moved |= self.position != before;
    }
}
