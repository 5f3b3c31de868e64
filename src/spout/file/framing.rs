//! Finds where records end in bytes that are not decoded yet, so that offsets are those of the file and
//! decoding can be left to the workers.

use encoding_rs::{Encoding, UTF_16BE, UTF_16LE};
use memchr::{memchr, memchr_iter, memchr2, memrchr};

const LF: u16 = b'\n' as u16;
const CR: u16 = b'\r' as u16;
const QUOTE: u16 = b'"' as u16;

/// With less room than this, walking the lines is cheaper than counting a whole block.
const ROOM_FOR_COUNTING: usize = 256;

/// How a stream of bytes divides into records. A line ends at LF, CRLF or CR.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Framing {
    pub encoding: &'static Encoding,
    /// Set for CSV, where a quoted field may hold line ends.
    pub separator: Option<u8>,
}

/// A search for the end of one record, which can go on when more bytes arrive.
#[derive(Default)]
pub(crate) struct Search {
    /// How far it has looked. Once the end is found, where the record's text stops.
    pub at: usize,
    pub quoted: bool,
    pub quoted_line_ends: u64,
    /// A quote here is text, since it neither starts a field nor doubles another.
    in_field: bool,
}

/// Whole records at the start of some bytes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    pub bytes: usize,
    pub records: usize,
    pub lines: u64,
}

impl Framing {
    /// The bytes in a code unit. In every other encoding, line ends and quotes are the ASCII bytes.
    pub fn width(&self) -> usize {
        if self.encoding == UTF_16LE || self.encoding == UTF_16BE { 2 } else { 1 }
    }

    fn unit(&self, bytes: &[u8], at: usize) -> Option<u16> {
        if self.width() == 1 {
            return bytes.get(at).map(|&byte| byte.into());
        }
        let pair = *bytes.get(at..)?.first_chunk()?;
        Some(if self.encoding == UTF_16LE { u16::from_le_bytes(pair) } else { u16::from_be_bytes(pair) })
    }

    pub fn is_lf(&self, bytes: &[u8], at: usize) -> bool {
        self.unit(bytes, at) == Some(LF)
    }

    fn is_plain(&self) -> bool {
        self.separator.is_none() && self.width() == 1
    }

    /// Where the next record starts. A CR that is the last unit only counts if `complete`, as LF may follow.
    pub fn find_end(&self, bytes: &[u8], search: &mut Search, complete: bool) -> Option<usize> {
        let width = self.width();
        if self.is_plain() {
            search.at = memchr2(b'\n', b'\r', &bytes[search.at..]).map_or(bytes.len(), |at| search.at + at);
        }
        while let Some(unit) = self.unit(bytes, search.at) {
            let mut next = search.at + width;
            if unit == LF || unit == CR {
                match self.unit(bytes, next) {
                    Some(LF) if unit == CR => next += width,
                    None if unit == CR && !complete => return None,
                    _ => {}
                }
                if !search.quoted {
                    return Some(next);
                }
                search.quoted_line_ends += 1;
            } else if let Some(separator) = self.separator {
                if unit == QUOTE && !search.in_field {
                    search.quoted = !search.quoted;
                } else if !search.quoted {
                    search.in_field = unit != u16::from(separator);
                }
            }
            search.at = next;
        }
        None
    }

    /// At most `room` finished records of at most `longest` bytes each, stopping at about `target` bytes.
    pub fn span(&self, bytes: &[u8], room: usize, target: usize, longest: usize) -> Span {
        if self.is_plain()
            && room >= ROOM_FOR_COUNTING
            && let Some(last) = memrchr(b'\n', &bytes[..bytes.len().min(target).min(longest)])
            && memchr(b'\r', &bytes[..last]).is_none()
        {
            let records = memchr_iter(b'\n', &bytes[..=last]).count();
            if records <= room {
                return Span { bytes: last + 1, records, lines: records as u64 };
            }
        }
        let mut span = Span::default();
        while span.records < room && span.bytes < target {
            let mut search = Search::default();
            match self.find_end(&bytes[span.bytes..], &mut search, false) {
                Some(next) if search.at <= longest => span.bytes += next,
                _ => break,
            }
            span.records += 1;
            span.lines += 1 + search.quoted_line_ends;
        }
        span
    }
}
