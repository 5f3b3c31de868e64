//! Typed CSV: decodes rows by their file's header.

mod deserializer;
pub(crate) mod dialect;
pub(crate) mod header;
pub(crate) mod names;
pub(crate) mod writer;

use std::sync::Arc;

use csv::StringRecord;
use leister_core::spout::SpoutEmitter;
use leister_core::time::TimeFormat;

use self::deserializer::Cells;
use self::dialect::Dialect;
use self::header::{Layout, Row};
use self::names::name_match;
use crate::chunk::Block;
use crate::options::RecordOptions;
use crate::seed::{Place, Seed};

/// The columns of one file.
pub(crate) struct Columns {
    dialect: Dialect,
    options: Arc<RecordOptions>,
    header: Option<Header>,
    times: Vec<(usize, TimeFormat)>,
}

struct Header {
    written: Row,
    /// Spelled as the fields are.
    names: StringRecord,
    /// The columns up to the last that has a name.
    named: usize,
    /// Why no row can be read.
    ambiguity: Option<String>,
}

impl Header {
    fn new(written: Row, options: &RecordOptions) -> Self {
        let fields = options.shape.fields_of(&written.cells);
        let ambiguity = options.shape.fields.iter().find_map(|field| {
            let mut columns = written.cells.iter().zip(&fields).filter(|(_, found)| **found == Some(field));
            let (first, _) = columns.next()?;
            let (second, _) = columns.next()?;
            Some(format!("the columns `{first}` and `{second}` both match the field `{field}`; rename one"))
        });
        let names: StringRecord =
            written.cells.iter().zip(fields).map(|(c, field)| field.unwrap_or(c)).collect();
        let named = names.len() - names.iter().rev().take_while(|name| name.is_empty()).count();
        Self { written, names, named, ambiguity }
    }
}

impl Columns {
    pub fn new(layout: Layout, options: Arc<RecordOptions>) -> Self {
        let header = layout.header.map(|written| Header::new(written, &options));
        let column_of = |field: &str| {
            let by_name = match &header {
                Some(header) => {
                    let alike = header.names.iter().enumerate();
                    alike
                        .filter_map(|(at, name)| Some((name_match(name, field)?, at)))
                        .min()
                        .map(|(_, at)| at)
                }
                None => options.shape.fields.iter().position(|name| *name == field),
            };
            by_name.or_else(|| field.parse::<usize>().ok()?.checked_sub(1))
        };
        let times =
            options.times.iter().filter_map(|(field, format)| Some((column_of(field)?, format.clone())));
        Self { dialect: layout.dialect, times: times.collect(), header, options }
    }

    fn decode<T>(
        &self,
        seed: &impl Seed<T>,
        cells: &mut StringRecord,
        place: Place<'_>,
    ) -> Result<T, String> {
        if let Some(Header { names, named, ambiguity, .. }) = &self.header {
            if let Some(cause) = ambiguity {
                return Err(cause.clone());
            }
            if cells.len() < *named || (names.len()..cells.len()).any(|at| !cells[at].is_empty()) {
                return Err(self.wrong_width(cells, names.len()));
            }
            (cells.len()..names.len()).for_each(|_| cells.push_field(""));
        }
        let mut times = Vec::new();
        for (at, format) in &self.times {
            if let Some(cell) = cells.get(*at).filter(|cell| !self.options.is_null(cell)) {
                let time =
                    format.parse(cell).map_err(|cause| format!("column {}: {cause}", self.name(*at)))?;
                times.push((*at, time.to_string()));
            }
        }
        let names = self.header.as_ref().map(|header| &header.names);
        let mut row = Cells::new(cells, names, &times, &self.options, self.dialect.separator);
        seed.read(&mut row, place).map_err(|cause| match (row.failed_at(), &self.header) {
            (Some(at), _) => format!("column {} holds `{:.200}`: {cause}", self.name(at), &cells[at]),
            (None, Some(header)) => format!("{cause}; the header is on line {}", header.written.line),
            (None, None) => cause.to_string(),
        })
    }

    fn wrong_width(&self, cells: &StringRecord, columns: usize) -> String {
        let advice = if self.options.shape.fields.is_empty() && cells.len() > columns {
            "; if the header is further down, set `skip_lines`"
        } else if cells.as_slice().starts_with('#') {
            "; if this is a comment, set `comment`"
        } else {
            ""
        };
        format!(
            "the row has {} cells and the header has {columns}; a cell that holds {:?} needs quotes{advice}",
            cells.len(),
            char::from(self.dialect.separator)
        )
    }

    fn name(&self, column: usize) -> String {
        let name = self.header.as_ref().and_then(|header| header.names.get(column));
        name.map_or_else(|| (column + 1).to_string(), |name| format!("`{name}`"))
    }
}

pub(crate) trait CsvRecords<T>: Send + Sync {
    fn rows(&self, columns: &Columns, block: Block<'_>, out: &mut SpoutEmitter<'_, T>);

    fn row(&self, columns: &Columns, text: &str, place: Place<'_>) -> Result<T, String>;
}

impl<T, S: Seed<T>> CsvRecords<T> for S {
    fn rows(&self, columns: &Columns, block: Block<'_>, out: &mut SpoutEmitter<'_, T>) {
        emit_rows(self, columns, block, out);
    }

    fn row(&self, columns: &Columns, text: &str, place: Place<'_>) -> Result<T, String> {
        let mut cells = StringRecord::new();
        columns.dialect.split(text, &mut cells);
        columns.decode(self, &mut cells, place)
    }
}

fn emit_rows<T>(seed: &impl Seed<T>, columns: &Columns, block: Block<'_>, out: &mut SpoutEmitter<'_, T>) {
    let mut cells = StringRecord::new();
    for (text, line) in block.records() {
        columns.dialect.split(text, &mut cells);
        // Joined files repeat their header.
        let is_header = |Header { written, .. }: &Header| {
            line <= written.line || (cells.as_slice() == written.cells.as_slice() && cells == written.cells)
        };
        if cells.as_slice().is_empty() || columns.header.as_ref().is_some_and(is_header) {
            continue;
        }
        let row = if block.continued && line == block.first_line {
            Err("an earlier run read the start of this row, which had no line end yet".to_owned())
        } else {
            columns.decode(seed, &mut cells, Place::new(&block.source, line))
        };
        match row {
            Ok(row) => out.emit(row),
            Err(cause) => out.reject(block.reject(text, line, cause)),
        }
    }
}
