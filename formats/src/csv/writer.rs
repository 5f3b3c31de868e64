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

const NULL: &str = "null";

/// Writes rows, and remembers the columns of the file that they go to.
#[derive(Debug, Default)]
pub struct CsvWriter {
    /// Text that a spreadsheet would run as a formula gets no leading `'`.
    pub allow_formulas: bool,
    pub(crate) separator: Option<u8>,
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
        let before = self.names.len();
        let (mut records, is_ragged) = self.records(rows)?;
        if is_ragged {
            records = self.records(rows)?.0;
        }
        let mut header = self.writer();
        if !self.names.is_empty() {
            header
                .write_record(self.names.iter().map(|name| self.defuse(Cow::from(&**name)).into_owned()))?;
        }
        Ok(Encoded { header: header.into_inner()?, rows: records, widened: self.names.len() > before })
    }

    /// Also says whether a row has brought a column that the rows before it lack.
    fn records<T: Serialize>(&mut self, rows: &[T]) -> anyhow::Result<(Vec<u8>, bool)> {
        let (mut out, mut json, mut first_width) = (self.writer(), Vec::new(), None);
        for row in rows {
            json.clear();
            serde_json::to_writer(&mut json, row)?;
            let cells = self.cells(str::from_utf8(&json)?)?;
            first_width.get_or_insert(self.names.len());
            for cell in cells {
                out.write_field(self.text(cell)?.as_bytes())?;
            }
            out.write_record(None::<&[u8]>)?;
        }
        Ok((out.into_inner()?, first_width.is_some_and(|width| width < self.names.len())))
    }

    /// The JSON of a row's cells, each in the place of its column.
    fn cells<'a>(&mut self, json: &'a str) -> anyhow::Result<Vec<&'a str>> {
        let named = json.starts_with('{');
        if *self.named.get_or_insert(named) != named {
            bail!("some rows have named fields and some do not; make them all one struct");
        }
        let cells = if named {
            serde_json::Deserializer::from_str(json).deserialize_map(Fields(self))?
        } else if json.starts_with('[') {
            serde_json::from_str::<Vec<&RawValue>>(json)?.into_iter().map(RawValue::get).collect()
        } else {
            vec![json]
        };
        ensure!(
            cells.len() <= MAX_COLUMNS,
            "there are more than {MAX_COLUMNS} columns; write JSON Lines instead"
        );
        Ok(cells)
    }

    /// Most rows have their fields in the same order, so `expected` is nearly always right.
    fn place(&mut self, name: Text, expected: usize) -> usize {
        if self.names.get(expected) == Some(&name) {
            return expected;
        }
        *self.places.entry(name).or_insert_with_key(|name| {
            self.names.push(name.clone());
            self.names.len() - 1
        })
    }

    fn text<'a>(&self, json: &'a str) -> serde_json::Result<Cow<'a, str>> {
        Ok(match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(text) if text.contains('\\') => self.defuse(serde_json::from_str::<String>(json)?.into()),
            Some(text) => self.defuse(text.into()),
            None if json == NULL => "".into(),
            None => json.into(),
        })
    }

    /// Puts an apostrophe before text that a spreadsheet would run.
    fn defuse<'a>(&self, mut text: Cow<'a, str>) -> Cow<'a, str> {
        if !self.allow_formulas && is_formula(&text) {
            text.to_mut().insert(0, '\'');
        }
        text
    }

    fn writer(&self) -> csv::Writer<Vec<u8>> {
        csv::WriterBuilder::new()
            .flexible(true)
            .delimiter(self.separator.unwrap_or(b','))
            .from_writer(Vec::new())
    }
}

/// Puts an object's fields in their columns.
struct Fields<'a>(&'a mut CsvWriter);

impl<'de> Visitor<'de> for Fields<'_> {
    type Value = Vec<&'de str>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
        let (mut cells, mut next) = (vec![NULL; self.0.names.len()], 0);
        while let Some((name, cell)) = map.next_entry::<Text, &RawValue>()? {
            let place = self.0.place(name, next);
            cells.resize(self.0.names.len(), NULL);
            (cells[place], next) = (cell.get(), place + 1);
        }
        Ok(cells)
    }
}

/// Whether a spreadsheet would run this text.
pub fn is_formula(text: &str) -> bool {
    let opens_formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    // Decimal types serialize as text.
    let is_negative_number = || {
        let digits = text.strip_prefix('-').unwrap_or_default();
        digits == "Infinity"
            || !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
    };
    opens_formula && !is_negative_number()
}
