//! Turns the bytes of whole records into text, on a worker.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use encoding_rs::Encoding;
use leister_core::Rejected;
use leister_core::spout::SpoutEmitter;
use memchr::{memchr, memchr2_iter};

use crate::framing::Framing;
use crate::symbols::{Symbols, UTF_8_BOM};

type Decode<T> = dyn Fn(Block<'_>, &mut SpoutEmitter<'_, T>) + Send + Sync;

/// Turns the text of one stream's records into tuples. A [`Format`](crate::Format) makes one.
pub struct RecordDecoder<T>(pub(crate) Arc<Decode<T>>);

impl<T> Clone for RecordDecoder<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

/// The text of whole records.
pub(crate) struct Block<'a> {
    pub text: Cow<'a, str>,
    pub framing: Framing,
    pub source: Arc<str>,
    pub first_line: u64,
    /// An earlier run took the start of the first record.
    pub continued: bool,
}

impl Block<'_> {
    pub fn into_owned(self) -> Block<'static> {
        let Self { text, framing, source, first_line, continued } = self;
        Block { text: text.into_owned().into(), framing, source, first_line, continued }
    }

    /// Visits each line's range and number. Joined files have byte order marks inside, so any line may.
    #[inline]
    pub fn for_each_line(&self, mut visit: impl FnMut(Range<usize>, u64)) {
        let bytes = self.text.as_bytes();
        let Symbols { keeps_cr, comment, .. } = self.framing.symbols;
        let mut start = 0;
        let mut number = self.first_line;
        let mut line = |start: usize, end: usize| {
            let bom = if bytes[start..end].starts_with(UTF_8_BOM) { UTF_8_BOM.len() } else { 0 };
            if comment.is_none_or(|comment| !bytes[start + bom..end].starts_with(&[comment])) {
                visit(start + bom..end, number);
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
pub struct Chunk {
    /// How they divide into records.
    pub framing: Framing,
    /// What rejections call the stream.
    pub source: Arc<str>,
    /// The line that they start on, counted from 1.
    pub first_line: u64,
    /// An earlier run took the start of the first record.
    pub continued: bool,
}

impl Chunk {
    /// Emits or rejects each record of `bytes`.
    pub fn decode<T>(self, bytes: &[u8], decoder: &RecordDecoder<T>, out: &mut SpoutEmitter<'_, T>) {
        let decode = &*decoder.0;
        let Self { framing, source, first_line, continued } = self;
        if let Ok(text) = text(bytes, framing.symbols.encoding) {
            return decode(Block { text, framing: framing.decoded(), source, first_line, continued }, out);
        }
        // Record by record, to find the bad one.
        for record in framing.records(bytes, first_line, true) {
            let first_line = record.line;
            let continued = continued && record.text.start == 0;
            match text(&bytes[record.text.start..record.next], framing.symbols.encoding) {
                Ok(text) => {
                    let framing = framing.decoded();
                    let source = source.clone();
                    decode(Block { text, framing, source, first_line, continued }, out);
                }
                Err(cause) => out.reject(framing.reject(&bytes[record.text], &source, first_line, cause)),
            }
        }
    }
}

impl Framing {
    /// A dead letter that holds these bytes as text, with U+FFFD for what is not valid.
    pub fn reject(&self, bytes: &[u8], source: &str, line: u64, cause: String) -> Rejected<String> {
        Rejected::new(self.lossy_text(bytes).into_owned(), cause).at(source, line)
    }

    pub(crate) fn lossy_text<'a>(&self, bytes: &'a [u8]) -> Cow<'a, str> {
        self.symbols.encoding.decode_without_bom_handling(bytes).0
    }
}

pub(crate) fn text<'a>(bytes: &'a [u8], encoding: &'static Encoding) -> Result<Cow<'a, str>, String> {
    match encoding.decode_without_bom_handling_and_without_replacement(bytes) {
        Some(text) if memchr(0, text.as_bytes()).is_none() => Ok(text),
        Some(_) => {
            Err("the line holds a NUL byte; if this is text, name its encoding, such as utf-16le".into())
        }
        None => Err(format!(
            "the line is not valid {}; name the encoding that it was saved in, such as windows-1252",
            encoding.name()
        )),
    }
}
