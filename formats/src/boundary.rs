//! Finds the start of a record in the middle of a stream, so that several readers can share it.

use std::io::{self, BufRead};

use memchr::{memchr, memchr_iter};

use crate::csv::header::Layout;
use crate::framing::{Framing, Syntax};
use crate::splitter::MAX_RECORD_BYTES;

/// Where a search stands, on the assumption that the last line start lies inside a quoted cell.
#[derive(Clone, Copy)]
enum Guess {
    /// The cell has closed well, so that line start is in doubt.
    Doubt,
    Quoted,
    /// After a quote that closes the cell, unless another follows.
    Quote,
    Closed,
}

impl Framing {
    /// Whether [`next_record`](Self::next_record) works past the first bytes of a stream, which are these.
    pub fn divides(&self, start: &[u8]) -> bool {
        let line_ends = memchr_iter(b'\n', &start[..start.len().saturating_sub(1)]).count() as u64;
        let is_simple = match self.syntax {
            Syntax::Lines => true,
            Syntax::Csv(dialect) => dialect.escape.is_none(),
            Syntax::Json => false,
        };
        let has_bare_cr = line_ends == 0 && memchr(b'\r', start).is_some();
        is_simple
            && self.symbols.encoding.is_ascii_compatible()
            && line_ends >= self.skipped_lines
            && !has_bare_cr
    }

    /// How many bytes lie before the first line start that is sure to start a record.
    ///
    /// In CSV, that is one which cannot be inside quotes: the next quote would not close a cell properly, or none comes
    /// within the limit on a record. Whether a line start is sure depends only on the bytes after it.
    pub fn next_record(&self, mut input: impl BufRead) -> io::Result<Option<u64>> {
        let (quote, separator) = match self.syntax {
            Syntax::Csv(dialect) => (dialect.quote, dialect.separator),
            _ => (None, 0),
        };
        let (mut guess, mut start, mut passed) = (Guess::Doubt, 0, 0);
        loop {
            let bytes = input.fill_buf()?;
            if bytes.is_empty() {
                return Ok(matches!(guess, Guess::Quoted).then_some(start));
            }
            for &byte in bytes {
                passed += 1;
                guess = match guess {
                    Guess::Quoted if passed - start > MAX_RECORD_BYTES as u64 => return Ok(Some(start)),
                    Guess::Quoted if Some(byte) == quote => Guess::Quote,
                    Guess::Quoted => Guess::Quoted,
                    _ if byte == b'\n' && quote.is_none() => return Ok(Some(passed)),
                    _ if byte == b'\n' => {
                        start = passed;
                        Guess::Quoted
                    }
                    Guess::Doubt => Guess::Doubt,
                    // The last is the first byte of a byte order mark, which counts as a space.
                    _ if [separator, b'\r', 0xef].contains(&byte) => Guess::Doubt,
                    Guess::Quote if Some(byte) == quote => Guess::Quoted,
                    _ if byte == b' ' || byte == b'\t' => Guess::Closed,
                    _ => return Ok(Some(start)),
                };
            }
            let count = bytes.len();
            input.consume(count);
        }
    }
}

impl Layout {
    /// The layout for a reader that starts at a later record, and counts lines from there.
    #[must_use]
    pub fn below_header(mut self) -> Self {
        self.skipped_lines = 0;
        self.header.iter_mut().for_each(|header| header.line = 0);
        self
    }
}
