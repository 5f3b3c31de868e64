use std::ops::{ControlFlow, Range};

use super::changes::{Changes, Record};
use super::codec::Codec;
use super::cursor::Cursor;
use super::key_group::KEY_GROUPS;
use crate::{Error, ErrorKind};

/// A map from encoded keys to records, with a fence and atomic, conditional writes.
///
/// Workers read while a commit writes, from several threads. A read sees every write that has returned.
pub trait BackingMap: Send + Sync + 'static {
    /// How the engine is to encode this map's keys and values.
    fn codec(&self) -> Codec;

    /// Calls `found` with the index and record of each key that is present, in any order.
    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()>;

    /// Visits the entries in any order and in bounded memory, until `visit` breaks.
    ///
    /// A key that no write touches during the scan is visited exactly once.
    #[allow(clippy::type_complexity)]
    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()>;

    /// Visits the next `limit` entries or so of a scan, which may be none, and moves the cursor past them. Over all
    /// pages, it visits what [`scan`](Self::scan) would. The default gives everything as one page.
    fn scan_page(
        &self,
        scan: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let _ = limit;
        cursor.done = true;
        self.scan(scan, &mut |key, record| visit(key, record).map(ControlFlow::Continue))
    }

    /// The current fence.
    fn fence(&self) -> anyhow::Result<Fence>;

    /// Durably replaces the fence if its epoch is lower than the new one's, in one atomic step. Otherwise
    /// fails with [`Fence::refusal`]. A writer that is frozen in mid-write must not block this for long.
    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()>;

    /// Every lane that has been written, in any order.
    fn lanes(&self) -> anyhow::Result<Vec<Lane>>;

    /// Applies the changes in order, replaces the lane's note if one is given, and adds 1 to the lane's
    /// sequence: atomically, durably, and only if [`Write::check`] passes at that moment.
    fn write(&self, write: &Write<'_>) -> anyhow::Result<()>;

    /// Refuses a key or value that this map could never store, so that it can be set aside. Rows share pages of 2 KiB,
    /// which a map must take: only a row that is larger can be set aside.
    fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let _ = (key, value);
        Ok(())
    }

    /// About how many bytes the map takes on disk, if that is known and cheap to find.
    fn disk_bytes(&self) -> anyhow::Result<Option<u64>> {
        Ok(None)
    }

    /// The most changes that one write should carry where the engine is free to split a batch. With
    /// a limit here, a write also ends once its keys and values come to 16 MiB.
    fn preferred_write_size(&self) -> usize {
        usize::MAX
    }
}

/// Says which run may write to a map.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Fence {
    /// Rises with every recovery. Below 2^53.
    pub epoch: u64,
    /// A random number that identifies the run. Below 2^53.
    pub run: u64,
}

impl Fence {
    /// A fence.
    pub fn new(epoch: u64, run: u64) -> Self {
        Self { epoch, run }
    }

    /// The error for an operation under `epoch` that met this fence.
    pub fn refusal(self, epoch: u64) -> Error {
        let message = format!(
            "another run has taken over (its epoch is {}, this run's is {epoch}); stop one of them",
            self.epoch
        );
        Error::new(ErrorKind::Fenced, message)
    }
}

/// What a map remembers about one of its writers. A job writes through one lane per process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lane {
    /// The lane's number.
    pub index: u32,
    /// How many writes it has taken. Raising the fence leaves it as it is.
    pub sequence: u64,
    /// The engine's own bytes: which batch the lane is at, and how to undo it. They can be as large as a batch.
    pub note: Vec<u8>,
}

impl Lane {
    /// A lane.
    pub fn new(index: u32, sequence: u64, note: Vec<u8>) -> Self {
        Self { index, sequence, note }
    }
}

/// One atomic, conditional write to a [`BackingMap`].
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Write<'a> {
    /// The epoch that the map's fence must have.
    pub epoch: u64,
    /// The lane that is written through.
    pub lane: u32,
    /// The sequence that the lane must have; 0 for a lane that was never written.
    pub sequence: u64,
    /// The lane's new note, or `None` to keep it.
    pub note: Option<&'a [u8]>,
    /// The changes. Where a key appears more than once, the last change wins.
    pub changes: &'a [Changes],
}

impl<'a> Write<'a> {
    /// A write that keeps the lane's note.
    pub fn new(epoch: u64, lane: u32, sequence: u64, changes: &'a [Changes]) -> Self {
        Self { epoch, lane, sequence, note: None, changes }
    }

    /// Replaces the lane's note too.
    #[must_use]
    pub fn with_note(self, note: &'a [u8]) -> Self {
        Self { note: Some(note), ..self }
    }

    /// Every change in order; a record of `None` removes its key.
    pub fn iter(&self) -> impl Iterator<Item = (&'a [u8], Option<Record<'a>>)> + use<'a> {
        self.changes.iter().flat_map(Changes::iter)
    }

    /// Whether a map with this fence, whose lane has this sequence, takes the write.
    pub fn check(&self, fence: Fence, sequence: u64) -> Result<(), Error> {
        if fence.epoch > self.epoch {
            return Err(fence.refusal(self.epoch));
        }
        if fence.epoch == self.epoch && sequence == self.sequence {
            return Ok(());
        }
        // A repeated write, or a store that lost data. Recovery tells the two apart.
        let message = format!(
            "expected write {} of epoch {}, but the store is at write {sequence} of epoch {}",
            self.sequence, self.epoch, fence.epoch
        );
        Err(Error::new(ErrorKind::Failed, message))
    }
}

/// What a scan is to visit.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Scan {
    /// A hint: the caller wants only keys whose [`key_group`](super::key_group) is in this range. A map may
    /// visit others too, and one whose codec is not MessagePack must ignore the hint.
    pub groups: Range<u32>,
}

impl Scan {
    /// Every key.
    pub fn all() -> Self {
        Self::of(0..KEY_GROUPS)
    }

    /// At least the keys of these groups.
    pub fn of(groups: Range<u32>) -> Self {
        Self { groups }
    }
}
