//! A commit's rows as they wait in the batch log. Part of the stored format.
//!
//! It is a JSON object, whose `chunks` are arrays of rows, each row an object from column to value.
//! `refused` is there only if some rows are known to be dead letters.

use std::collections::BTreeSet;

use leister_core::remote::check_size;
use leister_core::{ErrorKind, Txid};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::cells::{cells, not_json};
use super::floats::NamedFloats;
use super::table::Table;
use crate::client::Failure;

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
    #[serde(default)]
    pub refused: Vec<Refusal>,
}

/// A row that the table does not take.
#[derive(Serialize, Deserialize)]
pub(super) struct Refusal {
    /// As JSON.
    pub row: String,
    pub cause: String,
}

impl<'a> Outbox<'a> {
    pub fn decode(bytes: &'a [u8]) -> Result<Self, Failure> {
        serde_json::from_slice(bytes).map_err(damaged)
    }

    /// `refuse` is asked about a row that cannot be matched to the columns, and gives its cause to set it aside.
    pub fn encode<T: Serialize>(
        after: Txid,
        rows: &[T],
        table: &Table,
        refuse: impl Fn(Failure) -> Result<String, Failure>,
    ) -> Result<Vec<u8>, Failure> {
        let mut refused = Vec::new();
        let mut out = format!(r#"{{"after":{after},"chunks":["#).into_bytes();
        let mut columns = BTreeSet::new();
        let mut json = Vec::new();
        let mut chunk_start = None;
        for row in rows {
            json.clear();
            serde_json::to_writer(&mut json, &NamedFloats(row)).map_err(not_json)?;
            check_size("row", json.len(), MAX_ROW)?;
            let cells = match cells(&json, table) {
                Err(failure) if failure.kind() == ErrorKind::Input => {
                    refused.push(Refusal {
                        cause: refuse(failure)?,
                        row: String::from_utf8_lossy(&json).into(),
                    });
                    continue;
                }
                cells => cells?,
            };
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
        if !refused.is_empty() {
            out.extend_from_slice(br#","refused":"#);
            serde_json::to_writer(&mut out, &refused).map_err(not_json)?;
        }
        out.push(b'}');
        Ok(out)
    }
}

pub(super) fn damaged(error: serde_json::Error) -> Failure {
    Failure::new(ErrorKind::Corrupt, format_args!("its outbox is damaged: {error}"))
}
