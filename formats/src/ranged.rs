//! Files that are read by ranges, and the errors in reading them.

use std::fmt;
use std::io::{self, BufRead, ErrorKind, Read};
use std::ops::Range;
use std::sync::Arc;

/// The most that one block, page, header or footer may hold, packed or not.
pub const MAX_BLOCK_BYTES: usize = 256 << 20;

/// The most that is fetched ahead of need. A request to an object store should be about this large.
pub(crate) const FETCH_BYTES: usize = 4 << 20;
const FIRST_FETCH_BYTES: usize = 64 << 10;

/// A file or object, of which any range can be read.
pub trait RangeRead: Send + Sync {
    /// Its length, which does not change.
    fn size(&self) -> u64;

    /// Exactly these bytes, which lie within it.
    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>>;
}

impl RangeRead for Vec<u8> {
    fn size(&self) -> u64 {
        self.len() as u64
    }

    fn read(&self, range: Range<u64>) -> io::Result<Vec<u8>> {
        let bytes = self.get(range.start as usize..range.end as usize);
        bytes.map(Vec::from).ok_or_else(|| ErrorKind::UnexpectedEof.into())
    }
}

/// A range, checked to be whole.
pub(crate) fn fetch(file: &dyn RangeRead, range: Range<u64>) -> io::Result<Vec<u8>> {
    let len = range.end.saturating_sub(range.start);
    let bytes = if len == 0 { Vec::new() } else { file.read(range)? };
    if bytes.len() as u64 == len { Ok(bytes) } else { Err(ErrorKind::UnexpectedEof.into()) }
}

/// Reads on from an offset, in requests that grow.
pub(crate) struct Sequential {
    file: Arc<dyn RangeRead>,
    /// Where the buffer starts.
    start: u64,
    buffer: Vec<u8>,
    taken: usize,
}

impl Sequential {
    pub fn new(file: Arc<dyn RangeRead>, start: u64) -> Self {
        Self { file, start, buffer: Vec::new(), taken: 0 }
    }

    pub fn offset(&self) -> u64 {
        self.start + self.taken as u64
    }

    pub fn seek(&mut self, offset: u64) {
        match offset.checked_sub(self.start).filter(|&within| within <= self.buffer.len() as u64) {
            Some(within) => self.taken = within as usize,
            None => *self = Self::new(self.file.clone(), offset),
        }
    }
}

impl BufRead for Sequential {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        if self.taken == self.buffer.len() {
            let start = self.offset();
            let len = (4 * self.buffer.len()).clamp(FIRST_FETCH_BYTES, FETCH_BYTES) as u64;
            self.buffer = fetch(&*self.file, start..start.saturating_add(len).min(self.file.size()))?;
            (self.start, self.taken) = (start, 0);
        }
        Ok(&self.buffer[self.taken..])
    }

    fn consume(&mut self, count: usize) {
        self.taken += count;
    }
}

impl Read for Sequential {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}

pub(crate) fn damaged(cause: impl fmt::Display) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, cause.to_string())
}

/// The length that a file claims for `what`, if it is within the limit.
pub(crate) fn within_limit(what: &str, claimed: u64) -> io::Result<usize> {
    if claimed <= MAX_BLOCK_BYTES as u64 {
        return Ok(claimed as usize);
    }
    let limit = MAX_BLOCK_BYTES >> 20;
    let message = format!("{what} claims {claimed} bytes, which is over the limit of {limit} MiB");
    Err(io::Error::new(ErrorKind::FileTooLarge, message))
}

/// Exactly `len` bytes. Memory is taken only as they come.
pub(crate) fn read_vec(input: &mut impl Read, len: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(len.min(FETCH_BYTES));
    if input.take(len as u64).read_to_end(&mut bytes)? < len {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(bytes)
}

pub(crate) fn read_array<const N: usize>(input: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    input.read_exact(&mut bytes).map(|()| bytes)
}
