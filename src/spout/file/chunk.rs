//! Turns the bytes of whole records into text, on a worker.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::Encoding;
use memchr::{memchr, memchr2_iter};

use super::framing::{Framing, UTF_8_BOM};
use crate::spout::SpoutEmitter;
use crate::{Error, ErrorKind, Rejected};

pub(crate) const BOM: char = '\u{feff}';

/// Turns the text of whole records into tuples.
pub(crate) type Decode<T> = Arc<dyn Fn(Block, &mut SpoutEmitter<'_, T>) + Send + Sync>;

/// The text of whole records.
pub(crate) struct Block {
    pub text: String,
    pub framing: Framing,
    pub source: Arc<str>,
    pub first_line: u64,
    /// An earlier run took the start of the first record.
    pub continued: bool,
}

impl Block {
    /// Visits each line's range and number. Joined files have byte order marks inside, so any line may.
    #[inline]
    pub fn for_each_line(&self, mut visit: impl FnMut(Range<usize>, u64)) {
        let (bytes, Framing { keeps_cr, comment, .. }) = (self.text.as_bytes(), self.framing);
        let (mut start, mut number) = (0, self.first_line);
        let mut line = |start: usize, end: usize| {
            let mark = if bytes[start..end].starts_with(UTF_8_BOM) { UTF_8_BOM.len() } else { 0 };
            if comment.is_none_or(|comment| !bytes[start + mark..end].starts_with(&[comment])) {
                visit(start + mark..end, number);
            }
            number += 1;
        };
        for end in memchr2_iter(b'\n', b'\r', bytes) {
            let is_crlf = bytes[end..].starts_with(b"\r\n");
            if end >= start && (!keeps_cr || is_crlf || bytes[end] == b'\n') {
                line(start, end);
                start = end + 1 + usize::from(is_crlf);
            }
        }
        if start < bytes.len() {
            line(start, bytes.len());
        }
    }

    /// The text and line of each record that may span lines.
    pub fn records(&self) -> impl Iterator<Item = (&str, u64)> {
        let records = self.framing.records(self.text.as_bytes(), self.first_line, true);
        records.map(|record| (&self.text[record.text], record.line))
    }

    pub fn reject(&self, text: &str, line: u64, cause: impl fmt::Display) -> Rejected<String> {
        Rejected::new(text.to_owned(), cause).at(&*self.source, line)
    }
}

/// What a worker needs to know about some bytes to decode them.
#[derive(Clone)]
pub(crate) struct Chunk {
    pub framing: Framing,
    pub source: Arc<str>,
    pub first_line: u64,
    pub continued: bool,
}

impl Chunk {
    pub fn decode<T>(
        self,
        bytes: &[u8],
        decode: &dyn Fn(Block, &mut SpoutEmitter<'_, T>),
        out: &mut SpoutEmitter<'_, T>,
    ) {
        let Self { framing, source, first_line, continued } = self;
        if let Ok(text) = text(bytes, framing.encoding) {
            return decode(Block { text, framing: framing.decoded(), source, first_line, continued }, out);
        }
        // Record by record, to find the bad one.
        for record in framing.records(bytes, first_line, true) {
            let (first_line, continued) = (record.line, continued && record.text.start == 0);
            match text(&bytes[record.text.start..record.next], framing.encoding) {
                Ok(text) => {
                    let (framing, source) = (framing.decoded(), source.clone());
                    decode(Block { text, framing, source, first_line, continued }, out);
                }
                Err(cause) => out.reject(reject(&bytes[record.text], framing, &source, first_line, cause)),
            }
        }
    }
}

fn text(bytes: &[u8], encoding: &'static Encoding) -> Result<String, String> {
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        Some(text) if memchr(0, text.as_bytes()).is_none() => Ok(text.into_owned()),
        Some(_) => {
            Err("the line holds a NUL byte; if this is text, name its encoding, such as utf-16le".into())
        }
        None => Err(format!(
            "the line is not valid {}; name the encoding that it was saved in, such as windows-1252",
            encoding.name()
        )),
    }
}

pub(crate) fn reject(
    bytes: &[u8],
    framing: Framing,
    source: &str,
    line: u64,
    cause: String,
) -> Rejected<String> {
    Rejected::new(framing.encoding.decode_without_bom_handling(bytes).0.into_owned(), cause).at(source, line)
}

pub(crate) fn encoding_named(name: &str) -> Result<&'static Encoding, Error> {
    Encoding::for_label_no_replacement(name.as_bytes()).ok_or_else(|| {
        let message =
            format!("`{name}` is not a known encoding; use a name such as utf-8, windows-1252 or shift_jis");
        Error::new(ErrorKind::Config, message)
    })
}

/// A byte order mark overrules the named encoding.
pub(crate) fn encoding_of(start: &[u8], named: &'static Encoding) -> &'static Encoding {
    Encoding::for_bom(start).map_or(named, |(marked, _)| marked)
}
