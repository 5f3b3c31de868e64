//! Committing to the blobs, and using again what commits have freed.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::RwLock;

use super::directory::{Address, Directory};
use super::record::{Link, Record};
use super::recovery::{Recovered, recover};
use super::slot::Slot;
use super::snapshot::Snapshot;
use super::space::Space;
use super::writer::Writer;
use crate::store::embedded::error::Result;
use crate::store::embedded::header::{HEADER, acknowledge};
use crate::store::embedded::volume::Volume;

/// What it costs to read a record at the start, besides its bytes.
const RECORD_WEIGHT: u64 = 4096;
/// A lighter chain is not worth a checkpoint.
const LEAST_CHAIN: u64 = 64 << 10;

pub struct Blobs {
    volume: Volume,
    directory: Arc<RwLock<Directory>>,
    space: Space,
    file_length: u64,
    commit: u64,
    /// The records, from the checkpoint on.
    chain: Vec<Link>,
    /// Held by the snapshots of the last commit.
    pin: Arc<()>,
    /// Oldest first.
    freed: VecDeque<Freed>,
}

/// What a commit has freed, and the snapshots of the commit before may still read.
struct Freed {
    pin: Weak<()>,
    spans: Vec<Range<u64>>,
    retired: Vec<Address>,
}

impl Blobs {
    /// Starts on an empty file, which cannot be opened before the first commit.
    pub fn create(volume: Volume) -> Result<Self> {
        volume.set_len(HEADER)?;
        acknowledge(&volume, 0)?;
        Ok(Self {
            volume,
            directory: Arc::default(),
            space: Space::new(),
            file_length: HEADER,
            commit: 0,
            chain: Vec::new(),
            pin: Arc::default(),
            freed: VecDeque::new(),
        })
    }

    /// Also gives the root of the last commit.
    pub fn open(volume: Volume, writable: bool) -> Result<(Self, Vec<u8>)> {
        let Recovered { slot, root, directory, chain, space } = recover(&volume, writable)?;
        let blobs = Self {
            volume,
            directory: Arc::new(RwLock::new(directory)),
            space,
            file_length: slot.file_length,
            commit: slot.commit,
            chain,
            pin: Arc::default(),
            freed: VecDeque::new(),
        };
        Ok((blobs, root))
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot { volume: self.volume.clone(), directory: self.directory.clone(), _pin: self.pin.clone() }
    }

    /// Applies a change atomically, and syncs it. The change gives the *root*: bytes that say which blobs exist.
    ///
    /// After a failure of the disk, the file must be opened again.
    pub fn write(&mut self, change: impl FnOnce(&mut Writer<'_>) -> Result<Vec<u8>>) -> Result<()> {
        self.reclaim();
        let previous = self.chain.last().copied().filter(|_| !self.needs_checkpoint());
        let directory = self.directory.read();
        let mut writer = Writer::new(&self.volume, &directory, &mut self.space, &mut self.file_length);
        let root = match change(&mut writer) {
            Ok(root) => root,
            Err(error) => {
                writer.abandon();
                return Err(error);
            }
        };
        let truncates = writer.wants_truncation;
        let previous = previous.filter(|_| !writer.wants_checkpoint);
        let (link, record) = writer.finish(previous, &root)?;
        drop(directory);

        if truncates {
            self.file_length = self.space.end;
        }
        self.commit += 1;
        Slot { commit: self.commit, file_length: self.file_length, record: link }.write(&self.volume)?;
        self.volume.sync()?;
        acknowledge(&self.volume, self.commit)?;
        self.apply(link, record);
        if truncates { self.volume.set_len(self.file_length) } else { Ok(()) }
    }

    /// The pieces, in the order of the file.
    pub fn pieces(&self) -> Vec<Address> {
        let directory = self.directory.read();
        let mut pieces: Vec<_> =
            directory.live.iter().map(|(address, piece)| (piece.offset, *address)).collect();
        pieces.sort_unstable();
        pieces.into_iter().map(|(_, address)| address).collect()
    }

    /// Waits until only the last commit has snapshots, so that all freed space can be used.
    pub fn wait_for_readers(&self) {
        while self.freed.iter().any(|freed| freed.pin.strong_count() > 0) {
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// Keeps the start, and the cost of checkpoints, in proportion to the directory.
    fn needs_checkpoint(&self) -> bool {
        self.chain.split_first().is_none_or(|(checkpoint, edits)| {
            edits.iter().map(|link| link.size + RECORD_WEIGHT).sum::<u64>() > checkpoint.size.max(LEAST_CHAIN)
        })
    }

    fn apply(&mut self, link: Link, record: Record) {
        let pin = Arc::downgrade(&std::mem::take(&mut self.pin));
        let mut freed = Freed { pin, spans: Vec::new(), retired: Vec::new() };
        if record.previous.is_none() {
            freed.spans.extend(self.chain.drain(..).map(|link| link.span()));
        }
        self.chain.push(link);
        let mut directory = self.directory.write();
        for address in &record.removed {
            if let Some(piece) = directory.live.remove(address) {
                freed.spans.push(piece.span());
                freed.retired.push(*address);
                directory.retired.insert(*address, piece);
            }
        }
        for (address, piece) in record.into_pieces(link) {
            freed.spans.extend(directory.live.insert(address, piece).map(|moved| moved.span()));
        }
        self.freed.push_back(freed);
    }

    fn reclaim(&mut self) {
        while let Some(freed) = self.freed.pop_front_if(|freed| freed.pin.strong_count() == 0) {
            freed.spans.into_iter().for_each(|span| self.space.free(span));
            let mut directory = self.directory.write();
            freed.retired.iter().for_each(|address| drop(directory.retired.remove(address)));
        }
    }
}

#[cfg(test)]
impl Snapshot {
    /// How many blobs the last commit has.
    pub fn count(&self) -> usize {
        self.directory.read().live.values().map(|piece| piece.ends.len()).sum()
    }
}
