//! Values as text. Plain ones are written as PostgreSQL writes them, and nested ones as JSON.

use chrono::DateTime;
use datafusion::arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::row::Cell;
use crate::table::Spelled;

/// How a value's text stands in JSON and in a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Kind {
    Text,
    Number,
    Json,
}

impl Kind {
    pub(crate) fn of(data_type: &DataType) -> Self {
        match data_type {
            _ if data_type.is_numeric() => Self::Number,
            _ if data_type.is_nested() || *data_type == DataType::Boolean => Self::Json,
            _ => Self::Text,
        }
    }
}

pub(crate) fn write_json(text: Option<&str>, kind: Kind, out: &mut String) {
    match text {
        Some(text) if kind == Kind::Text || matches!(text, "NaN" | "Infinity" | "-Infinity") => {
            out.push_str(&serde_json::to_string(text).unwrap_or_default());
        }
        text => out.push_str(text.unwrap_or("null")),
    }
}

/// `None` for NULL.
pub(crate) fn text(cell: Cell<'_>, data_type: &DataType) -> Option<String> {
    Some(match (cell, data_type) {
        (Cell::Null, _) => return None,
        (Cell::Text(text), _) => text.to_owned(),
        (Cell::Float(_) | Cell::Decimal { .. }, _) => Spelled { cell, data_type }.to_string(),
        (Cell::Bytes(bytes), _) => format!("\\x{}", hex::encode(bytes)),
        (Cell::Date(days), _) => moment(days.saturating_mul(86_400_000), "%Y-%m-%d"),
        (Cell::Time(micros), _) => clock(micros),
        (Cell::Timestamp(millis), _) => moment(millis, "%Y-%m-%d %H:%M:%S%.f"),
        (Cell::Interval { months, days, micros }, _) => {
            let units = [(months, "mon"), (days, "day")].into_iter().filter(|&(count, _)| count != 0);
            let units =
                units.map(|(count, unit)| format!("{count} {unit}{}", if count == 1 { "" } else { "s" }));
            let time = (micros != 0 || (months, days) == (0, 0)).then(|| clock(micros));
            Vec::from_iter(units.chain(time)).join(" ")
        }
        (Cell::List(entries), DataType::Map(entry, _)) if let DataType::Struct(both) = entry.data_type() => {
            let members = entries.raw().map(|entry| {
                let key = text(entry.field(0).cell(), both[0].data_type()).unwrap_or_default();
                member(&key, entry.field(1).cell(), both[1].data_type())
            });
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
        (Cell::List(items), DataType::List(item)) => {
            format!("[{}]", Vec::from_iter(items.iter().map(|cell| json(cell, item.data_type()))).join(","))
        }
        (Cell::Struct(cells), DataType::Struct(fields)) => {
            let members = cells.iter().zip(fields).map(|(cell, it)| member(it.name(), cell, it.data_type()));
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
        _ => cell.to_string(),
    })
}

pub(crate) fn json(cell: Cell<'_>, data_type: &DataType) -> String {
    let mut json = String::new();
    write_json(text(cell, data_type).as_deref(), Kind::of(data_type), &mut json);
    json
}

fn member(name: &str, cell: Cell<'_>, data_type: &DataType) -> String {
    format!("{}:{}", json(Cell::Text(name), &DataType::Utf8), json(cell, data_type))
}

fn moment(millis: i64, format: &str) -> String {
    match DateTime::from_timestamp_millis(millis) {
        Some(time) => time.format(format).to_string(),
        None => if millis < 0 { "-infinity" } else { "infinity" }.to_owned(),
    }
}

fn clock(micros: i64) -> String {
    let (seconds, fraction) = (micros.unsigned_abs() / 1_000_000, micros.unsigned_abs() % 1_000_000);
    let fraction = match fraction {
        0 => String::new(),
        _ if fraction % 1000 == 0 => format!(".{:03}", fraction / 1000),
        _ => format!(".{fraction:06}"),
    };
    let sign = if micros < 0 { "-" } else { "" };
    format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
