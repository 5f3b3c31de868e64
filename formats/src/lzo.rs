//! Divides a file of `lzop` by the index that Hadoop's indexer writes beside it: the offset of each block.

use std::io::{self, BufRead, Cursor, Read};
use std::ops::Range;
use std::sync::Arc;

use memchr::memchr;

use crate::decompress::skip;
use crate::ranged::{RangeRead, Sequential, damaged};
use crate::unpack::{LZOP_MAGIC, Lzop};

/// Whether a file of this name is an index, and so no input.
pub fn is_index(name: &str) -> bool {
    name.ends_with(".lzo.index")
}

/// Whether a file that starts with these bytes is one of `lzop`.
pub fn is_lzop(start: &[u8]) -> bool {
    start.starts_with(LZOP_MAGIC)
}

/// Makes the index of a file, without unpacking it.
pub fn index(mut file: impl Read) -> io::Result<Vec<u8>> {
    let mut file = file.by_ref().take(u64::MAX);
    let lzop = Lzop::read_header(&mut file)?;
    let mut index = Vec::new();
    loop {
        let offset = u64::MAX - file.limit();
        let Some(head) = lzop.read_head(&mut file)? else { return Ok(index) };
        skip(&mut file, head.packed_len as u64)?;
        index.extend(offset.to_be_bytes());
    }
}

/// The unpacked lines that belong to a range of the file's bytes.
///
/// A block belongs to the range in which it starts, and a line to the block that holds the LF before it. So ranges
/// that adjoin give each line once. It fails as a [`Decoder`](crate::decompress::Decoder) does.
pub struct Part {
    input: Sequential,
    lzop: Lzop,
    end: u64,
    block: Cursor<Vec<u8>>,
    /// The start of the first block ends a line of an earlier part.
    skips: bool,
    has_ended: bool,
}

impl Part {
    /// `index` is the content of the index.
    pub fn open(file: Arc<dyn RangeRead>, index: &[u8], part: Range<u64>) -> io::Result<Self> {
        let size = file.size();
        let mut input = Sequential::new(file, 0);
        let lzop = Lzop::read_header(&mut input)?;
        let first = input.offset();
        let (offsets, rest) = index.as_chunks();
        let mut offsets = offsets.iter().map(|offset| u64::from_be_bytes(*offset));
        // An index that lacks blocks would leave them to no part, so the last part that it names reads on to the end.
        let fits = rest.is_empty()
            && offsets.clone().next().is_none_or(|offset| offset == first)
            && offsets.clone().is_sorted_by(|a, b| a < b)
            && offsets.clone().all(|offset| offset < size);
        if !fits {
            return Err(damaged("its index is that of another file; make the index again, or remove it"));
        }
        let mut offsets = std::iter::once(first).chain(offsets.by_ref());
        let start = offsets.find(|&offset| offset >= part.start).filter(|&start| start < part.end);
        let end = offsets.find(|&offset| offset >= part.end).unwrap_or(u64::MAX);
        input.seek(start.unwrap_or(first));
        let skips = start != Some(first);
        Ok(Self { input, lzop, end, block: Cursor::default(), skips, has_ended: start.is_none() })
    }

    /// How many bytes of the file have been read, from its start.
    pub fn offset(&self) -> u64 {
        self.input.offset()
    }

    fn next_block(&mut self) -> io::Result<()> {
        let start = self.input.offset();
        let is_beyond = start >= self.end;
        let block = if is_beyond && self.skips { Ok(None) } else { self.read_block() };
        let Some(mut block) = block.inspect_err(|_| self.input.seek(start))? else {
            self.has_ended = true;
            return Ok(());
        };
        if !is_beyond && self.input.offset() > self.end {
            self.input.seek(start);
            return Err(damaged("its index does not name the start of a block; make the index again"));
        }
        let line_end = memchr(b'\n', &block).map(|at| at + 1);
        let skipped = if self.skips { line_end.unwrap_or(block.len()) } else { 0 };
        self.skips &= line_end.is_none();
        if let Some(end) = line_end.filter(|_| is_beyond) {
            block.truncate(end);
            self.has_ended = true;
        }
        self.block = Cursor::new(block);
        self.block.consume(skipped);
        Ok(())
    }

    /// An index covers the first of several joined files, so the last part goes on through the others.
    fn read_block(&mut self) -> io::Result<Option<Vec<u8>>> {
        loop {
            let block = self.lzop.read_block(&mut self.input)?;
            if block.is_some() || self.input.fill_buf()?.is_empty() {
                return Ok(block);
            }
            self.lzop = Lzop::read_header(&mut self.input)?;
        }
    }
}

impl Read for Part {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.block.fill_buf()?.is_empty() && !self.has_ended {
            self.next_block()?;
        }
        self.block.read(buffer)
    }
}
