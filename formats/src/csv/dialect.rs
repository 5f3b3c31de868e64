//! The quoting rules of CSV. One state machine finds the ends of rows, and splits them into cells.
//!
//! The `csv` crate reads on past a stray quote and cannot allow a space before a quote, so it only writes.

use csv::StringRecord;
use memchr::memchr3;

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
        // Most rows have no quote.
        if *cell == State::RowStart
            && symbols.width() == 1
            && self.escape.is_none()
            && symbols.comment.is_none()
            && let Some(len) = memchr3(b'\n', b'\r', self.quote.unwrap_or(b'\n'), &bytes[cursor.at..])
            && let Some((LF, _)) = symbols.symbol(bytes, cursor.at + len, complete)
        {
            cursor.at += len;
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

    /// Replaces `cells` by those of a row, trimmed.
    pub fn split(&self, row: &str, cells: &mut StringRecord) {
        use State::*;
        cells.clear();
        let mut push = |cell: &str| cells.push_field(cell.trim_matches(is_padding));
        if ![self.quote, self.escape].iter().flatten().any(|byte| row.as_bytes().contains(byte)) {
            return row.split(char::from(self.separator)).for_each(push);
        }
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

pub(crate) fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}
