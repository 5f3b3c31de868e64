//! Finds where records end in bytes that are not decoded yet, so that offsets are those of the file and
//! decoding can be left to the workers.
//!
//! The ends depend on the bytes alone, and not on how they arrive. If the input stops at an end, the records before
//! it are the same. Repeating a batch relies on both.

use std::ops::Range;

use encoding_rs::{Encoding, UTF_8, UTF_8_INIT};
use memchr::{memchr, memchr_iter, memchr2, memrchr};

use crate::csv::dialect::{self, Dialect};
use crate::json::nesting::{self, Nesting};
use crate::progress::Ending;
use crate::symbols::{Cursor, End, Kind, LF, Symbols};

/// With less room than this, walking the lines is cheaper than counting a whole block.
const ROOM_FOR_COUNTING: usize = 256;

/// How a stream of bytes divides into records. A line ends at LF, CRLF or CR.
#[derive(Clone, Copy, Debug)]
pub struct Framing {
    pub(crate) symbols: Symbols,
    pub(crate) syntax: Syntax,
    /// The lines at the top that hold no records.
    pub(crate) skipped_lines: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Syntax {
    Lines,
    Csv(Dialect),
    Json,
}

/// A search for the end of one record, which can go on when more bytes arrive.
#[derive(Default)]
pub(crate) struct Search {
    pub cursor: Cursor,
    cell: dialect::State,
    nesting: Nesting,
}

/// Whole records at the start of some bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Span {
    /// Their size, with line ends.
    pub bytes: usize,
    /// How many there are.
    pub records: usize,
    /// How many line ends they hold.
    pub lines: u64,
}

/// A record among others.
pub(crate) struct Record {
    pub text: Range<usize>,
    pub next: usize,
    pub line: u64,
    pub kind: Kind,
}

impl Search {
    /// The end to settle for, if a quote or bracket has been left open over other lines.
    pub fn unclosed(&self) -> Option<End> {
        self.cursor.fallback.filter(|_| self.cell.is_quoted() || self.nesting.is_open())
    }
}

impl Framing {
    pub(crate) const UTF_8_LINES: Self = Self {
        symbols: Symbols { encoding: &UTF_8_INIT, keeps_cr: false, comment: None },
        syntax: Syntax::Lines,
        skipped_lines: 0,
    };

    /// The framing of a stream that starts with these bytes, whose byte order mark overrules the named encoding.
    #[must_use]
    pub fn for_start(mut self, start: &[u8]) -> Self {
        if let Some((encoding, _)) = Encoding::for_bom(start) {
            self.symbols.encoding = encoding;
        }
        self
    }

    /// The same framing, except that every CR ends a line.
    #[must_use]
    pub fn splitting_at_cr(mut self) -> Self {
        self.symbols.keeps_cr = false;
        self
    }

    /// The same framing, for the text once it is decoded.
    pub(crate) fn decoded(mut self) -> Self {
        self.symbols.encoding = UTF_8;
        self
    }

    /// The end of the record that starts `bytes`. If they are `complete`, their end ends a record too.
    #[inline]
    pub(crate) fn find_end(&self, bytes: &[u8], search: &mut Search, complete: bool) -> Option<End> {
        let end = match self.syntax {
            Syntax::Lines => self.find_line_end(bytes, &mut search.cursor, complete),
            Syntax::Csv(dialect) => {
                dialect.find_end(&self.symbols, bytes, &mut search.cursor, &mut search.cell, complete)
            }
            Syntax::Json => {
                nesting::find_end(&self.symbols, bytes, &mut search.cursor, &mut search.nesting, complete)
            }
        };
        end.filter(|end| end.next > 0)
    }

    fn find_line_end(&self, bytes: &[u8], cursor: &mut Cursor, complete: bool) -> Option<End> {
        if self.symbols.width() == 1 {
            cursor.at = memchr2(b'\n', b'\r', &bytes[cursor.at..]).map_or(bytes.len(), |at| cursor.at + at);
        }
        while let Some((unit, len)) = self.symbols.symbol(bytes, cursor.at, complete) {
            if unit == LF {
                return Some(self.symbols.line_end(bytes, cursor, len, Kind::Record));
            }
            cursor.at += len;
        }
        complete.then(|| cursor.end(Ending::Open, Kind::Record))
    }

    /// At most `room` finished, well-formed records of at most `longest` bytes each, stopping at about `target`
    /// bytes.
    pub fn span(&self, bytes: &[u8], room: usize, target: usize, longest: usize) -> Span {
        if matches!(self.syntax, Syntax::Lines)
            && self.symbols.width() == 1
            && room >= ROOM_FOR_COUNTING
            && let Some(last) = memrchr(b'\n', &bytes[..bytes.len().min(target).min(longest)])
            && (self.symbols.keeps_cr || memchr(b'\r', &bytes[..last]).is_none())
        {
            let records = memchr_iter(b'\n', &bytes[..=last]).count();
            if records <= room {
                return Span { bytes: last + 1, records, lines: records as u64 };
            }
        }
        let mut span = Span::default();
        while span.records < room
            && span.bytes < target
            && let Some(end) = self.find_end(&bytes[span.bytes..], &mut Search::default(), false)
            && end.kind != Kind::Malformed
            && end.text <= longest
        {
            span.bytes += end.next;
            span.records += usize::from(end.kind == Kind::Record);
            span.lines += end.line_ends;
        }
        span
    }

    /// The records of `bytes`, which start on `line`, without filler and skipped lines.
    pub(crate) fn records(self, bytes: &[u8], mut line: u64, complete: bool) -> impl Iterator<Item = Record> {
        let mut at = 0;
        let all = std::iter::from_fn(move || {
            let end = self.find_end(&bytes[at..], &mut Search::default(), complete)?;
            let record = Record { text: at..at + end.text, next: at + end.next, line, kind: end.kind };
            at = record.next;
            line += end.line_ends;
            Some(record)
        });
        all.filter(move |record| record.kind != Kind::Filler && record.line > self.skipped_lines)
    }

    /// Why a record is malformed.
    pub(crate) fn flaw(&self) -> &'static str {
        match self.syntax {
            Syntax::Json => "the object is cut short, or has a stray quote or bracket",
            Syntax::Lines | Syntax::Csv(_) => {
                "a quote is never closed at the end of its cell; double the quotes inside a cell, \
                 or set `escape` or `without_quotes`"
            }
        }
    }
}
