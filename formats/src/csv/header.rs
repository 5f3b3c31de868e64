//! Finds a file's separator and header.

use csv::StringRecord;

use super::dialect::{Dialect, is_padding};
use super::names::Shape;
use crate::framing::{Framing, Syntax};
use crate::options::RecordOptions;
use crate::symbols::Kind;

/// The header must lie within this many rows of the start.
const HEADER_ROWS: usize = 20;
/// The header must lie within this many bytes of the start.
pub const HEADER_BYTES: usize = 1 << 20;
/// Without field names to go by, the title may have this many rows.
const TITLE_ROWS: usize = 5;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// A CSV stream's separator and header.
#[derive(Clone)]
pub struct Layout {
    pub(crate) dialect: Dialect,
    /// The lines at the top that are neither the header nor rows.
    pub(crate) skipped_lines: u64,
    pub(crate) header: Option<Row>,
}

#[derive(Clone)]
pub(crate) struct Row {
    pub line: u64,
    pub cells: StringRecord,
}

/// Why no header was found.
pub enum NoHeader {
    /// There are no rows to read yet.
    Empty,
    /// More rows may still bring it.
    NotYet(String),
    /// It is not where a header may be.
    Never(String),
}

/// The first lines of a file.
struct Start<'a> {
    text: &'a str,
    /// No more is to come.
    is_all: bool,
    framing: Framing,
    options: &'a RecordOptions,
}

impl Layout {
    /// Rows with no header, whose separator is a comma unless another is named.
    pub(crate) fn plain(options: &RecordOptions) -> Self {
        Self { dialect: options.dialect(options.separator.unwrap_or(b',')), skipped_lines: 0, header: None }
    }

    /// Finds the layout in the first bytes of a stream. `is_all` says that no more are to come.
    pub fn find(
        start: &[u8],
        is_all: bool,
        framing: Framing,
        options: &RecordOptions,
    ) -> Result<Self, NoHeader> {
        Start { text: &framing.lossy_text(start), is_all, framing: framing.decoded(), options }.layout()
    }
}

impl Start<'_> {
    fn layout(mut self) -> Result<Layout, NoHeader> {
        let declared = self.declared_separator();
        self.framing.skipped_lines = self.framing.skipped_lines.max(declared.is_some().into());
        let named = self.options.separator.or(declared);
        if !self.options.header {
            let dialect = self.options.dialect(named.unwrap_or(b','));
            return Ok(Layout { dialect, skipped_lines: self.framing.skipped_lines, header: None });
        }
        let free = |byte: &u8| ![self.options.quote, self.options.escape].contains(&Some(*byte));
        let separators =
            named.map_or_else(|| SEPARATORS.into_iter().filter(free).collect(), |byte| vec![byte]);
        let dialects: Vec<_> = separators.into_iter().map(|byte| self.options.dialect(byte)).collect();
        let found = match self.options.shape {
            Shape { fields: [], cells } => self.by_position(&dialects, cells)?,
            shape => self.by_name(&dialects, shape),
        };
        let (dialect, header) = found.ok_or_else(|| self.no_header(dialects[0]))?;
        Ok(Layout { dialect, skipped_lines: header.line.saturating_sub(1), header: Some(header) })
    }

    /// Excel takes the separator from a first line like `sep=;`.
    fn declared_separator(&self) -> Option<u8> {
        let line = self.text.split(['\n', '\r']).next()?.trim_start_matches(is_padding).trim_matches('"');
        let (word, rest) = line.split_at_checked(4)?;
        let (&separator, rest) = rest.as_bytes().split_first()?;
        let is_usable = separator.is_ascii() && !separator.is_ascii_alphanumeric() && separator != 0;
        let is_alone = rest.iter().all(|&byte| byte == separator || byte == b' ');
        (word.eq_ignore_ascii_case("sep=") && is_usable && is_alone).then_some(separator)
    }

    /// The rows that are not empty. A malformed one is a single cell.
    fn rows(&self, dialect: Dialect) -> impl Iterator<Item = Row> {
        let framing = Framing { syntax: Syntax::Csv(dialect), ..self.framing };
        framing.records(self.text.as_bytes(), 1, self.is_all).filter_map(move |record| {
            let text = &self.text[record.text];
            let mut cells = StringRecord::new();
            if record.kind == Kind::Malformed {
                cells.push_field(text);
            } else {
                dialect.split(text, &mut cells);
            }
            (!cells.as_slice().is_empty()).then_some(Row { line: record.line, cells })
        })
    }

    /// The first row that names two of the fields, or the only one, under the separator that names the most.
    fn by_name(&self, dialects: &[Dialect], shape: Shape) -> Option<(Dialect, Row)> {
        let find = |&dialect: &Dialect| {
            // A row behind a `#` is the header only if the rows start right after it, as NumPy writes them.
            let mut commented = None;
            let mut rows_left = HEADER_ROWS;
            for row in self.rows(dialect) {
                let known = shape.fields_of(&row.cells).iter().flatten().count();
                let is_comment = row.looks_like_comment();
                let found = (known >= shape.fields.len().min(2)).then_some((known, dialect, row));
                if is_comment {
                    commented = found.or(commented);
                    continue;
                }
                rows_left -= 1;
                let is_better =
                    |(known, ..): &(usize, _, _)| commented.as_ref().is_none_or(|c| *known >= c.0);
                if found.is_some() || commented.is_some() || rows_left == 0 {
                    return found.filter(is_better).or(commented);
                }
            }
            commented.filter(|_| self.is_all)
        };
        let best = dialects.iter().filter_map(find).rev().max_by_key(|(known, ..)| *known);
        best.map(|(_, dialect, row)| (dialect, row))
    }

    /// With no names to go by: the first row that is no title, under the separator that gives the most columns.
    fn by_position(
        &self,
        dialects: &[Dialect],
        cells: Option<usize>,
    ) -> Result<Option<(Dialect, Row)>, NoHeader> {
        let mut tables: Vec<_> = dialects.iter().map(|&dialect| (dialect, self.rows(dialect))).collect();
        let mut widest_rows = std::iter::from_fn(|| {
            let rows = tables.iter_mut().filter_map(|(dialect, rows)| Some((*dialect, rows.next()?)));
            rows.reduce(|a, b| if b.1.cells.len() > a.1.cells.len() { b } else { a })
        });
        let Some(first) = widest_rows.next() else { return Ok(None) };
        if !first.1.is_one_cell() || cells == Some(1) || self.options.skipped_lines.is_some() {
            return Ok(Some(first));
        }
        let mut above = first.1.clone();
        let mut titles = 1;
        for (dialect, row) in widest_rows {
            if !row.is_one_cell() {
                let is_title = row.line > above.line + 1
                    || above.looks_like_comment()
                    || above.cells.len() > 2
                    || (cells.is_some() && above.cells.len() == 1);
                // Or else the file may have one column. Under this separator, rows with more are rejected.
                let header = if is_title { Some(row) } else { self.rows(dialect).next() };
                return Ok(header.map(|header| (dialect, header)));
            }
            titles += usize::from(!row.looks_like_comment());
            if titles > TITLE_ROWS {
                return Ok(Some(first));
            }
            above = row;
        }
        if self.is_all || (cells.is_none() && titles > 1) { Ok(Some(first)) } else { Err(NoHeader::Empty) }
    }

    fn no_header(&self, dialect: Dialect) -> NoHeader {
        let Some(first) = self.rows(dialect).next() else { return NoHeader::Empty };
        let cause = format!(
            "no header with the columns {} is in the first {HEADER_ROWS} rows, which start with `{:.200}`; \
             add one, or set `separator`, `encoding`, `skip_lines` or `without_header`",
            self.options.shape.fields.join(", "),
            first.cells.iter().collect::<Vec<_>>().join(&char::from(dialect.separator).to_string()),
        );
        let is_too_late = self.rows(dialect).filter(|row| !row.looks_like_comment()).nth(HEADER_ROWS - 1);
        if is_too_late.is_some() { NoHeader::Never(cause) } else { NoHeader::NotYet(cause) }
    }
}

impl Row {
    fn is_one_cell(&self) -> bool {
        self.cells.iter().skip(1).all(str::is_empty)
    }

    fn looks_like_comment(&self) -> bool {
        self.cells.as_slice().starts_with('#')
    }
}
