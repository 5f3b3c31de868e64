//! Splits a stream of bytes into runs of whole records, through one reused buffer.

use std::io::{self, Read};

use crate::framing::{Framing, Search, Span};
use crate::progress::{Ending, Progress, ProgressTracker};
use crate::symbols::{End, Kind};

/// About how many bytes of records a [`Segment`] holds.
pub const PIECE_BYTES: usize = 64 << 10;
/// The default limit on a record's size.
pub const MAX_RECORD_BYTES: usize = 16 << 20;
const SAMPLE_BYTES: usize = 1024;

/// What comes next in the stream.
pub enum Segment<'a> {
    /// Whole records.
    Records {
        /// Their bytes, not yet decoded.
        bytes: &'a [u8],
        /// How many there are.
        records: usize,
        /// The line that they start on, counted from 1.
        first_line: u64,
        /// An earlier run took the start of the first.
        continued: bool,
    },
    /// One record that is malformed or too long.
    Refused {
        /// Its bytes, or the first of them.
        sample: Vec<u8>,
        /// The line that it starts on.
        line: u64,
        /// What is wrong with it.
        cause: String,
    },
    /// Bytes with no record, such as the line end of a record that was taken before it had one.
    Filler,
}

/// Opens the input again at an earlier place. None if it has changed.
type Reopen<R> = Box<dyn Fn(&Progress) -> io::Result<Option<R>> + Send>;

/// Splits any reader into runs of whole records, without decoding them.
pub struct Splitter<R> {
    input: R,
    reopen: Option<Reopen<R>>,
    framing: Framing,
    longest: usize,
    /// Whether the end of the input also ends a record.
    finishes: bool,
    /// The offset of a record whose open quote or bracket has been waited for long enough.
    overdue: Option<u64>,
    is_unclosed: bool,
    buffer: Vec<u8>,
    start: usize,
    filled: usize,
    tracker: ProgressTracker,
}

/// What is kept of the part of a record that is too long to hold.
struct Dropped {
    bytes: usize,
    sample: Vec<u8>,
    /// The splitter's own tracker moves only once the record is known to end.
    tracker: ProgressTracker,
}

impl<R: Read> Splitter<R> {
    /// Goes on from `tracker`, which is where `input` stands, and refuses records of more than `longest` bytes.
    /// `finishes` says that the end of the input also ends a record.
    pub fn new(input: R, framing: Framing, longest: usize, finishes: bool, tracker: ProgressTracker) -> Self {
        Self {
            input,
            reopen: None,
            framing,
            longest,
            finishes,
            overdue: None,
            is_unclosed: false,
            buffer: Vec::new(),
            start: 0,
            filled: 0,
            tracker,
        }
    }

    /// Lets it go back to the records that a stray quote or bracket took in, when they were too many to hold.
    pub fn reopening(self, reopen: Reopen<R>) -> Self {
        Self { reopen: Some(reopen), ..self }
    }

    /// Does not wait for an open quote or bracket of the record at this offset.
    pub fn overdue(self, offset: Option<u64>) -> Self {
        Self { overdue: offset, ..self }
    }

    /// How many bytes have been cut.
    pub fn offset(&self) -> u64 {
        self.tracker.offset
    }

    /// The place after what has been cut, to store as a position.
    pub fn progress(&self) -> Progress {
        self.tracker.progress()
    }

    /// A checksum of what was cut since the last call.
    pub fn take_checksum(&mut self) -> u64 {
        self.tracker.take_checksum()
    }

    /// Whether every byte of the input has been cut. It may read.
    pub fn is_drained(&mut self) -> io::Result<bool> {
        Ok(self.start == self.filled && !self.fill()?)
    }

    /// Whether it stopped at a record whose open quote or bracket holds back whole lines.
    pub fn is_unclosed(&self) -> bool {
        self.is_unclosed
    }

    /// Up to `room` records. It reads only when it holds no whole record. After `None` the splitter is spent.
    pub fn next(&mut self, room: usize, byte_room: usize) -> io::Result<Option<Segment<'_>>> {
        if self.start == self.filled && !self.fill()? {
            return Ok(None);
        }
        if self.tracker.ending == Ending::Cr {
            while self.held().len() < self.framing.symbols.width() && self.fill()? {}
            if self.framing.symbols.is_lf(self.held(), 0) {
                self.consume(self.framing.symbols.width(), self.tracker.lines, Ending::Whole);
                return Ok(Some(Segment::Filler));
            }
        }
        let continued = self.tracker.ending == Ending::Open;
        let first_line = self.tracker.lines + u64::from(!continued);

        let mut dropped = None;
        let Some(end) = self.find_end(&mut dropped)? else { return Ok(None) };
        let overshot =
            dropped.as_ref().is_some_and(|dropped| end.next < dropped.bytes || end.text <= self.longest);
        if overshot && !self.go_back(end, &mut dropped)? {
            return Ok(None);
        }
        let lines = first_line.saturating_sub(1) + end.line_ends + u64::from(end.ending == Ending::Open);

        let is_filler = end.kind == Kind::Filler
            || first_line <= self.framing.skipped_lines
            || (continued && end.text == 0);
        if is_filler || end.kind == Kind::Malformed || end.text > self.longest {
            let kept = if end.text > self.longest { end.text.min(SAMPLE_BYTES) } else { end.text };
            let (mut sample, passed) = dropped.map_or((Vec::new(), 0), |dropped| {
                self.tracker = dropped.tracker;
                (dropped.sample, dropped.bytes)
            });
            sample.extend_from_slice(&self.held()[..kept.saturating_sub(passed)]);
            sample.truncate(kept);
            self.consume(end.next - passed, lines, end.ending);
            let cause = match end.kind {
                _ if is_filler => return Ok(Some(Segment::Filler)),
                Kind::Malformed => self.framing.flaw().to_owned(),
                _ => format!(
                    "the record is longer than the limit of {} bytes (`max_line_bytes`)",
                    self.longest
                ),
            };
            return Ok(Some(Segment::Refused { sample, line: first_line, cause }));
        }

        let target = PIECE_BYTES.min(byte_room).saturating_sub(end.next);
        let more = match end.ending {
            Ending::Whole => self.framing.span(&self.held()[end.next..], room - 1, target, self.longest),
            _ => Span::default(),
        };
        let bytes = self.consume(end.next + more.bytes, lines + more.lines, end.ending);
        Ok(Some(Segment::Records { bytes, records: 1 + more.records, first_line, continued }))
    }

    fn find_end(&mut self, dropped: &mut Option<Dropped>) -> io::Result<Option<End>> {
        let mut search = Search::default();
        loop {
            if let Some(end) = self.framing.find_end(self.held(), &mut search, false) {
                return Ok(Some(end));
            }
            if search.cursor.dropped + search.cursor.at > self.longest {
                self.drop_bytes(search.cursor.at, dropped);
                search.cursor.dropped += std::mem::take(&mut search.cursor.at);
            }
            if self.fill()? {
                continue;
            }
            if self.finishes {
                return Ok(self.framing.find_end(self.held(), &mut search, true));
            }
            let end = search.unclosed().filter(|_| self.overdue == Some(self.tracker.offset));
            self.is_unclosed = end.is_none() && search.unclosed().is_some();
            return Ok(end);
        }
    }

    /// Reads again from the start of the record up to its `end`, and says whether it could.
    fn go_back(&mut self, end: End, dropped: &mut Option<Dropped>) -> io::Result<bool> {
        let reopened = self.reopen.as_ref().map(|reopen| reopen(&self.tracker.progress())).transpose()?;
        let Some(input) = reopened.flatten() else { return Ok(false) };
        self.input = input;
        self.start = self.filled;
        *dropped = None;
        let mut left = end.next;
        while self.held().len() < left {
            if end.text > self.longest {
                left -= self.held().len();
                self.drop_bytes(self.held().len(), dropped);
            }
            if !self.fill()? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn drop_bytes(&mut self, count: usize, dropped: &mut Option<Dropped>) {
        let passed = &self.held()[..count];
        let Dropped { bytes, sample, tracker } = dropped.get_or_insert_with(|| Dropped {
            bytes: 0,
            sample: Vec::new(),
            tracker: self.tracker.clone(),
        });
        *bytes += count;
        sample.extend_from_slice(&passed[..count.min(SAMPLE_BYTES - sample.len())]);
        tracker.pass(passed);
        self.start += count;
    }

    fn held(&self) -> &[u8] {
        &self.buffer[self.start..self.filled]
    }

    fn consume(&mut self, bytes: usize, lines: u64, ending: Ending) -> &[u8] {
        let passed = &self.buffer[self.start..self.start + bytes];
        self.start += bytes;
        self.tracker.pass(passed);
        self.tracker.lines = lines;
        self.tracker.ending = ending;
        passed
    }

    /// Reads once more, and says whether anything came.
    fn fill(&mut self) -> io::Result<bool> {
        if self.start > 0 {
            self.buffer.copy_within(self.start..self.filled, 0);
            self.filled -= std::mem::take(&mut self.start);
        }
        let wanted = self.filled + PIECE_BYTES;
        if self.buffer.len() < wanted {
            self.buffer.resize(wanted, 0);
        } else if self.buffer.len() > 4 * wanted {
            self.buffer.truncate(wanted);
            self.buffer.shrink_to_fit();
        }
        loop {
            match self.input.read(&mut self.buffer[self.filled..wanted]) {
                Ok(count) => {
                    self.filled += count;
                    return Ok(count > 0);
                }
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
    }
}
