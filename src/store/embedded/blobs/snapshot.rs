//! Reading blobs.

use std::ops::Range;
use std::sync::Arc;

use parking_lot::RwLock;

use super::directory::Directory;
use super::part::unseal;
use crate::store::embedded::error::{Result, damaged};
use crate::store::embedded::volume::Volume;

/// The blobs as of one commit. While it lives, no space that later commits free is used again.
pub struct Snapshot {
    pub(super) volume: Volume,
    pub(super) directory: Arc<RwLock<Directory>>,
    pub(super) _pin: Arc<()>,
}

impl Snapshot {
    /// Appends these parts of an object to `out`.
    pub fn read(&self, object: u64, mut parts: Range<u64>, out: &mut Vec<u8>) -> Result<()> {
        while !parts.is_empty() {
            let found =
                self.directory.read().find(object, parts.start).map(|(piece, at)| (piece.clone(), at));
            let (piece, first) =
                found.ok_or_else(|| damaged(format_args!("blob {object}.{} is missing", parts.start)))?;
            let count = (parts.end - parts.start).min((piece.ends.len() - first) as u64) as usize;
            let ends = &piece.ends[first..first + count];
            let start = first.checked_sub(1).map_or(0, |before| piece.ends[before]);

            let base = out.len();
            out.resize(base + (ends[count - 1] - start) as usize, 0);
            self.volume.read(piece.offset + u64::from(start), &mut out[base..])?;
            // Each part moves down over the checksums before it.
            let mut from = base;
            let mut to = base;
            for (end, part) in ends.iter().zip(&mut parts) {
                let end = base + (end - start) as usize;
                let len = unseal(object, part, out.get(from..end))?.len();
                if from != to {
                    out.copy_within(from..from + len, to);
                }
                from = end;
                to += len;
            }
            out.truncate(to);
        }
        Ok(())
    }
}
