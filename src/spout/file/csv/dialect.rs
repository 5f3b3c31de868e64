//! The quoting rules of CSV. One state machine finds the ends of rows, and splits them into cells.
//!
//! The `csv` crate reads on past a stray quote and cannot allow a space before a quote, so it only writes.

use csv::StringRecord;
use memchr::memchr3;

use crate::spout::file::chunk;
use crate::spout::file::framing::{BOM, CR, End, Framing, Kind, LF, Search};
use crate::spout::file::progress::Ending;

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
        framing: &Framing,
        bytes: &[u8],
        search: &mut Search,
        complete: bool,
    ) -> Option<End> {
        // Most rows have no quote.
        if search.cell == State::RowStart
            && (framing.width(), self.escape, framing.comment) == (1, None, None)
            && let Some(len) = memchr3(b'\n', b'\r', self.quote.unwrap_or(b'\n'), &bytes[search.at..])
            && let Some((LF, _)) = framing.symbol(bytes, search.at + len, complete)
        {
            search.at += len;
        }
        while let Some((unit, len)) = framing.symbol(bytes, search.at, complete) {
            if unit == LF {
                let end = framing.line_end(bytes, search, len, search.cell.kind());
                if search.cell.is_quoted() {
                    search.fallback.get_or_insert(end);
                } else if search.cell != State::PlainEscape {
                    return Some(end);
                }
                search.line_ends += 1;
            }
            search.at += len;
            search.cell = match search.cell {
                State::RowStart if framing.starts_comment(unit) => State::Comment,
                state => self.step(state, unit),
            };
            match search.cell {
                State::CellStart => search.fallback = None,
                State::Malformed if search.fallback.is_some() => return search.fallback,
                _ => {}
            }
        }
        complete.then(|| search.unclosed().unwrap_or_else(|| search.end(Ending::Open, search.cell.kind())))
    }

    /// Replaces `cells` by those of a row, trimmed.
    pub fn split(&self, row: &str, cells: &mut StringRecord) {
        use State::*;
        cells.clear();
        let mut push = |cell: &str| cells.push_field(cell.trim_matches(is_padding));
        if ![self.quote, self.escape].iter().flatten().any(|byte| row.as_bytes().contains(byte)) {
            return row.split(char::from(self.separator)).for_each(push);
        }
        let (mut state, mut cell) = (CellStart, String::with_capacity(row.len()));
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

pub(super) fn is_padding(c: char) -> bool {
    c.is_whitespace() || c == chunk::BOM
}
