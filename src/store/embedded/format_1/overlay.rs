//! The bytes behind the header, with writes kept in memory, so that redb can recover a file that must not change.

use std::collections::BTreeMap;
use std::ops::Range;
use std::{fmt, io};

use parking_lot::RwLock;
use redb::{BackendError, StorageBackend};

use super::progress::Progress;
use crate::store::embedded::disk::Disk;
use crate::store::embedded::header::HEADER;

const PAGE: u64 = 4096;

pub struct Overlay {
    below: Disk,
    progress: Progress,
    changes: RwLock<Changes>,
}

#[derive(Default)]
struct Changes {
    /// The length, and how much of the disk below no truncation has hidden. `None` until it is resized.
    lengths: Option<(u64, u64)>,
    pages: BTreeMap<u64, Vec<u8>>,
}

impl Overlay {
    pub fn new(below: Disk, progress: Progress) -> Self {
        Self { below, progress, changes: RwLock::default() }
    }

    fn lengths(&self, changes: &Changes) -> Result<(u64, u64), BackendError> {
        let stored = || self.below.len().map(|len| len.saturating_sub(HEADER));
        Ok(changes.lengths.map_or_else(|| stored().map(|len| (len, len)), Ok)?)
    }

    fn read_below(&self, visible: u64, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let (stored, grown) = out.split_at_mut(visible.saturating_sub(offset).min(out.len() as u64) as usize);
        grown.fill(0);
        if stored.is_empty() { Ok(()) } else { Ok(self.below.read(HEADER + offset, stored)?) }
    }
}

impl fmt::Debug for Overlay {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Overlay")
    }
}

/// Where a page and a span overlap: as a range of the page, and as a range of the span.
fn overlap(page: u64, offset: u64, len: usize) -> (Range<usize>, Range<usize>) {
    let start = offset.max(page * PAGE);
    let end = (offset + len as u64).min((page + 1) * PAGE);
    let from = |origin| (start - origin) as usize..(end - origin) as usize;
    (from(page * PAGE), from(offset))
}

fn pages(offset: u64, len: usize) -> Range<u64> {
    offset / PAGE..(offset + len as u64).div_ceil(PAGE)
}

impl StorageBackend for Overlay {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.lengths(&self.changes.read())?.0)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.progress.add(out.len());
        let changes = self.changes.read();
        match changes.lengths {
            None => self.below.read(HEADER + offset, out)?,
            Some((len, visible)) if offset + out.len() as u64 <= len => {
                self.read_below(visible, offset, out)?
            }
            Some(_) => return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into()),
        }
        for (page, bytes) in changes.pages.range(pages(offset, out.len())) {
            let (of_page, of_span) = overlap(*page, offset, out.len());
            out[of_span].copy_from_slice(&bytes[of_page]);
        }
        Ok(())
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        let mut changes = self.changes.write();
        changes.lengths = Some((len, self.lengths(&changes)?.1.min(len)));
        // redb resizes by whole pages.
        changes.pages.split_off(&len.div_ceil(PAGE));
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut changes = self.changes.write();
        let (_, visible) = self.lengths(&changes)?;
        for page in pages(offset, data.len()) {
            let mut bytes = changes.pages.remove(&page).unwrap_or_default();
            if bytes.is_empty() {
                bytes.resize(PAGE as usize, 0);
                self.read_below(visible, page * PAGE, &mut bytes)?;
            }
            let (of_page, of_span) = overlap(page, offset, data.len());
            bytes[of_page].copy_from_slice(&data[of_span]);
            changes.pages.insert(page, bytes);
        }
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }
}
