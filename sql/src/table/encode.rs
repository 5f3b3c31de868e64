//! Gives a row to serde, with its columns' names, in the spelling that its reader needs.

use std::fmt;

use base64::display::Base64Display;
use base64::prelude::BASE64_STANDARD;
use datafusion::arrow::datatypes::DataType;
use leister::Change;
use leister::time::Timestamp;
use serde::ser::{Error, SerializeMap};
use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::columns::{TableColumn, entry_types};
use crate::row::{Cell, Raw, Row};

/// The column that says whether a row comes or goes.
pub(super) const OPERATION: &str = "_op";

/// A reader that takes JSON's numbers as floats gets so many digits right.
const FLOAT_DIGITS: u8 = 15;

#[derive(Clone, Debug, Default)]
pub(super) struct Style {
    /// The format has types for bytes and for all floats.
    pub is_typed: bool,
    /// Times are written as `2026-03-01 14:00:00`.
    pub sql_times: bool,
    /// Even long decimals are numbers of JSON, and not strings.
    pub plain_decimals: bool,
    /// A row is a list of values.
    pub is_nameless: bool,
    /// What stands for a NULL column.
    pub null_literal: Option<String>,
    /// A row begins with [`OPERATION`].
    pub with_operation: bool,
}

/// How the rows of one sink are written.
pub(super) struct Encoder {
    /// Those that are written, each with its place.
    pub columns: Vec<(usize, String, DataType)>,
    pub style: Style,
}

impl Encoder {
    pub(super) fn new<'a>(columns: impl IntoIterator<Item = (usize, &'a TableColumn)>, style: Style) -> Self {
        let columns = columns.into_iter().map(|(at, it)| (at, it.name.spelled.clone(), it.data_type.clone()));
        Self { columns: columns.collect(), style }
    }

    pub(super) fn record<'a>(&'a self, change: &'a Change<Row>) -> impl Serialize + 'a {
        Record { encoder: self, change }
    }
}

struct Record<'a> {
    encoder: &'a Encoder,
    change: &'a Change<Row>,
}

impl Serialize for Record<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Encoder { columns, style } = self.encoder;
        let cells = SmallVec::<[Raw<'_>; 16]>::from_iter(self.change.row().cells().raw());
        let text = |text| Value { cell: Cell::Text(text), data_type: &DataType::Utf8, style };
        let operation = if matches!(self.change, Change::Retract(_)) { "retract" } else { "insert" };
        let values = columns.iter().map(|(at, name, data_type)| {
            match (cells.get(*at).map_or(Cell::Null, |raw| raw.cell()), &style.null_literal) {
                (Cell::Null, Some(null)) => (&**name, text(null)),
                (cell, _) => (&**name, Value { cell, data_type, style }),
            }
        });
        let values = style.with_operation.then(|| (OPERATION, text(operation))).into_iter().chain(values);
        if style.is_nameless {
            out.collect_seq(values.map(|(_, value)| value))
        } else {
            out.collect_map(values)
        }
    }
}

struct Value<'a> {
    cell: Cell<'a>,
    data_type: &'a DataType,
    style: &'a Style,
}

impl Serialize for Value<'_> {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let Self { cell, data_type, style } = *self;
        let text = Spelled { cell, data_type };
        match (cell, data_type) {
            (Cell::Null, _) => out.serialize_none(),
            (Cell::Bool(truth), _) => out.serialize_bool(truth),
            (Cell::Int(number), _) => out.serialize_i64(number),
            (Cell::Text(text), _) => out.serialize_str(text),
            (Cell::Float(number), _) if !number.is_finite() && !style.is_typed => out.collect_str(&text),
            (Cell::Float(number), DataType::Float32) => out.serialize_f32(number as f32),
            (Cell::Float(number), _) => out.serialize_f64(number),
            (Cell::Decimal { .. }, &DataType::Decimal128(precision, _))
                if !style.is_typed && (style.plain_decimals || precision <= FLOAT_DIGITS) =>
            {
                RawValue::from_string(text.to_string()).map_err(Error::custom)?.serialize(out)
            }
            (Cell::Bytes(bytes), _) if style.is_typed => out.serialize_bytes(bytes),
            (Cell::Timestamp(millis), _) if !style.sql_times => {
                out.collect_str(&Timestamp::from_millis(millis))
            }
            (Cell::List(items), DataType::List(item)) => {
                out.collect_seq(items.iter().map(|cell| Value { cell, data_type: item.data_type(), style }))
            }
            (Cell::List(entries), _) if let Some((key, value)) = entry_types(data_type) => {
                let mut map = out.serialize_map(None)?;
                for entry in entries.raw() {
                    map.serialize_key(&Spelled { cell: entry.field(0).cell(), data_type: key }.to_string())?;
                    map.serialize_value(&Value { cell: entry.field(1).cell(), data_type: value, style })?;
                }
                map.end()
            }
            (Cell::Struct(cells), DataType::Struct(fields)) => out.collect_map(
                fields
                    .iter()
                    .zip(cells.iter())
                    .map(|(it, cell)| (it.name(), Value { cell, data_type: it.data_type(), style })),
            ),
            _ => out.collect_str(&text),
        }
    }
}

/// A value as text that reads back as it. NULL is empty.
pub(crate) struct Spelled<'a> {
    pub cell: Cell<'a>,
    pub data_type: &'a DataType,
}

impl fmt::Display for Spelled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let clock = |millis: i64| Timestamp::from_millis(millis).to_string();
        match (self.cell, self.data_type) {
            (Cell::Null, _) => Ok(()),
            (Cell::Text(text), _) => f.write_str(text),
            (Cell::Float(f64::INFINITY), _) => f.write_str("Infinity"),
            (Cell::Float(f64::NEG_INFINITY), _) => f.write_str("-Infinity"),
            (Cell::Float(number), DataType::Float32) => write!(f, "{:?}", number as f32),
            // A cell drops the zeros at the end.
            (cell @ Cell::Decimal { scale, .. }, &DataType::Decimal128(_, wanted)) if scale < wanted => {
                write!(
                    f,
                    "{cell}{}{:0<2$}",
                    if scale <= 0 { "." } else { "" },
                    "",
                    wanted.abs_diff(scale.max(0)).into()
                )
            }
            (Cell::Bytes(bytes), _) => Base64Display::new(bytes, &BASE64_STANDARD).fmt(f),
            (Cell::Date(days), _) => {
                f.write_str(clock(days.saturating_mul(86_400_000)).trim_end_matches("T00:00:00Z"))
            }
            (Cell::Time(micros), _) => {
                let seconds = micros / 1_000_000;
                write!(f, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)?;
                f.write_str(&fraction(micros))
            }
            (Cell::Timestamp(millis), _) => {
                f.write_str(clock(millis).replacen('T', " ", 1).trim_end_matches('Z'))
            }
            (Cell::Interval { months, days, micros }, _) => {
                let sign = if micros < 0 { "-" } else { "" };
                write!(
                    f,
                    "{months} months {days} days {sign}{}{} seconds",
                    micros.unsigned_abs() / 1_000_000,
                    fraction(micros)
                )
            }
            (cell, _) => cell.fmt(f),
        }
    }
}

/// What follows the whole seconds.
fn fraction(micros: i64) -> String {
    format!(".{:06}", micros.unsigned_abs() % 1_000_000)
        .trim_end_matches('0')
        .trim_end_matches('.')
        .to_owned()
}
