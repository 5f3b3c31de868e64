//! Cuts a stream of bytes into runs of whole records, through one reused buffer.

use std::io::{self, Read};

use super::framing::{Framing, Search, Span};
use super::progress::{Ending, Progress, Trail};

pub(crate) const PIECE_BYTES: usize = 64 << 10;
const SAMPLE_BYTES: usize = 1024;

/// What comes next in the stream.
pub(crate) enum Cut<'a> {
    /// Whole records. `continued` says that an earlier run took the start of the first.
    Records { bytes: &'a [u8], records: usize, first_line: u64, continued: bool },
    /// One record that is too long or never closes its quote, with its first bytes.
    Refused { sample: Vec<u8>, line: u64, cause: String },
    /// The line end of a record that was taken before it had one.
    LineEnd,
}

pub(crate) struct Cutter<R> {
    input: R,
    framing: Framing,
    longest: usize,
    /// Whether the end of the input also ends a record.
    finishes: bool,
    buffer: Vec<u8>,
    start: usize,
    filled: usize,
    trail: Trail,
}

impl<R: Read> Cutter<R> {
    /// Goes on from `trail`, which is where `input` stands.
    pub fn new(input: R, framing: Framing, longest: usize, finishes: bool, trail: Trail) -> Self {
        Self { input, framing, longest, finishes, buffer: Vec::new(), start: 0, filled: 0, trail }
    }

    pub fn offset(&self) -> u64 {
        self.trail.offset
    }

    pub fn progress(&self) -> Progress {
        self.trail.progress()
    }

    /// A checksum of what was cut since the last call.
    pub fn take_checksum(&mut self) -> u64 {
        self.trail.take_checksum()
    }

    /// Whether every byte of the input has been cut. It may read.
    pub fn is_drained(&mut self) -> io::Result<bool> {
        Ok(self.start == self.filled && !self.fill()?)
    }

    /// Up to `room` records. It reads only when it holds no whole record. After `None` the cutter is spent.
    pub fn next(&mut self, room: usize, byte_room: usize) -> io::Result<Option<Cut<'_>>> {
        if self.start == self.filled && !self.fill()? {
            return Ok(None);
        }
        if self.trail.ending == Ending::Cr {
            while self.held().len() < self.framing.width() && self.fill()? {}
            if self.framing.is_lf(self.held(), 0) {
                self.consume(self.framing.width(), 0, Ending::Whole);
                return Ok(Some(Cut::LineEnd));
            }
        }
        let continued = self.trail.ending == Ending::Open;
        let first_line = self.trail.lines + u64::from(!continued);

        let mut search = Search::default();
        let mut skipped: Option<(Vec<u8>, Trail)> = None;
        let (end, ending) = loop {
            if let Some(end) = self.framing.find_end(self.held(), &mut search, false) {
                break (end, Ending::Whole);
            }
            if skipped.is_some() || search.at > self.longest {
                // The trail moves only once the record is known to end.
                let passed = &self.held()[..search.at];
                let (_, trail) = skipped.get_or_insert_with(|| (sample(passed), self.trail.clone()));
                trail.pass(passed);
                self.start += std::mem::take(&mut search.at);
            }
            if !self.fill()? {
                match self.framing.find_end(self.held(), &mut search, true) {
                    _ if !self.finishes => return Ok(None),
                    Some(end) => break (end, Ending::Cr),
                    None if search.at == 0 && skipped.is_none() => return Ok(None),
                    None => break (search.at, Ending::Open),
                }
            }
        };
        let lines = search.quoted_line_ends + u64::from(!continued);

        let too_long = skipped.is_some() || search.at > self.longest;
        if too_long || search.quoted {
            let sample = match skipped {
                Some((sample, trail)) => {
                    self.trail = trail;
                    sample
                }
                None => sample(&self.held()[..search.at]),
            };
            self.consume(end, lines, ending);
            let cause = if search.quoted {
                format!("a quote is never closed, and takes in all up to line {}; close it", self.trail.lines)
            } else {
                format!("the record is longer than the limit of {} bytes (`max_line_bytes`)", self.longest)
            };
            return Ok(Some(Cut::Refused { sample, line: first_line, cause }));
        }
        if continued && search.at == 0 {
            self.consume(end, 0, ending);
            return Ok(Some(Cut::LineEnd));
        }

        let target = PIECE_BYTES.min(byte_room).saturating_sub(end);
        let more = match ending {
            Ending::Whole => self.framing.span(&self.held()[end..], room - 1, target, self.longest),
            _ => Span::default(),
        };
        let bytes = self.consume(end + more.bytes, lines + more.lines, ending);
        Ok(Some(Cut::Records { bytes, records: 1 + more.records, first_line, continued }))
    }

    fn held(&self) -> &[u8] {
        &self.buffer[self.start..self.filled]
    }

    fn consume(&mut self, bytes: usize, lines: u64, ending: Ending) -> &[u8] {
        let passed = &self.buffer[self.start..self.start + bytes];
        self.start += bytes;
        self.trail.pass(passed);
        self.trail.lines += lines;
        self.trail.ending = ending;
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

fn sample(record: &[u8]) -> Vec<u8> {
    record[..record.len().min(SAMPLE_BYTES)].to_vec()
}
