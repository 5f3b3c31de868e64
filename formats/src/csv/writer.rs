//! Turns rows into CSV. They go by way of JSON, which gives every serde type a form, nested ones included.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;

use anyhow::{bail, ensure};
use leister_core::Text;
use serde::de::{MapAccess, Visitor};
use serde::{Deserializer, Serialize};
use serde_json::value::RawValue;

/// As many as a spreadsheet has.
const MAX_COLUMNS: usize = 16_384;

/// Writes rows, and remembers the columns of the file that they go to.
#[derive(Debug, Default)]
pub struct CsvWriter {
    /// Text that a spreadsheet would run as a formula gets no leading `'`.
    pub allow_formulas: bool,
    names: Vec<Text>,
    places: HashMap<Text, usize>,
    /// Whether rows have names for their cells. The first row decides.
    named: Option<bool>,
}

/// Some rows as bytes.
pub struct Encoded {
    /// What a file with these rows starts with.
    pub header: Vec<u8>,
    /// The rows, each with its line end.
    pub rows: Vec<u8>,
    /// The rows have a column that the header did not have before.
    pub widened: bool,
}

impl CsvWriter {
    /// Writes some rows. A field that no earlier row had becomes a new column.
    pub fn encode<T: Serialize>(&mut self, rows: &[T]) -> anyhow::Result<Encoded> {
        let rows = rows.iter().map(serde_json::value::to_raw_value).collect::<Result<Vec<_>, _>>()?;
        let before = self.names.len();
        let rows = rows.iter().map(|row| self.cells(row)).collect::<Result<Vec<_>, _>>()?;

        let mut out = writer();
        for cells in rows {
            for place in 0..cells.len().max(self.names.len()) {
                let cell = cells.get(place).copied().flatten().map(|cell| self.text(cell)).transpose()?;
                out.write_field(cell.unwrap_or_default().as_bytes())?;
            }
            out.write_record(None::<&[u8]>)?;
        }
        let mut header = writer();
        if !self.names.is_empty() {
            header.write_record(self.names.iter().map(|name| self.defuse(name.to_string())))?;
        }
        Ok(Encoded {
            header: header.into_inner()?,
            rows: out.into_inner()?,
            widened: self.names.len() > before,
        })
    }

    /// A row's cells, each in the place of its column.
    fn cells<'a>(&mut self, row: &'a RawValue) -> anyhow::Result<Vec<Option<&'a RawValue>>> {
        let json = row.get();
        let named = json.starts_with('{');
        if *self.named.get_or_insert(named) != named {
            bail!("some rows have named fields and some do not; make them all one struct");
        }
        let mut cells = Vec::new();
        if named {
            for (name, cell) in serde_json::Deserializer::from_str(json).deserialize_map(Fields)? {
                let place = self.place(name);
                cells.resize(cells.len().max(place + 1), None);
                cells[place] = Some(cell);
            }
        } else if json.starts_with('[') {
            cells = serde_json::from_str(json)?;
        } else {
            cells.push(Some(row));
        }
        ensure!(
            cells.len() <= MAX_COLUMNS,
            "there are more than {MAX_COLUMNS} columns; write JSON Lines instead"
        );
        Ok(cells)
    }

    fn place(&mut self, name: Text) -> usize {
        *self.places.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() - 1
        })
    }

    fn text<'a>(&self, cell: &'a RawValue) -> serde_json::Result<Cow<'a, str>> {
        Ok(match cell.get() {
            "null" => "".into(),
            json if json.starts_with('"') => self.defuse(serde_json::from_str(json)?).into(),
            json => json.into(),
        })
    }

    /// Puts an apostrophe before text that a spreadsheet would run.
    fn defuse(&self, mut text: String) -> String {
        let opens_formula = text.starts_with(['\t', '\r', '\n'])
            || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
        // Decimal types serialize as text.
        let is_negative_number = || {
            let digits = text.strip_prefix('-').unwrap_or_default();
            !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        };
        if opens_formula && !self.allow_formulas && !is_negative_number() {
            text.insert(0, '\'');
        }
        text
    }
}

fn writer() -> csv::Writer<Vec<u8>> {
    csv::WriterBuilder::new().flexible(true).from_writer(Vec::new())
}

/// Reads an object's fields in their order, which a map would lose.
struct Fields;

impl<'de> Visitor<'de> for Fields {
    type Value = Vec<(Text, &'de RawValue)>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        std::iter::from_fn(|| map.next_entry().transpose()).collect()
    }
}
