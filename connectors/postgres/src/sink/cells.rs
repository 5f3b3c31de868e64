//! Matches the values of a row, which is JSON, to the table's columns.

use std::borrow::Cow;
use std::collections::BTreeMap;

use leister_core::ErrorKind;
use serde_json::value::{RawValue, to_raw_value};

use super::table::Table;
use crate::client::Failure;

/// PostgreSQL's limit for an array.
const MAX_DIMENSIONS: usize = 6;

/// A row's values by column. They stay as text, so that no number is rounded.
pub(super) type Cells<'a> = BTreeMap<Cow<'a, str>, Cow<'a, RawValue>>;

/// An error of the kind `Input` is about this row alone.
pub(super) fn cells<'a>(json: &'a [u8], table: &'a Table) -> Result<Cells<'a>, Failure> {
    let mut cells = if json.starts_with(b"{") { by_name(json)? } else { by_position(json, table)? };
    if cells.is_empty() {
        return Err(Failure::new(ErrorKind::Input, "a row has no values"));
    }
    // No two nulls conflict, so such a row would never be updated.
    let is_null = |column: &&String| cells.get(column.as_str()).is_none_or(|value| value.get() == "null");
    if let Some(column) = table.key.iter().find(is_null) {
        let message = format!("a row has no value for the key column {column:?}");
        return Err(Failure::new(ErrorKind::Input, message));
    }
    for (name, value) in cells.iter_mut().filter(|(_, value)| value.get().starts_with('[')) {
        let converted = match table.columns.get(&**name) {
            Some(column) if column.is_bytea => bytea(value),
            Some(column) if column.is_bytea_array => bytea_array(value, MAX_DIMENSIONS),
            _ => continue,
        };
        *value = Cow::Owned(converted.map_err(|_| {
            let message = format!("a row has a sequence for the column {name:?}, but not one of bytes");
            Failure::new(ErrorKind::Input, message)
        })?);
    }
    Ok(cells)
}

fn by_name(json: &[u8]) -> Result<Cells<'_>, Failure> {
    let fields: BTreeMap<Cow<'_, str>, &RawValue> = serde_json::from_slice(json).map_err(not_json)?;
    Ok(fields.into_iter().map(|(name, value)| (name, Cow::Borrowed(value))).collect())
}

fn by_position<'a>(json: &'a [u8], table: &'a Table) -> Result<Cells<'a>, Failure> {
    // JSON does not tell a lone `Vec<u8>` from a tuple, but no tuple has a number for a `bytea`.
    let first = table.in_order.first().and_then(|name| table.columns.get(name));
    let is_bytes = first.is_some_and(|it| it.is_bytea) && serde_json::from_slice::<Vec<u8>>(json).is_ok();
    let values: Vec<&RawValue> = if json.starts_with(b"[") && !is_bytes {
        serde_json::from_slice(json).map_err(not_json)?
    } else {
        vec![serde_json::from_slice(json).map_err(not_json)?]
    };
    if values.len() > table.in_order.len() {
        let message = format!(
            "a row has {} values, but the columns to fill are {:?}; add a column, or see `columns`",
            values.len(),
            table.in_order
        );
        return Err(Failure::new(ErrorKind::Config, message));
    }
    Ok(table
        .in_order
        .iter()
        .map(|name| name.as_str().into())
        .zip(values.into_iter().map(Cow::Borrowed))
        .collect())
}

/// Turns `[0,255]` into the text that `bytea` parses, `\x00ff`.
fn bytea(bytes: &RawValue) -> serde_json::Result<Box<RawValue>> {
    let bytes: Vec<u8> = serde_json::from_str(bytes.get())?;
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    let digits = digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]));
    to_raw_value(&"\\x".chars().chain(digits).collect::<String>())
}

fn bytea_array(array: &RawValue, dimensions: usize) -> serde_json::Result<Box<RawValue>> {
    let convert = |element: &RawValue| match bytea(element) {
        Err(_) if !element.get().starts_with(|first: char| first == '[' || first.is_ascii_digit()) => {
            Ok(element.to_owned())
        }
        Err(_) if dimensions > 1 => bytea_array(element, dimensions - 1),
        converted => converted,
    };
    let elements: Vec<&RawValue> = serde_json::from_str(array.get())?;
    to_raw_value(&elements.into_iter().map(convert).collect::<Result<Vec<_>, _>>()?)
}

pub(super) fn not_json(error: serde_json::Error) -> Failure {
    Failure::new(ErrorKind::Input, format_args!("a row cannot be written as JSON: {error}"))
}
