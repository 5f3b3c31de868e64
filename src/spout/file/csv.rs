//! Typed CSV: finds the header, and decodes rows by it.

use csv::{ErrorKind, Reader, ReaderBuilder, StringRecord};
use serde::de::{self, DeserializeOwned, Visitor};

use super::chunk::{BOM, Block};
use crate::spout::SpoutEmitter;

/// The header must lie within this many rows and bytes of the start.
const HEADER_ROWS: usize = 20;
pub(super) const HEADER_BYTES: usize = 1 << 20;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// The columns of one file.
#[derive(Clone)]
pub(super) struct Columns {
    pub separator: u8,
    header: Option<Header>,
}

#[derive(Clone)]
struct Header {
    line: u64,
    written: StringRecord,
    /// Spelled as the fields are.
    names: StringRecord,
}

/// Why no header was found.
pub(super) enum NoHeader {
    Empty,
    /// More rows may still bring it.
    NotYet(String),
    Never(String),
}

impl Columns {
    pub fn by_position(separator: Option<u8>) -> Self {
        Self { separator: separator.unwrap_or(b','), header: None }
    }

    /// Finds the first row of `start` that names two of the fields, or the only one.
    pub fn find(start: &str, fields: &[&str], separator: Option<u8>) -> Result<Self, NoHeader> {
        let wanted: Vec<String> = fields.iter().map(|field| simplified(field)).collect();
        let field_for = |cell: &str| {
            let alike = || wanted.iter().position(|name| *name == simplified(cell)).map(|at| &fields[at]);
            fields.iter().find(|field| **field == cell).or_else(alike).copied()
        };
        let (mut first_row, mut rows_seen) = (None, 0);
        let mut best: Option<(usize, Self)> = None;
        let separators = if separator.is_some() { separator.as_slice() } else { &SEPARATORS };
        for &separator in separators {
            let mut rows = Rows::new(start, separator, 1);
            for count in 1..=HEADER_ROWS {
                let Some((text, line)) = rows.advance() else { break };
                first_row.get_or_insert(text);
                rows_seen = rows_seen.max(count);
                let known = rows.cells.iter().filter_map(field_for).count();
                // Without field names to go by, the separator that gives the most columns is the one.
                let score = if fields.is_empty() { rows.cells.len() } else { known };
                if known >= fields.len().min(2) {
                    if best.as_ref().is_none_or(|(best, _)| score > *best) {
                        let names = rows.cells.iter().map(|cell| field_for(cell).unwrap_or(cell)).collect();
                        let header = Some(Header { line, written: rows.cells.clone(), names });
                        best = Some((score, Self { separator, header }));
                    }
                    break;
                }
            }
        }
        best.map(|(_, columns)| columns).ok_or_else(|| {
            let Some(first_row) = first_row else { return NoHeader::Empty };
            let cause = format!(
                "no header with the columns {} is in the first {HEADER_ROWS} rows, which start with `{first_row:.200}`; \
                 add one, or set `separator`, `encoding` or `without_header`",
                fields.join(", "),
            );
            if rows_seen < HEADER_ROWS { NoHeader::NotYet(cause) } else { NoHeader::Never(cause) }
        })
    }

    fn decode<T: DeserializeOwned>(&self, cells: &mut StringRecord) -> Result<T, String> {
        if let Some(Header { names, .. }) = &self.header {
            let named = |from| names.iter().skip(from).any(|name| !name.is_empty());
            if named(cells.len()) || cells.iter().skip(names.len()).any(|cell| !cell.is_empty()) {
                return Err(format!(
                    "the row has {} cells and the header has {}; a cell that holds {:?} needs quotes",
                    cells.len(),
                    names.len(),
                    char::from(self.separator)
                ));
            }
            (cells.len()..names.len()).for_each(|_| cells.push_field(""));
        }
        let names = self.header.as_ref().map(|header| &header.names);
        cells.deserialize(names).map_err(|error| {
            let ErrorKind::Deserialize { err, .. } = error.kind() else { return error.to_string() };
            let Some(at) = err.field().map(|at| at as usize) else { return err.kind().to_string() };
            let column = names.and_then(|names| names.get(at));
            let column = column.map_or_else(|| (at + 1).to_string(), |name| format!("`{name}`"));
            format!("column {column} holds `{:.200}`: {}", cells.get(at).unwrap_or_default(), err.kind())
        })
    }
}

pub(super) fn emit_rows<T: DeserializeOwned>(columns: &Columns, block: Block, out: &mut SpoutEmitter<'_, T>) {
    let mut rows = Rows::new(&block.text, columns.separator, block.first_line);
    while let Some((text, line)) = rows.advance() {
        // Joined files repeat their header.
        if columns.header.as_ref().is_some_and(|header| line <= header.line || rows.cells == header.written) {
            continue;
        }
        let row = if block.continued && line == block.first_line {
            Err("an earlier run read the start of this row, which had no line end yet".to_owned())
        } else {
            columns.decode(&mut rows.cells)
        };
        match row {
            Ok(row) => out.emit(row),
            Err(cause) => out.reject(block.reject(text, line, cause)),
        }
    }
}

/// The rows that are not empty, with their cells trimmed.
struct Rows<'a> {
    text: &'a str,
    reader: Reader<&'a [u8]>,
    cells: StringRecord,
    counted: usize,
    line: u64,
}

impl<'a> Rows<'a> {
    fn new(text: &'a str, separator: u8, line: u64) -> Self {
        let text = text.trim_start_matches(BOM);
        let mut builder = ReaderBuilder::new();
        let reader =
            builder.has_headers(false).flexible(true).delimiter(separator).from_reader(text.as_bytes());
        Self { text, reader, cells: StringRecord::new(), counted: 0, line }
    }

    /// Fills `cells`, and returns the row's text and line.
    fn advance(&mut self) -> Option<(&'a str, u64)> {
        loop {
            let from = self.reader.position().byte() as usize;
            // Valid text in memory, cut at an ASCII separator into rows of any length, cannot fail to read.
            self.reader.read_record(&mut self.cells).ok().filter(|&more| more)?;
            let padding = |c: char| c.is_whitespace() || c == BOM;
            if self.cells.iter().any(|cell| cell.starts_with(padding) || cell.ends_with(padding)) {
                self.cells = self.cells.iter().map(|cell| cell.trim_matches(padding)).collect();
            }
            if self.cells.as_slice().is_empty() {
                continue;
            }
            let to = self.reader.position().byte() as usize;
            let row = self.text[from..to].trim_start_matches(['\r', '\n']);
            let passed = &self.text.as_bytes()[self.counted..to - row.len()];
            let line_ends = memchr::memchr2_iter(b'\n', b'\r', passed);
            self.line += line_ends.filter(|&at| !passed[at..].starts_with(b"\r\n")).count() as u64;
            self.counted += passed.len();
            return Some((row.trim_end_matches(['\r', '\n']), self.line));
        }
    }
}

fn simplified(name: &str) -> String {
    name.chars().filter(|c| c.is_alphanumeric()).flat_map(char::to_lowercase).collect()
}

/// The names of a struct's fields and their aliases; none for any other type.
pub(super) fn field_names<T: DeserializeOwned>() -> &'static [&'static str] {
    struct Spy<'a>(&'a mut &'static [&'static str]);

    impl<'de> de::Deserializer<'de> for Spy<'_> {
        type Error = de::value::Error;

        fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Self::Error> {
            Err(de::Error::custom("only the names are wanted"))
        }

        fn deserialize_struct<V: Visitor<'de>>(
            self,
            _: &'static str,
            fields: &'static [&'static str],
            visitor: V,
        ) -> Result<V::Value, Self::Error> {
            *self.0 = fields;
            self.deserialize_any(visitor)
        }

        serde::forward_to_deserialize_any! {
            bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option unit
            unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
        }
    }

    let mut fields: &'static [&'static str] = &[];
    let _ = T::deserialize(Spy(&mut fields));
    fields
}
