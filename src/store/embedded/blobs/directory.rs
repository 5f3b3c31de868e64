//! Where each piece is in the file. The order of fields is part of the format.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// A piece's object, and the number of its last part.
pub type Address = (u64, u64);

/// Consecutive parts of one object.
#[derive(Clone, Serialize, Deserialize)]
pub struct Piece {
    pub offset: u64,
    /// Where each part ends, from the piece's start.
    pub ends: Arc<[u32]>,
}

impl Piece {
    pub fn size(&self) -> u64 {
        self.ends.last().map_or(0, |end| u64::from(*end))
    }

    pub fn span(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.size())
    }
}

/// All snapshots share one directory, since an address never comes to mean other bytes.
#[derive(Default)]
pub struct Directory {
    pub live: BTreeMap<Address, Piece>,
    /// Pieces that were removed, and that an older snapshot may still read.
    pub retired: BTreeMap<Address, Piece>,
}

impl Directory {
    /// The piece that holds a part, and the part's index in it.
    pub fn find(&self, object: u64, part: u64) -> Option<(&Piece, usize)> {
        [&self.live, &self.retired].into_iter().find_map(|pieces| {
            let ((_, last), piece) = pieces.range((object, part)..=(object, u64::MAX)).next()?;
            let later_parts = usize::try_from(last - part).ok()?;
            Some((piece, piece.ends.len().checked_sub(1)?.checked_sub(later_parts)?))
        })
    }
}
