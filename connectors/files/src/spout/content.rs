//! The content of an open file: its bytes, decompressed if they need to be, from the end of any hole.
//!
//! A *hole* is the run of zeros at the start of a log that was truncated under a writer which keeps its offset.

use std::fs::File;
use std::io::{self, BufReader, ErrorKind, Read};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use leister_formats::binary;
use leister_formats::decompress::{self, Decoder, skip, skip_zeros};
use leister_formats::{Progress, ProgressTracker};
use xxhash_rust::xxh3::xxh3_64;

use super::listing::Entry;
use super::stat::{Stat, first_data, read_at};

/// How much of its start is read to recognise a file.
pub(super) const START_BYTES: usize = 4096;

const UTF_32BE_MARK: &[u8] = b"\0\0\xfe\xff";

pub(super) type Stream = Box<dyn Read + Send>;

#[derive(Clone)]
pub(super) struct Content {
    pub file: Arc<File>,
    compressed: bool,
    /// The size when it was listed. What comes after waits for the next listing.
    size: u64,
    /// How far the file itself has been read, which tells the backlog of a compressed one.
    reached: Arc<AtomicU64>,
    pub hole: u64,
    pub start: Vec<u8>,
    /// It is compressed, and damaged or cut short within its start.
    pub is_broken: bool,
    /// The binary format that it is in, if that is a known one.
    pub binary: Option<&'static str>,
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
        let mut content = Self {
            file,
            compressed: false,
            size: entry.stat.size,
            reached: Arc::default(),
            hole: 0,
            start: Vec::new(),
            is_broken: false,
            binary: None,
        };
        content.read_start()?;
        if decompress::is_compressed(&content.start) {
            content.compressed = true;
            content.read_start()?;
        }
        content.binary = binary::format_of(&content.start);
        // A single zero is half of a character in UTF-16.
        if content.binary.is_none()
            && content.start.starts_with(&[0, 0])
            && !content.start.starts_with(UTF_32BE_MARK)
        {
            content.pass_hole()?;
        }
        Ok(Some(content))
    }

    /// Damaged content is not an error here; the reader reports it.
    fn read_start(&mut self) -> io::Result<()> {
        let mut start = Vec::with_capacity(START_BYTES);
        match self.stream(0).and_then(|stream| stream.take(START_BYTES as u64).read_to_end(&mut start)) {
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            outcome => self.is_broken = outcome.is_err(),
        }
        self.start = start;
        Ok(())
    }

    fn pass_hole(&mut self) -> io::Result<()> {
        let sparse = if self.compressed { 0 } else { first_data(&self.file) };
        match skip_zeros(&mut BufReader::new(self.stream(sparse)?)) {
            Ok(zeros) => self.hole = sparse + zeros,
            Err(error) if error.raw_os_error().is_some() => return Err(error),
            Err(_) => {
                // It is cut short or damaged within the hole, so that it has no content.
                self.is_broken = true;
                self.start.clear();
                return Ok(());
            }
        }
        self.read_start()?;
        // In UTF-16BE, the last zero belongs to the first character.
        if self.hole % 2 == 1 && self.start.get(1) == Some(&0) {
            self.hole -= 1;
            self.read_start()?;
        }
        Ok(())
    }

    /// The same file with its hole as a part of the content.
    pub fn with_hole(&self) -> Self {
        let zeros = std::iter::repeat_n(0, self.hole.min(START_BYTES as u64) as usize);
        let start = zeros.chain(self.start.iter().copied()).take(START_BYTES).collect();
        Self { hole: 0, start, ..self.clone() }
    }

    pub fn is_compressed(&self) -> bool {
        self.compressed
    }

    /// How much a [`Window`] can read from `offset` on: nothing, unless offsets in the content are those of the file.
    pub fn left_after(&self, offset: u64) -> u64 {
        if self.compressed || self.hole > 0 { 0 } else { self.size.saturating_sub(offset) }
    }

    /// The bytes of the file that are left once its content is read up to `offset`.
    pub fn backlog(&self, offset: u64) -> u64 {
        self.size.saturating_sub(if self.compressed {
            self.reached.load(Relaxed)
        } else {
            self.hole + offset
        })
    }

    /// The length of the content, if it is less than `limit`.
    pub fn length_below(&self, limit: u64) -> io::Result<Option<u64>> {
        let length = match self.compressed {
            true => io::copy(&mut self.stream(0)?.take(limit), &mut io::sink())?,
            false => self.backlog(0),
        };
        Ok((length < limit).then_some(length))
    }

    /// Up to `count` bytes from the start.
    pub fn first(&self, count: usize) -> io::Result<Vec<u8>> {
        read_up_to(&mut self.stream(0)?, count)
    }

    /// `progress`, moved to `offset` and with the fingerprints that this content has there.
    pub fn progress_at(&self, offset: u64, progress: Progress) -> io::Result<Progress> {
        let progress = Progress { offset, ..progress };
        let len = progress.fingerprint_len();
        let tail = read_up_to(&mut self.stream(offset - len as u64)?, len)?;
        Ok(Progress {
            head: xxh3_64(&self.start[..len.min(self.start.len())]),
            tail: xxh3_64(&tail),
            ..progress
        })
    }

    /// The rest of the content, if it begins with what `from` has read.
    pub fn resume(&self, from: &Progress) -> io::Result<Option<(Stream, ProgressTracker)>> {
        if !from.has_head(&self.start) {
            return Ok(None);
        }
        let mut stream = match self.stream(from.offset - from.fingerprint_len() as u64) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(None),
            stream => stream?,
        };
        let tail = read_up_to(&mut stream, from.fingerprint_len())?;
        Ok(from
            .has_tail(&tail)
            .then(|| (stream, ProgressTracker::resume(from, &self.start[..from.fingerprint_len()], tail))))
    }

    /// Whether a file that may have been truncated since it was opened still holds what was read.
    pub fn still_holds(&self, read: &Progress) -> io::Result<bool> {
        if self.compressed || read.offset == 0 {
            return Ok(true);
        }
        let len = read.fingerprint_len();
        let tail_at = read.offset - read.fingerprint_len() as u64;
        Ok(read.has_head(&self.first(len)?)
            && (tail_at == 0 || read.has_tail(&read_up_to(&mut self.stream(tail_at)?, len)?)))
    }

    fn stream(&self, offset: u64) -> io::Result<Stream> {
        let raw = |at| Window { file: self.file.clone(), at, end: self.size, reached: self.reached.clone() };
        let offset = self.hole + offset;
        if !self.compressed {
            return Ok(Box::new(raw(offset)));
        }
        let mut decoder = Decoder::new(raw(0));
        skip(&mut decoder, offset)?;
        Ok(Box::new(decoder))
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
