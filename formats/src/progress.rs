//! How far a stream has been read, with the fingerprints by which its content is known again.

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// How many bytes each fingerprint covers. It is part of the stored format.
const FINGERPRINT_BYTES: usize = 1024;

/// How the last record that was read ended.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Ending {
    /// With a line end or a closing bracket.
    #[default]
    Whole,
    /// With a CR at the end of the input, whose LF may yet come.
    Cr,
    /// At the end of the input, with no line end.
    Open,
}

/// How far a part of a file has been read. Its serialized form is part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct BlockPosition {
    /// The number of a row group, or the offset of a block. It is 0 at the start of any part.
    pub block: u64,
    /// How many of its rows have been read.
    pub row: u64,
    /// How many rows of the part have been read.
    pub rows: u64,
}

/// How far a stream has been read. Its serialized form is part of the stored format.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Progress {
    /// Counted after decompression and before decoding.
    pub offset: u64,
    /// How many lines lie before the offset.
    pub lines: u64,
    /// How the record before the offset ended.
    pub ending: Ending,
    /// A hash of the first bytes.
    pub head: u64,
    /// A hash of the bytes before the offset.
    pub tail: u64,
    /// The place in a file of Parquet or Avro.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub block: Option<BlockPosition>,
}

impl Progress {
    /// Whether more has been read than at `other`. The rows of one block share an offset.
    pub fn is_after(&self, other: &Self) -> bool {
        (self.offset, self.lines) > (other.offset, other.lines)
    }

    /// How many bytes `head` and `tail` each cover.
    pub fn fingerprint_len(&self) -> usize {
        self.offset.min(FINGERPRINT_BYTES as u64) as usize
    }

    /// Whether a stream that starts with these bytes starts as the one that was read.
    pub fn has_head(&self, start: &[u8]) -> bool {
        self.offset == 0 || start.get(..self.fingerprint_len()).is_some_and(|head| xxh3_64(head) == self.head)
    }

    /// Whether these are the bytes that were read last.
    pub fn has_tail(&self, tail: &[u8]) -> bool {
        self.offset == 0 || xxh3_64(tail) == self.tail
    }
}

/// Follows the bytes that are read, to give a [`Progress`] at any point.
#[derive(Clone, Default)]
pub struct ProgressTracker {
    pub(crate) offset: u64,
    pub(crate) lines: u64,
    pub(crate) ending: Ending,
    head: Vec<u8>,
    tail: Vec<u8>,
    checksum: Xxh3Default,
}

impl ProgressTracker {
    /// Goes on from a stored place, given the bytes that its two fingerprints cover.
    pub fn resume(from: &Progress, head: &[u8], tail: Vec<u8>) -> Self {
        let Progress { offset, lines, ending, .. } = *from;
        Self { offset, lines, ending, head: head.to_vec(), tail, checksum: Xxh3Default::new() }
    }

    /// Moves past these bytes.
    pub fn pass(&mut self, bytes: &[u8]) {
        self.offset += bytes.len() as u64;
        self.checksum.update(bytes);
        self.head.extend_from_slice(&bytes[..bytes.len().min(FINGERPRINT_BYTES - self.head.len())]);
        self.tail.extend_from_slice(&bytes[bytes.len().saturating_sub(FINGERPRINT_BYTES)..]);
        self.tail.drain(..self.tail.len().saturating_sub(FINGERPRINT_BYTES));
    }

    pub(crate) fn take_checksum(&mut self) -> u64 {
        std::mem::take(&mut self.checksum).digest()
    }

    /// The place after the bytes passed.
    pub fn progress(&self) -> Progress {
        let Self { offset, lines, ending, .. } = *self;
        Progress { offset, lines, ending, head: xxh3_64(&self.head), tail: xxh3_64(&self.tail), block: None }
    }
}
