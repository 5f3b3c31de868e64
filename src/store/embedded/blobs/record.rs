//! What one commit did to the directory, in MessagePack. The order of fields is part of the format.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::directory::{Address, Piece};
use crate::store::embedded::error::{Result, cut_short, damaged};
use crate::store::embedded::volume::Volume;

/// Some bytes of the file, and their hash.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Link {
    pub offset: u64,
    pub size: u64,
    pub hash: u64,
}

impl Link {
    pub fn to(offset: u64, bytes: &[u8]) -> Self {
        Self { offset, size: bytes.len() as u64, hash: xxh3_64(bytes) }
    }

    pub fn span(&self) -> Range<u64> {
        self.offset..self.offset.saturating_add(self.size)
    }

    pub fn read(&self, volume: &Volume, file_length: u64) -> Result<Vec<u8>> {
        if self.span().end > file_length {
            return Err(cut_short());
        }
        let mut bytes = vec![0; self.size as usize];
        volume.read(self.offset, &mut bytes)?;
        if xxh3_64(&bytes) != self.hash {
            return Err(damaged(format_args!("the bytes at {} fail their checksum", self.offset)));
        }
        Ok(bytes)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Record {
    /// `None` in a *checkpoint*, which adds every piece to an empty directory.
    pub previous: Option<Link>,
    pub removed: Vec<Address>,
    /// A piece that has moved is added again.
    pub added: Vec<(Address, Piece)>,
    /// The pieces of `added` that this commit wrote. Their own checksums cannot show that the commit is whole,
    /// since a failed attempt may have left the same parts in the same place.
    pub written: Vec<Link>,
    /// Small pieces follow the record, in the same write. Their offsets count from its end.
    pub packed: Vec<(Address, Piece)>,
    pub packed_hash: u64,
}

impl Record {
    /// The caller's root follows the record's own fields.
    pub fn encode(&self, root: &[u8]) -> Result<Vec<u8>> {
        let mut bytes = rmp_serde::to_vec(self).map_err(damaged)?;
        bytes.extend_from_slice(root);
        Ok(bytes)
    }

    pub fn decode(mut bytes: &[u8]) -> Result<(Self, &[u8])> {
        Ok((rmp_serde::from_read(&mut bytes).map_err(damaged)?, bytes))
    }

    /// Everything that the commit wrote, if its record is at `link`.
    pub fn writes(&self, link: Link) -> Vec<Link> {
        let size = self.packed.last().map_or(0, |(_, piece)| piece.span().end);
        let packed = Link { offset: link.span().end, size, hash: self.packed_hash };
        self.written.iter().copied().chain([link, packed]).filter(|link| link.size > 0).collect()
    }

    /// The pieces that it adds, if it is at `link`.
    pub fn into_pieces(self, link: Link) -> impl Iterator<Item = (Address, Piece)> {
        let placed = self.packed.into_iter().map(move |(address, piece)| {
            (address, Piece { offset: link.span().end.saturating_add(piece.offset), ..piece })
        });
        self.added.into_iter().chain(placed)
    }
}
