//! A frame holds the messages of one sync. This is a stored format.
//!
//! It is four little-endian numbers, the [messages](super::message), and a seal. The numbers are a checksum of what
//! follows it up to the seal, the length up to the seal, the first message's number, and the number after the last.
//!
//! The seal is written after the sync. So a bad frame with a seal anywhere behind it was once whole, and is damaged.
//! One with none was torn by a crash, and nobody has been told of it.

use std::ops::Range;

use xxhash_rust::xxh3::xxh3_64_with_seed;

pub(super) const HEADER_BYTES: usize = 32;
pub(super) const SEAL_BYTES: usize = 8;

/// It differs for each segment of each spool, and no sender knows it.
#[derive(Clone, Copy)]
pub(super) struct Seal(u64);

impl Seal {
    pub(super) fn new(spool: u64, segment: u64) -> Self {
        Self(xxh3_64_with_seed(&segment.to_le_bytes(), spool))
    }

    pub(super) fn bytes(self) -> [u8; SEAL_BYTES] {
        self.0.to_le_bytes()
    }

    /// Where the next frame would begin, behind a bad one.
    pub(super) fn end_in(self, bytes: &[u8]) -> Option<usize> {
        memchr::memmem::find(bytes, &self.bytes()).map(|at| at + SEAL_BYTES)
    }

    /// Fills in the header that `frame` has left room for.
    pub(super) fn finish(self, frame: &mut [u8], numbers: &Range<u64>) {
        let fields = [frame.len() as u64, numbers.start, numbers.end].map(u64::to_le_bytes);
        frame[8..HEADER_BYTES].copy_from_slice(fields.as_flattened());
        let checksum = xxh3_64_with_seed(&frame[8..], self.0);
        frame[..8].copy_from_slice(&checksum.to_le_bytes());
    }

    /// The length and the message numbers of the frame that `bytes` start with, if it is whole.
    pub(super) fn verify(self, bytes: &[u8]) -> Option<(usize, Range<u64>)> {
        let frame = bytes.get(..length(bytes)?)?;
        let is_whole = field(frame, 0)? == xxh3_64_with_seed(&frame[8..], self.0);
        is_whole.then_some((frame.len(), field(frame, 2)?..field(frame, 3)?))
    }
}

/// What a header claims.
pub(super) fn length(header: &[u8]) -> Option<usize> {
    usize::try_from(field(header, 1)?).ok().filter(|&length| length >= HEADER_BYTES)
}

fn field(header: &[u8], index: usize) -> Option<u64> {
    header.as_chunks().0.get(index).copied().map(u64::from_le_bytes)
}
