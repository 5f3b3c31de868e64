//! The quoting rules of CSV. One state machine finds the ends of rows, and splits them into cells.
//!
//! The `csv` crate reads on past a stray quote and cannot allow a space before a quote, so it only writes.

use csv::StringRecord;
use encoding_rs::UTF_8;
use memchr::{memchr, memchr2, memchr3};

use crate::progress::Ending;
use crate::symbols::{BOM, CR, Cursor, End, Kind, LF, Symbols};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dialect {
    pub separator: u8,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum State {
    #[default]
    RowStart,
    Comment,
    CellStart,
    /// In a cell without quotes, where a quote is text.
    Plain,
    PlainEscape,
    Quoted,
    QuotedEscape,
    /// After a quote that closes the cell, unless another follows.
    Quote,
    /// In the spaces after a closing quote.
    Closed,
    /// After text that follows a closing quote.
    Malformed,
}

impl State {
    pub fn is_quoted(self) -> bool {
        matches!(self, Self::Quoted | Self::QuotedEscape)
    }

    /// What a row is that ends in this state.
    fn kind(self) -> Kind {
        match self {
            Self::Comment => Kind::Filler,
            Self::Malformed | Self::Quoted | Self::QuotedEscape => Kind::Malformed,
            _ => Kind::Record,
        }
    }
}

impl Dialect {
    #[inline]
    fn step(&self, state: State, unit: u16) -> State {
        use State::*;
        let is = |byte: Option<u8>| byte.is_some_and(|byte| unit == u16::from(byte));
        let is_space = || matches!(unit, 0x20 | 0x09 | CR | BOM);
        match state {
            Comment | Malformed => state,
            PlainEscape => Plain,
            Quoted if is(self.quote) => Quote,
            Quoted if is(self.escape) => QuotedEscape,
            Quoted | QuotedEscape => Quoted,
            _ if unit == u16::from(self.separator) => CellStart,
            RowStart | CellStart | Quote if is(self.quote) => Quoted,
            Quote | Closed if is_space() => Closed,
            Quote | Closed => Malformed,
            _ if is(self.escape) => PlainEscape,
            RowStart if unit == BOM => RowStart,
            RowStart | CellStart if is_space() => CellStart,
            RowStart | CellStart | Plain => Plain,
        }
    }

    /// A row with a stray quote ends with the line on which that quote opened, so the next rows are read.
    pub fn find_end(
        &self,
        symbols: &Symbols,
        bytes: &[u8],
        cursor: &mut Cursor,
        cell: &mut State,
        complete: bool,
    ) -> Option<End> {
        if *cell == State::RowStart
            && symbols.width() == 1
            && self.escape.is_none()
            && symbols.comment.is_none()
            && let Some(len) = self.simple_line(symbols, &bytes[cursor.at..])
            && let Some((LF, end)) = symbols.symbol(bytes, cursor.at + len, complete)
        {
            cursor.at += len;
            return Some(symbols.line_end(bytes, cursor, end, Kind::Record));
        }
        while let Some((unit, len)) = symbols.symbol(bytes, cursor.at, complete) {
            if unit == LF {
                let end = symbols.line_end(bytes, cursor, len, cell.kind());
                if cell.is_quoted() {
                    cursor.fallback.get_or_insert(end);
                } else if *cell != State::PlainEscape {
                    return Some(end);
                }
                cursor.line_ends += 1;
            }
            cursor.at += len;
            *cell = match *cell {
                State::RowStart if symbols.starts_comment(unit) => State::Comment,
                state => self.step(state, unit),
            };
            match *cell {
                State::CellStart => cursor.fallback = None,
                State::Malformed if cursor.fallback.is_some() => return cursor.fallback,
                _ => {}
            }
        }
        let unclosed = cursor.fallback.filter(|_| cell.is_quoted());
        complete.then(|| unclosed.unwrap_or_else(|| cursor.end(Ending::Open, cell.kind())))
    }

    /// The length of the first line, if its quotes, should it have any, lie right around whole cells.
    #[inline]
    fn simple_line(&self, symbols: &Symbols, bytes: &[u8]) -> Option<usize> {
        let mut at = memchr3(b'\n', b'\r', self.quote.unwrap_or(b'\n'), bytes)?;
        let Some(quote) = self.quote.filter(|&quote| bytes[at] == quote) else { return Some(at) };
        // In some encodings, the second byte of a letter can look like a separator.
        let line =
            &bytes[..at + memchr2(b'\n', b'\r', &bytes[at..]).filter(|_| symbols.encoding == UTF_8)?];
        while at < line.len() {
            // A quote right after one that has closed is a doubled one.
            if line[..at].last().is_some_and(|&before| before != self.separator && before != quote) {
                return None;
            }
            at += 2 + position(quote, &line[at + 1..]);
            match line.get(at..)? {
                [after, ..] if *after != self.separator && *after != quote => return None,
                rest => at += position(quote, rest),
            }
        }
        Some(line.len())
    }

    /// Replaces `cells` by those of a row, trimmed.
    pub fn split(&self, row: &str, cells: &mut StringRecord) {
        if self.escape.is_some_and(|escape| memchr(escape, row.as_bytes()).is_some())
            || self.split_simple(row, cells).is_none()
        {
            self.split_any(row, cells);
        }
    }

    /// For a row without escapes. It gives up unless each quoted cell is just its text between two quotes.
    fn split_simple(&self, mut rest: &str, cells: &mut StringRecord) -> Option<()> {
        let is_quoted = |text: &str| self.quote.is_some() && text.bytes().next() == self.quote;
        cells.clear();
        loop {
            let cell;
            if is_quoted(rest) {
                let end = 1 + position(self.quote?, &rest.as_bytes()[1..]);
                (cell, rest) = (trimmed(&rest[1..end]), rest.get(end + 1..)?);
            } else {
                let (padded, after) = rest.split_at(position(self.separator, rest.as_bytes()));
                (cell, rest) = (Some(trimmed(padded)).filter(|cell| !is_quoted(cell))?, after);
            }
            cells.push_field(cell);
            match rest.bytes().next() {
                None => return Some(()),
                Some(byte) if byte == self.separator => rest = &rest[1..],
                Some(_) => return None,
            }
        }
    }

    fn split_any(&self, row: &str, cells: &mut StringRecord) {
        use State::*;
        cells.clear();
        let mut push = |cell: &str| cells.push_field(trimmed(cell));
        let mut state = CellStart;
        let mut cell = String::with_capacity(row.len());
        for c in row.chars() {
            let next = self.step(state, c.try_into().unwrap_or(u16::MAX));
            match (state, next) {
                (PlainEscape | QuotedEscape, _) => {
                    cell.extend(self.escape.filter(|_| !self.needs_escape(c)).map(char::from));
                    cell.push(c);
                }
                (_, CellStart) if c == char::from(self.separator) => {
                    push(&cell);
                    cell.clear();
                }
                (CellStart, Quoted) | (_, Quote | PlainEscape | QuotedEscape) => {}
                _ => cell.push(c),
            }
            state = next;
        }
        cell.extend(self.escape.filter(|_| state == PlainEscape).map(char::from));
        push(&cell);
    }

    /// Before any other character the escape is text, as in `C:\temp` and `\N`.
    fn needs_escape(&self, c: char) -> bool {
        let special = [Some(self.separator), self.quote, self.escape, Some(b'\n'), Some(b'\r')];
        u8::try_from(c).is_ok_and(|byte| special.contains(&Some(byte)))
    }
}

/// Where a byte first is, or else the end. Cells are too short to repay a call of `memchr`.
#[inline]
fn position(byte: u8, bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let (words, tail) = bytes.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let differences = u64::from_le_bytes(*word) ^ (ONES * u64::from(byte));
        let found = differences.wrapping_sub(ONES) & !differences & (ONES * 0x80);
        if found != 0 {
            return 8 * index + found.trailing_zeros() as usize / 8;
        }
    }
    8 * words.len() + tail.iter().take_while(|&&other| other != byte).count()
}

#[inline]
fn trimmed(cell: &str) -> &str {
    let is_text = |byte: Option<&u8>| byte.is_none_or(u8::is_ascii_graphic);
    let bytes = cell.as_bytes();
    if is_text(bytes.first()) && is_text(bytes.last()) { cell } else { cell.trim_matches(is_padding) }
}

pub(crate) fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

#[cfg(test)]
mod tests {
    use super::{Cursor, Dialect, State, StringRecord, Symbols, UTF_8};

    #[test]
    fn a_simple_row_ends_as_any_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        let parts = [",", ",", "\"", "\"b,\"", "\"\"", " ", "long enough", "\u{feff}", "\n", "\r"];
        let dialect = Dialect { separator: b',', quote: Some(b'"'), escape: None };
        for _ in 0..20_000 {
            let text: String = (0..rng.usize(..9)).map(|_| parts[rng.usize(..parts.len())]).collect();
            let (keeps_cr, complete) = (rng.bool(), rng.bool());
            // With a mark for comments, no row counts as simple.
            let [simple, any] = [None, Some(b'#')].map(|comment| {
                let symbols = Symbols { encoding: UTF_8, keeps_cr, comment };
                let (cursor, cell) = (&mut Cursor::default(), &mut State::default());
                format!("{:?}", dialect.find_end(&symbols, text.as_bytes(), cursor, cell, complete))
            });
            assert_eq!(simple, any, "{text:?}");
        }
    }

    #[test]
    fn a_simple_row_is_split_as_any_other() {
        let mut rng = fastrand::Rng::with_seed(1);
        let parts =
            [",", ",", "\"", "\"b,\"", " ", "\t", "a", "long enough", "é", "\u{a0}", "\u{feff}", "\n"];
        let (mut simple, mut any) = (StringRecord::new(), StringRecord::new());
        let mut compared = 0;
        for _ in 0..20_000 {
            let dialect = Dialect { separator: b",\t "[rng.usize(..3)], quote: Some(b'"'), escape: None };
            let row: String = (0..rng.usize(..8)).map(|_| parts[rng.usize(..parts.len())]).collect();
            if dialect.split_simple(&row, &mut simple).is_some() {
                dialect.split_any(&row, &mut any);
                assert_eq!(simple, any, "{row:?}");
                compared += 1;
            }
        }
        assert!(compared > 10_000);
    }
}
