//! The bytes of an open file, decompressed if they need to be.

use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use flate2::read::MultiGzDecoder;

use super::listing::Entry;
use super::progress::{Progress, Trail};
use super::stat::{Stat, read_at};
use super::zstd::Frames;

/// How much of its start is read to recognise a file.
pub(super) const START_BYTES: usize = 4096;

pub(super) type Stream = Box<dyn Read + Send>;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Packing {
    Plain,
    Gzip,
    Zstd,
}

pub(super) struct Content {
    pub file: Arc<File>,
    packing: Packing,
    /// The size when it was listed. What comes after waits for the next listing.
    size: u64,
    /// How far the file itself has been read, which tells the backlog of a compressed one.
    reached: Arc<AtomicU64>,
    pub start: Vec<u8>,
}

impl Content {
    /// Opens a listed file, unless it has been moved, deleted or replaced since.
    pub fn open(entry: &Entry) -> io::Result<Option<Self>> {
        let file = match File::open(&entry.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            file => Arc::new(file?),
        };
        if Stat::new(&entry.path, &file.metadata()?).id != entry.stat.id {
            return Ok(None);
        }
        let (size, reached) = (entry.stat.size, Arc::default());
        let mut content = Self { file, packing: Packing::Plain, size, reached, start: Vec::new() };
        content.start = content.first(START_BYTES)?;
        content.packing = match content.start[..] {
            [0x1f, 0x8b, ..] => Packing::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => Packing::Zstd,
            _ => return Ok(Some(content)),
        };
        content.start = content.first(START_BYTES)?;
        Ok(Some(content))
    }

    pub fn is_compressed(&self) -> bool {
        self.packing != Packing::Plain
    }

    /// The bytes of the file that are left once its content is read up to `offset`.
    pub fn left_after(&self, offset: u64) -> u64 {
        self.size.saturating_sub(if self.is_compressed() { self.reached.load(Relaxed) } else { offset })
    }

    /// Up to `count` bytes from the start.
    pub fn first(&self, count: usize) -> io::Result<Vec<u8>> {
        read_up_to(&mut self.stream(0)?, count)
    }

    /// The rest of the content, if it begins with what `from` has read.
    pub fn resume(&self, from: &Progress) -> io::Result<Option<(Stream, Trail)>> {
        if !from.has_head(&self.start) {
            return Ok(None);
        }
        let mut stream = match self.stream(from.offset - from.mark_len() as u64) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            stream => stream?,
        };
        let tail = read_up_to(&mut stream, from.mark_len())?;
        Ok(from.has_tail(&tail).then(|| (stream, Trail::resume(from, &self.start[..from.mark_len()], tail))))
    }

    /// Whether a file that may have been truncated since it was opened still holds what was read.
    pub fn still_holds(&self, read: &Progress) -> io::Result<bool> {
        if self.is_compressed() || read.offset == 0 {
            return Ok(true);
        }
        let (len, tail_at) = (read.mark_len(), read.offset - read.mark_len() as u64);
        Ok(read.has_head(&self.first(len)?)
            && (tail_at == 0 || read.has_tail(&read_up_to(&mut self.stream(tail_at)?, len)?)))
    }

    fn stream(&self, offset: u64) -> io::Result<Stream> {
        let raw = |at| Window { file: self.file.clone(), at, end: self.size, reached: self.reached.clone() };
        let mut stream: Stream = match self.packing {
            Packing::Plain => return Ok(Box::new(raw(offset))),
            Packing::Gzip => Box::new(MultiGzDecoder::new(raw(0))),
            Packing::Zstd => Box::new(Frames::new(BufReader::new(raw(0)))),
        };
        skip(&mut stream, offset)?;
        Ok(stream)
    }
}

/// A compressed file that is still being written counts as far as it goes.
fn read_up_to(stream: &mut Stream, count: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(count);
    match stream.take(count as u64).read_to_end(&mut bytes) {
        Err(error) if error.kind() != ErrorKind::UnexpectedEof => Err(error),
        _ => Ok(bytes),
    }
}

pub(super) fn skip(input: &mut impl Read, count: u64) -> io::Result<()> {
    if io::copy(&mut input.take(count), &mut io::sink())? < count {
        return Err(ErrorKind::UnexpectedEof.into());
    }
    Ok(())
}

pub(super) fn is_at_end(input: &mut impl BufRead) -> io::Result<bool> {
    Ok(input.fill_buf()?.is_empty())
}

/// A range of a shared file.
pub(super) struct Window {
    file: Arc<File>,
    at: u64,
    end: u64,
    reached: Arc<AtomicU64>,
}

impl Window {
    pub fn new(file: Arc<File>, at: u64, len: usize) -> Self {
        Self { file, at, end: at + len as u64, reached: Arc::default() }
    }
}

impl Read for Window {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.end.saturating_sub(self.at).min(buffer.len() as u64) as usize;
        let count = if len == 0 { 0 } else { read_at(&self.file, &mut buffer[..len], self.at)? };
        self.at += count as u64;
        self.reached.store(self.at, Relaxed);
        Ok(count)
    }
}
