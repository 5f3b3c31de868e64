//! Reads one file of Parquet or Avro into pieces.
//!
//! Its progress counts rows as lines. Its offset is the end of the bytes that those rows rely on, so that the file is
//! known again by the same fingerprints as text is.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;

use leister_core::spout::Piece;
use leister_formats::{Format, Progress, RangeRead};

use super::content::{Content, Window};
use super::open_files::OpenFiles;
use super::options::Settings;
use super::range::{Range, Request, Room};

pub(super) struct BlockReader<T> {
    pub content: Arc<Content>,
    /// None while its header or footer is still to come.
    blocks: Option<leister_formats::BlockReader<T>>,
    partition: Arc<str>,
    /// The fingerprints of the file as it was opened, which show if it is overwritten.
    seen: Progress,
    reached: Progress,
    up_to: Option<Progress>,
    follow: bool,
}

impl<T: Send + 'static> BlockReader<T> {
    /// None if the file is no longer what it was when it was listed.
    pub fn open(
        request: Request<'_>,
        format: &Format<T>,
        settings: &Settings,
        open_files: &OpenFiles,
    ) -> io::Result<Option<Self>> {
        let Request { partition, entry, from, up_to, .. } = request;
        let Some(content) = Content::open(entry)?.map(Arc::new) else { return Ok(None) };
        if content.is_compressed() {
            let cause = "it is compressed as a whole, which Parquet and Avro are not; unpack it";
            return Err(io::Error::new(ErrorKind::InvalidData, cause));
        }
        if !content.still_holds(from)? || !content.still_holds(up_to.unwrap_or(from))? {
            return Ok(None);
        }
        let seen = content.progress_at(content.backlog(0), Progress::default())?;
        let follow = settings.options.follow;
        // A followed spout sets the rest of a damaged file aside, so it must meet the damage before the workers do.
        let counted = open_files.hold(content.backlog(0)).filter(|_| !follow);
        let is_lazy = counted.is_some();
        let file = Arc::new(Checked { content: content.clone(), seen, _counted: counted });
        let source = entry.path.to_string_lossy().into();
        let blocks = match format.blocks(file, source, 0..u64::MAX, from.block.unwrap_or_default()) {
            Err(error) if error.kind() == ErrorKind::UnexpectedEof && follow && up_to.is_none() => None,
            blocks => {
                let mut blocks = blocks?;
                blocks.set_lazy(is_lazy);
                Some(blocks)
            }
        };
        Ok(Some(Self {
            content,
            blocks,
            partition: partition.clone(),
            seen,
            reached: *from,
            up_to: up_to.copied(),
            follow,
        }))
    }

    pub fn carry_bytes(&mut self) {
        self.blocks.iter_mut().for_each(|blocks| blocks.set_lazy(false));
    }

    pub fn backlog(&self) -> u64 {
        self.blocks.as_ref().map_or(self.content.backlog(0), |blocks| blocks.bytes_left())
    }

    /// The next range, which uses up `room`. None if the file was overwritten meanwhile.
    pub fn read(&mut self, room: &mut Room) -> io::Result<Option<Range<T>>> {
        let start = self.reached;
        let mut pieces = Vec::new();
        let filled = self.fill(room, &mut pieces);
        if let Some(blocks) = &self.blocks {
            let at = blocks.position();
            self.reached = match self.up_to {
                Some(end) if end.lines == at.rows => end,
                _ => {
                    let moved = Progress { lines: at.rows, block: Some(at), ..start };
                    self.content.progress_at(blocks.extent().max(start.offset), moved)?
                }
            };
        }
        let end = self.reached;
        if !self.content.still_holds(&self.seen)? {
            return Ok(None);
        }
        let (drained, complete) = match filled {
            Ok(drained) => (drained, true),
            Err(error) if error.kind() == ErrorKind::UnexpectedEof && self.follow => (true, false),
            // The rows before the damage count. The next call meets it again.
            Err(_) if self.up_to.is_none() && !pieces.is_empty() => (false, true),
            Err(error) => return Err(error),
        };
        Ok(Some(Range { pieces, end, checksum: end.tail, drained, complete }))
    }

    /// Says whether all has been read.
    fn fill(&mut self, room: &mut Room, pieces: &mut Vec<Piece<T>>) -> io::Result<bool> {
        let blocks = self.blocks.as_mut().ok_or(ErrorKind::UnexpectedEof)?;
        loop {
            let left = self.up_to.map_or(u64::MAX, |end| end.lines.saturating_sub(blocks.position().rows));
            if left == 0 || !room.is_left() {
                return Ok(left == 0 || blocks.is_drained()?);
            }
            let most = room.records.min(left.try_into().unwrap_or(usize::MAX));
            let Some(piece) = blocks.next(&self.partition, most)? else { return Ok(true) };
            room.records -= piece.records();
            room.bytes = room.bytes.saturating_sub(piece.size());
            pieces.push(piece);
        }
    }
}

/// The file's own bytes, up to its size when it was listed, for as long as it is that file.
struct Checked {
    content: Arc<Content>,
    seen: Progress,
    _counted: Option<OpenFiles>,
}

impl RangeRead for Checked {
    fn size(&self) -> u64 {
        self.content.hole + self.seen.offset
    }

    fn read(&self, range: std::ops::Range<u64>) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let read = Window::new(self.content.file.clone(), range.start, bytes.len()).read_exact(&mut bytes);
        if !self.content.still_holds(&self.seen)? {
            return Err(io::Error::other("it was truncated or overwritten while it was being read"));
        }
        read.map(|()| bytes)
    }
}
