//! What a reader of one file is asked for, and what it gives.

use std::sync::Arc;

use leister_core::spout::Piece;
use leister_formats::Progress;

use super::listing::Entry;

/// What is left of a batch.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub records: usize,
    pub bytes: usize,
}

impl Room {
    pub const UNLIMITED: Self = Self { records: usize::MAX, bytes: usize::MAX };

    pub fn is_left(&self) -> bool {
        self.records > 0 && self.bytes > 0
    }
}

/// One batch's part of a file.
pub(super) struct Range<T> {
    pub pieces: Vec<Piece<T>>,
    pub end: Progress,
    pub checksum: u64,
    /// Nothing more can be read until the file changes.
    pub drained: bool,
    /// False if it stops where a compressed file or a block is cut short.
    pub complete: bool,
}

/// Which part of a file to read.
pub(super) struct Request<'a> {
    pub partition: &'a Arc<str>,
    pub entry: &'a Entry,
    pub from: &'a Progress,
    /// None is as far as it goes.
    pub up_to: Option<&'a Progress>,
    /// Whether an unfinished last line counts.
    pub finishes: bool,
}
