//! A commit's rows as they wait in the batch log. Part of the stored format.
//!
//! It is a JSON object, whose `chunks` are arrays of rows, each row an object from column to value.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::table::Table;
use crate::store::postgres::Failure;
use crate::store::remote::check_size;
use crate::{ErrorKind, Txid};

/// One chunk is one statement.
const CHUNK_BYTES: usize = 1 << 20;
const MAX_ROW: usize = 128 << 20;

#[derive(Deserialize)]
pub(super) struct Outbox<'a> {
    /// The commit before this one, so that a gap shows.
    pub after: Txid,
    /// Every column that some row has.
    pub columns: Vec<String>,
    #[serde(borrow)]
    pub chunks: Vec<&'a RawValue>,
}

impl<'a> Outbox<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Failure> {
        serde_json::from_slice(bytes)
            .map_err(|error| Failure::new(ErrorKind::Corrupt, format_args!("its outbox is damaged: {error}")))
    }

    pub fn encode<T: Serialize>(after: Txid, rows: &[T], table: &Table) -> Result<Vec<u8>, Failure> {
        let mut out = format!(r#"{{"after":{after},"chunks":["#).into_bytes();
        let (mut columns, mut json, mut chunk_start) = (BTreeSet::new(), Vec::new(), None);
        for row in rows {
            json.clear();
            serde_json::to_writer(&mut json, row).map_err(not_json)?;
            check_size("row", json.len(), MAX_ROW)?;
            let cells = cells(&json, table)?;
            for column in cells.keys() {
                if !columns.contains(&**column) {
                    columns.insert(column.to_string());
                }
            }
            match chunk_start {
                Some(start) if out.len() - start < CHUNK_BYTES => out.push(b','),
                _ => {
                    out.extend_from_slice(if chunk_start.is_some() { b"],[" } else { b"[" });
                    chunk_start = Some(out.len());
                }
            }
            serde_json::to_writer(&mut out, &cells).map_err(not_json)?;
        }
        out.extend(chunk_start.map(|_| b']'));
        out.extend_from_slice(br#"],"columns":"#);
        serde_json::to_writer(&mut out, &columns).map_err(not_json)?;
        out.push(b'}');
        Ok(out)
    }
}

/// A row's values by column. They stay as text, so that no number is rounded.
fn cells<'a>(json: &'a [u8], table: &'a Table) -> Result<BTreeMap<Cow<'a, str>, &'a RawValue>, Failure> {
    let cells: BTreeMap<Cow<'_, str>, &RawValue> = if json.starts_with(b"{") {
        serde_json::from_slice(json).map_err(not_json)?
    } else {
        let values: Vec<&RawValue> = if json.starts_with(b"[") {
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
        table.in_order.iter().map(|column| column.as_str().into()).zip(values).collect()
    };
    if cells.is_empty() {
        return Err(Failure::new(ErrorKind::Input, "a row has no values; filter such rows out"));
    }
    // No two nulls conflict, so such a row would never be updated.
    match table.key.iter().find(|column| cells.get(column.as_str()).is_none_or(|value| value.get() == "null"))
    {
        Some(column) => {
            let message = format!("a row has no value for the key column {column:?}; filter such rows out");
            Err(Failure::new(ErrorKind::Input, message))
        }
        None => Ok(cells),
    }
}

fn not_json(error: serde_json::Error) -> Failure {
    Failure::new(ErrorKind::Input, format_args!("a row cannot be written as JSON: {error}"))
}
