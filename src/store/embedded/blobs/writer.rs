//! Writing the pieces and the record of one commit.

use std::collections::BTreeSet;
use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64;

use super::directory::{Address, Directory, Piece};
use super::part::{CHECKSUM, PART, seal};
use super::record::{Link, Record};
use super::space::Space;
use crate::store::embedded::error::Result;
use crate::store::embedded::volume::Volume;

/// Only a piece of one part is larger.
const PIECE: usize = 256 << 10;
/// A smaller piece is packed behind the record. A tiny one can live long, and the hole beside it is then too small for
/// the next record, so those holes must be small.
const SMALL: usize = 1 << 10;
const LEAST_GROWTH: u64 = 16 << 10;

pub struct Writer<'a> {
    volume: &'a Volume,
    directory: &'a Directory,
    space: &'a mut Space,
    file_length: &'a mut u64,
    record: Record,
    packed: Vec<u8>,
    /// The piece that is being filled.
    address: Address,
    ends: Vec<u32>,
    bytes: Vec<u8>,
    pub(super) wants_checkpoint: bool,
    pub(super) wants_truncation: bool,
}

impl<'a> Writer<'a> {
    pub(super) fn new(
        volume: &'a Volume,
        directory: &'a Directory,
        space: &'a mut Space,
        file_length: &'a mut u64,
    ) -> Self {
        Self {
            volume,
            directory,
            space,
            file_length,
            record: Record::default(),
            packed: Vec::new(),
            address: (0, 0),
            ends: Vec::new(),
            bytes: Vec::new(),
            wants_checkpoint: false,
            wants_truncation: false,
        }
    }

    pub fn put(&mut self, object: u64, part: u64, bytes: &[u8]) -> Result<()> {
        let follows = self.address == (object, part.wrapping_sub(1));
        if !follows || self.bytes.len() + bytes.len() + CHECKSUM > PIECE {
            self.end_piece()?;
        }
        seal(object, part, bytes, &mut self.bytes);
        self.ends.push(self.bytes.len() as u32);
        self.address = (object, part);
        Ok(())
    }

    /// Writes a byte string from part `first` on, and gives the number of the next part. All its parts are
    /// [`PART`] long except the last, which is shorter.
    pub fn put_string(&mut self, object: u64, first: u64, bytes: &[u8]) -> Result<u64> {
        let (whole, last) = bytes.split_at(bytes.len() / PART * PART);
        whole.chunks(PART).chain([last]).try_fold(first, |part, bytes| {
            self.put(object, part, bytes)?;
            Ok(part + 1)
        })
    }

    /// Removes the first parts that an object has from earlier commits. A piece goes with its last part.
    pub fn remove(&mut self, object: u64, parts: Range<u64>) {
        if !parts.is_empty() {
            let pieces = self.directory.live.range((object, parts.start)..(object, parts.end));
            self.record.removed.extend(pieces.map(|(address, _)| *address));
        }
    }

    /// Makes the commit's record a checkpoint, which frees all earlier records.
    pub fn checkpoint(&mut self) {
        self.wants_checkpoint = true;
    }

    /// Has the free space at the end of the file cut off after the commit.
    pub fn truncate(&mut self) {
        self.wants_truncation = true;
    }

    /// Moves about `limit` bytes from the end of `pieces` towards the start of the file. It empties the list
    /// at a piece that finds no room, since the file cannot end before that one.
    pub fn move_down(&mut self, pieces: &mut Vec<Address>, limit: usize) -> Result<()> {
        let mut moved = 0;
        while moved < limit
            && let Some(address) = pieces.pop()
        {
            let Some(piece) = self.directory.live.get(&address) else { continue };
            let Some(offset) = self.space.allocate_below(piece.size(), piece.offset) else {
                pieces.clear();
                break;
            };
            let mut bytes = vec![0; piece.size() as usize];
            self.volume.read(piece.offset, &mut bytes)?;
            self.volume.write(offset, &bytes)?;
            self.record.written.push(Link::to(offset, &bytes));
            self.record.added.push((address, Piece { offset, ends: piece.ends.clone() }));
            moved += bytes.len();
        }
        Ok(())
    }

    /// Gives back the space of a commit that will not be made.
    pub(super) fn abandon(self) {
        self.record.written.iter().for_each(|link| self.space.free(link.span()));
    }

    /// Writes the record, as a checkpoint if there is no `previous` one. Gives its place and the commit's edits.
    pub(super) fn finish(mut self, previous: Option<Link>, root: &[u8]) -> Result<(Link, Record)> {
        self.end_piece()?;
        let mut record = std::mem::take(&mut self.record);
        record.previous = previous;
        record.packed_hash = xxh3_64(&self.packed);
        let removed: BTreeSet<_> = record.removed.iter().copied().collect();
        self.drop_removed_moves(&mut record, &removed);

        let mut bytes = if previous.is_some() {
            record.encode(root)?
        } else {
            let kept = self.directory.live.iter().filter(|(address, _)| !removed.contains(address));
            let kept = kept.map(|(address, piece)| (*address, piece.clone()));
            let added = kept.chain(record.added.iter().cloned()).collect();
            let written = record.written.clone();
            Record { removed: Vec::new(), added, written, packed: record.packed.clone(), ..record }
                .encode(root)?
        };
        let size = bytes.len();
        bytes.extend_from_slice(&self.packed);
        let offset = self.store(&bytes)?;
        Ok((Link::to(offset, &bytes[..size]), record))
    }

    /// A piece that one commit both moves and removes must not come back.
    fn drop_removed_moves(&mut self, record: &mut Record, removed: &BTreeSet<Address>) {
        for (_, piece) in record.added.extract_if(.., |(address, _)| removed.contains(address)) {
            record.written.retain(|link| link.offset != piece.offset);
            self.space.free(piece.span());
        }
    }

    fn end_piece(&mut self) -> Result<()> {
        if self.ends.is_empty() {
            return Ok(());
        }
        let ends = self.ends.drain(..).collect();
        let mut bytes = std::mem::take(&mut self.bytes);
        if bytes.len() < SMALL && self.packed.len() < PIECE {
            self.record.packed.push((self.address, Piece { offset: self.packed.len() as u64, ends }));
            self.packed.extend_from_slice(&bytes);
        } else {
            let offset = self.store(&bytes)?;
            self.record.written.push(Link::to(offset, &bytes));
            self.record.added.push((self.address, Piece { offset, ends }));
        }
        bytes.clear();
        self.bytes = bytes;
        Ok(())
    }

    fn store(&mut self, bytes: &[u8]) -> Result<u64> {
        let offset = self.space.allocate(bytes.len() as u64);
        if self.space.end > *self.file_length {
            // With room to spare, since a sync costs more when the length has changed.
            *self.file_length = self.space.end + LEAST_GROWTH.max(self.space.end / 8);
            self.volume.set_len(*self.file_length)?;
        }
        self.volume.write(offset, bytes).map(|()| offset)
    }
}
