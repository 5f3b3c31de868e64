//! A part that is to be read, and what its readers have in common.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use leister_core::spout::Piece;
use parking_lot::Mutex;

use super::failure::Failure;
use super::position::{Part, Position, Read};
use crate::storage::{Object, Storage};

#[derive(Clone)]
pub(super) struct Task {
    pub part: Part,
    pub partition: Arc<str>,
    pub storage: Arc<dyn Storage>,
    pub object: Object,
    pub stride: Option<u64>,
    /// About how many bytes are unread.
    pub left: u64,
    /// For input that is read again: where to stop.
    pub until: Option<Box<Position>>,
    /// The index of an LZO object, which its parts share.
    pub index: Arc<Mutex<Option<Arc<[u8]>>>>,
}

/// What is left of a batch, or of a part's share of it.
#[derive(Clone, Copy)]
pub(super) struct Room {
    pub records: usize,
    pub bytes: usize,
}

pub(super) enum Step<T> {
    Piece(Piece<T>),
    /// It has moved past bytes with no record.
    Passed,
    /// The download has not got that far.
    Waiting,
    /// There is more, but no room.
    Full,
    End,
}

/// The records of an open part.
pub(super) trait Records<T>: Send {
    /// It waits for a download for about `wait` at most. It is not called after the end or a failure.
    fn next(&mut self, room: Room, wait: Duration) -> Result<Step<T>, Failure>;

    /// The place after the last step.
    fn read(&self) -> Read;

    /// About how many bytes of the object are unread.
    fn left(&self) -> u64;

    /// Whether opening it again would take long.
    fn is_costly(&self) -> bool {
        false
    }
}

pub(super) struct Opened<T> {
    /// None if the part can have no records.
    pub records: Option<Box<dyn Records<T>>>,
    /// The object holds other content than was read, so the records are from its start.
    pub is_anew: bool,
}

/// Where to open a part.
pub(super) struct Start {
    pub from: Read,
    /// What was read of another version, which this one must begin with.
    pub earlier: Option<(Read, u64)>,
    /// Whether to download at full speed from the start.
    pub eager: bool,
    /// Tells when its turn is near. Blocks may be far larger unpacked, so they wait for that.
    pub near: Receiver<()>,
}
