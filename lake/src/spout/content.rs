//! The text of one part: its bytes, decompressed if they need to be.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use leister_formats::decompress::{self, Decoder, skip};
use leister_formats::{Framing, lzo};

use super::position::Seen;
use super::remote::{Download, Remote, retrying};
use super::task::Task;

/// How much is decompressed at a time.
const BLOCK_BYTES: u64 = 256 << 10;

/// It is enough for an object of 2 TiB.
const MAX_INDEX_BYTES: u64 = 64 << 20;

#[derive(Clone)]
pub(super) struct Content {
    pub remote: Arc<Remote>,
    /// The bytes of the object that it comes from.
    pub range: Range<u64>,
    packing: Packing,
}

#[derive(Clone)]
enum Packing {
    Plain,
    Compressed,
    /// With the index.
    Lzo(Arc<[u8]>),
}

pub(super) enum Stream {
    Plain(Download),
    Unpacked(Box<dyn Read + Send>),
}

impl Stream {
    pub fn next_block(&mut self) -> io::Result<Option<Vec<u8>>> {
        match self {
            Self::Plain(download) => download.next_block(),
            Self::Unpacked(decoder) => {
                let mut block = vec![0; BLOCK_BYTES as usize];
                let count = decoder.read(&mut block)?;
                block.truncate(count);
                Ok((count > 0).then_some(block))
            }
        }
    }
}

impl Content {
    pub fn whole(remote: &Arc<Remote>) -> Self {
        let packing =
            if decompress::is_compressed(&remote.head) { Packing::Compressed } else { Packing::Plain };
        Self { remote: remote.clone(), range: 0..remote.object.size, packing }
    }

    pub fn is_plain(&self) -> bool {
        matches!(self.packing, Packing::Plain)
    }

    pub fn is_divided(&self) -> bool {
        self.range != (0..self.remote.object.size)
    }

    /// The whole records of one part. `framing` is `None` if they cannot be told apart in mid-stream, and `has_lines`
    /// says that every line end is a record's end. What cannot be divided all goes to the first part.
    ///
    /// The division depends on the object's bytes alone, so the processes agree without a word.
    pub fn part(self, task: &Task, framing: Option<Framing>, has_lines: bool) -> io::Result<Option<Self>> {
        let (range, size) = (task.part.range(task.stride), self.range.end);
        match (framing, &self.packing) {
            _ if range.start == 0 && range.end >= size => Ok(Some(self)),
            (Some(framing), Packing::Plain) => {
                let boundary = |offset: u64| match offset {
                    0 => Ok(0),
                    _ if offset >= size => Ok(size),
                    _ => {
                        let found = framing.next_record(Download::new(&self.remote, offset - 1..size, false));
                        found.map(|found| found.map_or(size, |after| offset - 1 + after))
                    }
                };
                let start = boundary(range.start)?;
                let end = if start >= range.end { start } else { boundary(range.end)? };
                Ok(Some(Self { range: start..end, ..self }))
            }
            (Some(_), _) if has_lines && lzo::is_lzop(&self.remote.head) => {
                let packing = Packing::Lzo(self.index(task)?);
                Ok(Some(Self { range: range.start..range.end.min(size), packing, ..self }))
            }
            _ => Ok((range.start == 0).then_some(self)),
        }
    }

    /// An index may arrive between the looks of two processes, so its absence must not change the parts.
    fn index(&self, task: &Task) -> io::Result<Arc<[u8]>> {
        let mut index = task.index.lock();
        if let Some(index) = &*index {
            return Ok(index.clone());
        }
        let Remote { storage, object, .. } = &*self.remote;
        let stored = retrying(|| match storage.head(&format!("{}.index", object.key))? {
            // An older one is that of an earlier version.
            Some(it) if (1..=MAX_INDEX_BYTES).contains(&it.size) && it.modified >= object.modified => {
                storage.read(&it, 0..it.size)
            }
            _ => Ok(None),
        });
        let bytes = match stored.map_err(|error| self.remote.excuse(error))? {
            Some(bytes) => bytes,
            None => lzo::index(Download::new(&self.remote, 0..object.size, true))?,
        };
        Ok(index.insert(bytes.into()).clone())
    }

    pub fn stream(&self, offset: u64, eager: bool) -> io::Result<Stream> {
        let download = |start: u64| Download::new(&self.remote, start..self.range.end, eager);
        let mut decoder: Box<dyn Read + Send> = match &self.packing {
            Packing::Plain => return Ok(Stream::Plain(download(self.range.start.saturating_add(offset)))),
            Packing::Compressed => Box::new(Decoder::new(download(0))),
            Packing::Lzo(index) => Box::new(lzo::Part::open(self.remote.clone(), index, self.range.clone())?),
        };
        skip(&mut decoder, offset)?;
        Ok(Stream::Unpacked(decoder))
    }

    /// Up to `count` bytes from the start.
    pub fn first(&self, count: usize) -> io::Result<Vec<u8>> {
        let input: Box<dyn Read> = match self.stream(0, false)? {
            Stream::Plain(download) => Box::new(download),
            Stream::Unpacked(decoder) => decoder,
        };
        let mut bytes = Vec::new();
        input.take(count as u64).read_to_end(&mut bytes).map(|_| bytes)
    }

    pub fn starts_with(&self, seen: Seen) -> io::Result<bool> {
        let (mut stream, mut found) = (self.stream(0, true)?, Seen::default());
        while found.bytes < seen.bytes
            && let Some(block) = stream.next_block()?
        {
            found.add(&block[..(seen.bytes - found.bytes).min(block.len() as u64) as usize]);
        }
        Ok(found == seen)
    }

    /// The bytes of the object that are left once the text is read up to `offset`.
    pub fn left(&self, offset: u64) -> u64 {
        let reached =
            if self.is_plain() { self.range.start + offset } else { self.remote.reached.load(Relaxed) };
        self.range.end.saturating_sub(reached.max(self.range.start))
    }
}
