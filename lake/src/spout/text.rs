//! Cuts lines, CSV and JSON into pieces, as their bytes arrive.

use std::io;
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;

use leister_core::spout::Piece;
use leister_formats::{
    Chunk, Format, Framing, HEADER_BYTES, Layout, MAX_RECORD_BYTES, NoHeader, Progress, ProgressTracker,
    RecordDecoder, RecordOptions, Segment, Splitter, binary,
};
use parking_lot::Mutex;

use super::ahead::Ahead;
use super::content::Content;
use super::failure::Failure;
use super::position::{Read, Seen};
use super::remote::Remote;
use super::task::{Opened, Records, Room, Start, Step, Task};

/// How much of its start is read to recognise an object. No part is smaller.
pub(super) const START_BYTES: usize = 4096;

/// From this offset on, a compressed object is not closed to make room for another.
const COSTLY_BYTES: u64 = 1 << 20;

/// It blocks, so it runs ahead of the feeder.
pub(super) fn open<T: Send + 'static>(
    format: &Format<T>,
    remote: &Arc<Remote>,
    task: &Task,
    start: Start,
    waker: &Waker,
) -> Result<Opened<T>, Failure> {
    let blame = |error| remote.blame(&error);
    let nothing = Opened { records: None, is_anew: false };
    let whole = Content::whole(remote);
    let first = whole.first(START_BYTES).map_err(blame)?;
    if let Some(found) = binary::format_of(&first) {
        return if task.part.index == 0 { Err(Failure::Foreign(found)) } else { Ok(nothing) };
    }

    let mut options = format.options();
    let longest = options.max_line_bytes;
    let mut framing = options.framing()?.for_start(&first);
    let mut layout = None;
    if format.has_layout() {
        layout = find_layout(&whole, &first, framing, &options).map_err(blame)?;
        if layout.is_none() {
            return Ok(nothing);
        }
    }
    let (_, at_top) = format.decoder(Arc::new(options.clone()), framing, layout.clone());
    let divides = at_top.divides(&first) && (longest <= MAX_RECORD_BYTES || format.splits_at_lines());
    let content = whole.part(task, divides.then_some(at_top), format.splits_at_lines()).map_err(blame)?;
    let Some(content) = content else { return Ok(nothing) };
    let mut source = task.part.url.clone();
    if task.part.index > 0 {
        // The lines before it have not been counted.
        source = format!("{source} from byte {}", content.range.start).into();
        options.skipped_lines = None;
        framing = options.framing()?.for_start(&first);
        layout = layout.map(Layout::below_header);
    }
    let (decoder, framing) = format.decoder(Arc::new(options), framing, layout);

    let is_anew = match start.earlier {
        // Going on would repeat, with no warning, what the other parts gave.
        Some((earlier, _)) if earlier.divided && !content.is_divided() => true,
        Some((earlier, _)) => !content.starts_with(earlier.seen).map_err(blame)?,
        None => false,
    };
    let from = if is_anew { Read::default() } else { start.from };
    let limit = task.until.as_ref().map_or(u64::MAX, |until| until.read.offset);
    let feed = Arc::new(Mutex::new(Feed::new(content, from.offset, limit, from.seen, start.eager, waker)?));
    let progress =
        Progress { offset: from.offset, lines: from.lines, ending: from.ending, ..Progress::default() };
    let tracker = ProgressTracker::resume(&progress, &[], Vec::new());
    let shared = feed.clone();
    let splitter = Splitter::new(Input(feed.clone()), framing, longest, true, tracker)
        .reopening(Box::new(move |at| shared.lock().rewind(at.offset).map(|()| Some(Input(shared.clone())))));
    let partition = task.partition.clone();
    let text = Text { feed, splitter, framing, decoder, partition, source, records: from.records };
    Ok(Opened { records: Some(Box::new(text)), is_anew })
}

/// None if the object has no rows.
fn find_layout(
    whole: &Content,
    first: &[u8],
    framing: Framing,
    options: &RecordOptions,
) -> io::Result<Option<Layout>> {
    let mut found = Layout::find(first, first.len() < START_BYTES, framing, options);
    if found.is_err() && first.len() == START_BYTES {
        found = Layout::find(&whole.first(HEADER_BYTES)?, true, framing, options);
    }
    match found {
        Ok(layout) => Ok(Some(layout)),
        Err(NoHeader::Empty) => Ok(None),
        Err(NoHeader::NotYet(cause) | NoHeader::Never(cause)) => {
            Err(io::Error::new(io::ErrorKind::Unsupported, cause))
        }
    }
}

/// The text that has been downloaded and decompressed.
struct Feed {
    content: Content,
    waker: Waker,
    blocks: Ahead<Vec<u8>>,
    block: io::Cursor<Vec<u8>>,
    /// The offset at which `block` ends, and the one at which the text is taken to.
    fed: u64,
    limit: u64,
    seen: Seen,
    failure: Option<Failure>,
}

impl Feed {
    fn new(
        content: Content,
        fed: u64,
        limit: u64,
        seen: Seen,
        eager: bool,
        waker: &Waker,
    ) -> Result<Self, Failure> {
        let (own, mut open) = (content.clone(), None);
        let blocks = Ahead::start(waker, move || {
            let stream = match &mut open {
                Some(stream) => Ok(stream),
                none => own.stream(fed, eager).map(|stream| none.insert(stream)),
            };
            stream.and_then(|stream| stream.next_block()).map_err(|error| own.remote.blame(&error))
        })?;
        Ok(Self {
            content,
            waker: waker.clone(),
            blocks,
            block: Default::default(),
            fed,
            limit,
            seen,
            failure: None,
        })
    }

    fn rewind(&mut self, offset: u64) -> io::Result<()> {
        let feed = Self::new(self.content.clone(), offset, self.limit, self.seen, false, &self.waker);
        *self = feed.map_err(|failure| self.fail(failure))?;
        Ok(())
    }

    fn has_bytes(&self) -> bool {
        self.block.position() < self.block.get_ref().len() as u64
    }

    /// Says whether a read would return at once.
    fn fill(&mut self, wait: Duration) -> Result<bool, Failure> {
        if self.has_bytes() || self.fed >= self.limit {
            return Ok(true);
        }
        match self.blocks.poll(wait)? {
            Poll::Pending => return Ok(false),
            Poll::Ready(None) => self.limit = self.fed,
            Poll::Ready(Some(mut block)) => {
                block.truncate((self.limit - self.fed).min(block.len() as u64) as usize);
                let known = self.seen.bytes.saturating_sub(self.fed).min(block.len() as u64);
                self.seen.add(&block[known as usize..]);
                self.fed += block.len() as u64;
                self.block = io::Cursor::new(block);
            }
        }
        Ok(true)
    }

    fn fail(&mut self, failure: Failure) -> io::Error {
        self.failure = Some(failure);
        io::Error::other("the text cannot be read")
    }

    fn blame(&mut self, error: &io::Error) -> Failure {
        self.failure.take().unwrap_or_else(|| Failure::Damaged(error.to_string()))
    }
}

/// The splitter's end of a feed. It blocks only in a record that goes on past what has arrived.
struct Input(Arc<Mutex<Feed>>);

impl io::Read for Input {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut feed = self.0.lock();
        while !feed.fill(Duration::from_secs(1)).map_err(|failure| feed.fail(failure))? {}
        feed.block.read(buffer)
    }
}

struct Text<T> {
    feed: Arc<Mutex<Feed>>,
    splitter: Splitter<Input>,
    framing: Framing,
    decoder: RecordDecoder<T>,
    partition: Arc<str>,
    source: Arc<str>,
    records: u64,
}

impl<T: Send + 'static> Records<T> for Text<T> {
    fn next(&mut self, room: Room, wait: Duration) -> Result<Step<T>, Failure> {
        let blame = |error| self.feed.lock().blame(&error);
        if !self.feed.lock().fill(wait)? {
            return Ok(Step::Waiting);
        }
        if room.records == 0 {
            return Ok(if self.splitter.is_drained().map_err(blame)? { Step::End } else { Step::Full });
        }
        let (partition, source) = (self.partition.clone(), self.source.clone());
        let (piece, line) = match self.splitter.next(room.records, room.bytes).map_err(blame)? {
            None => return Ok(Step::End),
            Some(Segment::Filler) => return Ok(Step::Passed),
            Some(Segment::Refused { sample, line, cause }) => {
                let rejected = self.framing.reject(&sample, &source, line, cause);
                let piece = Piece::rejected(partition, rejected);
                (piece.bytes(sample.len()), line)
            }
            Some(Segment::Records { bytes, records, first_line, continued }) => {
                let chunk = Chunk { framing: self.framing, source, first_line, continued };
                let (carried, decoder) = (bytes.to_vec(), self.decoder.clone());
                let piece = Piece::new(partition, records, move |out| {
                    chunk.decode(&carried, &decoder, out);
                    Ok(())
                });
                (piece.bytes(bytes.len()), first_line)
            }
        };
        self.records += piece.records() as u64;
        Ok(Step::Piece(piece.at(self.source.clone(), line)))
    }

    fn read(&self) -> Read {
        let Progress { offset, lines, ending, .. } = self.splitter.progress();
        let feed = self.feed.lock();
        let (seen, divided) = (feed.seen, feed.content.is_divided());
        Read { records: self.records, offset, lines, ending, seen, divided, ..Read::default() }
    }

    fn left(&self) -> u64 {
        self.feed.lock().content.left(self.splitter.offset())
    }

    fn is_costly(&self) -> bool {
        !self.feed.lock().content.is_plain() && self.splitter.offset() >= COSTLY_BYTES
    }
}
