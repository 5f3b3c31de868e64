//! Finds where records end in bytes that are not decoded yet, so that offsets are those of the file and
//! decoding can be left to the workers.
//!
//! The ends depend on the bytes alone, and not on how they arrive. If the input stops at an end, the records before
//! it are the same. Repeating a batch relies on both.

use std::ops::Range;

use encoding_rs::{BIG5, Encoding, GB18030, GBK, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};
use memchr::{memchr, memchr_iter, memchr2, memrchr};

use super::csv::dialect::{self, Dialect};
use super::json::nesting::{self, Nesting};
use super::progress::Ending;

/// Stands for every kind of line end.
pub(super) const LF: u16 = b'\n' as u16;
pub(super) const CR: u16 = b'\r' as u16;
pub(super) const BOM: u16 = 0xfeff;
pub(super) const UTF_8_BOM: &[u8] = b"\xef\xbb\xbf";

/// With less room than this, walking the lines is cheaper than counting a whole block.
const ROOM_FOR_COUNTING: usize = 256;

/// How a stream of bytes divides into records. A line ends at LF, CRLF or CR.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Framing {
    pub encoding: &'static Encoding,
    pub syntax: Syntax,
    /// A CR with no LF after it is text.
    pub keeps_cr: bool,
    /// What starts a comment line.
    pub comment: Option<u8>,
    /// The lines at the top that hold no records.
    pub skipped_lines: u64,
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
    /// How far it has looked in the bytes that it is given.
    pub at: usize,
    /// The bytes of the record that lie before those, and are no longer held.
    pub dropped: usize,
    pub(super) line_ends: u64,
    /// Where the record ends if a quote or bracket that is open turns out to be a stray one.
    pub(super) fallback: Option<End>,
    pub(super) cell: dialect::State,
    pub(super) nesting: Nesting,
}

/// The end of a record, counted from its start.
#[derive(Clone, Copy, Debug)]
pub(crate) struct End {
    /// Where its text stops.
    pub text: usize,
    /// Where the next record starts.
    pub next: usize,
    pub line_ends: u64,
    pub ending: Ending,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Record,
    /// A comment, or what lies between JSON values.
    Filler,
    /// Its quotes or brackets do not match.
    Malformed,
}

/// Whole records at the start of some bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub bytes: usize,
    pub records: usize,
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
    /// The end of a record that stops here, with no line end.
    pub(super) fn end(&self, ending: Ending, kind: Kind) -> End {
        let here = self.dropped + self.at;
        End { text: here, next: here, line_ends: self.line_ends, ending, kind }
    }

    /// The end to settle for, if a quote or bracket has been left open over other lines.
    pub fn unclosed(&self) -> Option<End> {
        self.fallback.filter(|_| self.cell.is_quoted() || self.nesting.is_open())
    }
}

impl Framing {
    pub fn lines(encoding: &'static Encoding) -> Self {
        Self { encoding, syntax: Syntax::Lines, keeps_cr: false, comment: None, skipped_lines: 0 }
    }

    /// The same framing, for the text once it is decoded.
    pub fn decoded(self) -> Self {
        Self { encoding: UTF_8, ..self }
    }

    /// The bytes in a code unit. In every other encoding, line ends and quotes are the ASCII bytes.
    pub fn width(&self) -> usize {
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE { 2 } else { 1 }
    }

    #[inline]
    fn unit(&self, bytes: &[u8], at: usize) -> Option<u16> {
        if self.width() == 1 {
            return bytes.get(at).map(|&byte| byte.into());
        }
        let pair = *bytes.get(at..)?.first_chunk()?;
        Some(if self.encoding == UTF_16LE { u16::from_le_bytes(pair) } else { u16::from_be_bytes(pair) })
    }

    /// The next code unit and its length. A line end, a byte order mark and a two-byte letter each count as one.
    #[inline]
    pub(super) fn symbol(&self, bytes: &[u8], at: usize, complete: bool) -> Option<(u16, usize)> {
        let (unit, width) = (self.unit(bytes, at)?, self.width());
        if unit == CR {
            return match self.unit(bytes, at + width) {
                Some(LF) => Some((LF, 2 * width)),
                None if !complete => None,
                _ => Some((if self.keeps_cr { CR } else { LF }, width)),
            };
        }
        if unit < 0x80 || width == 2 {
            return Some((unit, width));
        }
        let rest = &bytes[at..];
        if self.encoding == UTF_8 {
            if rest.starts_with(UTF_8_BOM) {
                return Some((BOM, UTF_8_BOM.len()));
            }
            return (complete || !UTF_8_BOM.starts_with(rest)).then_some((unit, 1));
        }
        match rest.get(1) {
            _ if !self.is_lead_byte(unit) => Some((unit, 1)),
            Some(0x40..) => Some((unit, 2)),
            None if !complete => None,
            _ => Some((unit, 1)),
        }
    }

    /// In these encodings, the second byte of a letter may be that of a backslash, bar or bracket.
    fn is_lead_byte(&self, byte: u16) -> bool {
        if self.encoding == SHIFT_JIS {
            return matches!(byte, 0x81..=0x9f | 0xe0..=0xfc);
        }
        [GBK, GB18030, BIG5].contains(&self.encoding) && matches!(byte, 0x81..=0xfe)
    }

    pub fn is_lf(&self, bytes: &[u8], at: usize) -> bool {
        self.unit(bytes, at) == Some(LF)
    }

    pub(super) fn starts_comment(&self, unit: u16) -> bool {
        self.comment.is_some_and(|byte| unit == u16::from(byte))
    }

    /// The end of a record at the line end of `len` bytes that the search stands on.
    #[inline]
    pub(super) fn line_end(&self, bytes: &[u8], search: &Search, len: usize, kind: Kind) -> End {
        let after = search.at + len;
        let lf_may_come = self.unit(bytes, after).is_none() && !self.is_lf(bytes, after - self.width());
        let end = search.end(if lf_may_come { Ending::Cr } else { Ending::Whole }, kind);
        End { next: end.next + len, line_ends: end.line_ends + 1, ..end }
    }

    /// The end of the record that starts `bytes`. If they are `complete`, their end ends a record too.
    #[inline]
    pub fn find_end(&self, bytes: &[u8], search: &mut Search, complete: bool) -> Option<End> {
        let end = match self.syntax {
            Syntax::Lines => self.find_line_end(bytes, search, complete),
            Syntax::Csv(dialect) => dialect.find_end(self, bytes, search, complete),
            Syntax::Json => nesting::find_end(self, bytes, search, complete),
        };
        end.filter(|end| end.next > 0)
    }

    fn find_line_end(&self, bytes: &[u8], search: &mut Search, complete: bool) -> Option<End> {
        if self.width() == 1 {
            search.at = memchr2(b'\n', b'\r', &bytes[search.at..]).map_or(bytes.len(), |at| search.at + at);
        }
        while let Some((unit, len)) = self.symbol(bytes, search.at, complete) {
            if unit == LF {
                return Some(self.line_end(bytes, search, len, Kind::Record));
            }
            search.at += len;
        }
        complete.then(|| search.end(Ending::Open, Kind::Record))
    }

    /// At most `room` finished, well-formed records of at most `longest` bytes each, stopping at about `target`
    /// bytes.
    pub fn span(&self, bytes: &[u8], room: usize, target: usize, longest: usize) -> Span {
        if matches!(self.syntax, Syntax::Lines)
            && self.width() == 1
            && room >= ROOM_FOR_COUNTING
            && let Some(last) = memrchr(b'\n', &bytes[..bytes.len().min(target).min(longest)])
            && (self.keeps_cr || memchr(b'\r', &bytes[..last]).is_none())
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
    pub fn records(self, bytes: &[u8], mut line: u64, complete: bool) -> impl Iterator<Item = Record> {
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
    pub fn flaw(&self) -> &'static str {
        match self.syntax {
            Syntax::Json => "the object is cut short, or has a stray quote or bracket",
            Syntax::Lines | Syntax::Csv(_) => {
                "a quote is never closed at the end of its cell; double the quotes inside a cell, \
                 or set `escape` or `without_quotes`"
            }
        }
    }
}
