//! What is known about one file: its stored position, and where it was last seen.

use std::sync::Arc;
use std::time::Instant;

use leister_core::spout::{Batch, PartitionStatus};

use super::listing::Entry;
use super::options::Settings;
use super::position::Position;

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
    /// It is missing, and its folder was searched without finding it.
    pub lost: bool,
    /// Its folder was searched in this scan.
    pub was_sought: bool,
    /// Its folder is to be searched for generations, although the file is not missing.
    pub may_have_rotated: bool,
    /// It left the input during this run by a rename, and not as a copy.
    pub was_renamed: bool,
    /// The path that it had before it was renamed during this run.
    pub renamed_from: Option<String>,
    /// Its dated series has a later file. Known only in event time.
    pub has_successor: bool,
    /// It has grown since, and a warning has said so.
    pub grew_late: bool,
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
            has_successor: false,
            grew_late: false,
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
