//! What every syntax needs to search undecoded bytes: code units, line ends, and the place of a search.

use encoding_rs::{BIG5, Encoding, GB18030, GBK, SHIFT_JIS, UTF_8, UTF_16BE, UTF_16LE};

use crate::progress::Ending;

/// Stands for every kind of line end.
pub(crate) const LF: u16 = b'\n' as u16;
pub(crate) const CR: u16 = b'\r' as u16;
pub(crate) const BOM: u16 = 0xfeff;
pub(crate) const UTF_8_BOM: &[u8] = b"\xef\xbb\xbf";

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

/// How far the search for the end of one record has come.
#[derive(Default)]
pub(crate) struct Cursor {
    /// How far it has looked in the bytes that it is given.
    pub at: usize,
    /// The bytes of the record that lie before those, and are no longer held.
    pub dropped: usize,
    pub line_ends: u64,
    /// Where the record ends if a quote or bracket that is open turns out to be a stray one.
    pub fallback: Option<End>,
}

impl Cursor {
    /// The end of a record that stops here, with no line end.
    pub fn end(&self, ending: Ending, kind: Kind) -> End {
        let here = self.dropped + self.at;
        End { text: here, next: here, line_ends: self.line_ends, ending, kind }
    }
}

/// How bytes divide into characters and lines.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Symbols {
    pub encoding: &'static Encoding,
    /// A CR with no LF after it is text.
    pub keeps_cr: bool,
    /// What starts a comment line.
    pub comment: Option<u8>,
}

impl Symbols {
    /// The bytes in a code unit. In every other encoding, line ends and quotes are the ASCII bytes.
    #[inline]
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
    pub fn symbol(&self, bytes: &[u8], at: usize, complete: bool) -> Option<(u16, usize)> {
        let unit = self.unit(bytes, at)?;
        let width = self.width();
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

    pub fn starts_comment(&self, unit: u16) -> bool {
        self.comment.is_some_and(|byte| unit == u16::from(byte))
    }

    /// The end of a record at the line end of `len` bytes that the cursor stands on.
    #[inline]
    pub fn line_end(&self, bytes: &[u8], cursor: &Cursor, len: usize, kind: Kind) -> End {
        let after = cursor.at + len;
        let lf_may_come = self.unit(bytes, after).is_none() && !self.is_lf(bytes, after - self.width());
        let end = cursor.end(if lf_may_come { Ending::Cr } else { Ending::Whole }, kind);
        End { next: end.next + len, line_ends: end.line_ends + 1, ..end }
    }
}
