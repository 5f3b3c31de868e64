//! A commit's rows as they wait in the batch log. Part of the stored format.
//!
//! It is a JSON object, whose `chunks` are arrays of rows, each row an object from column to value.
//! `refused` is there only if some rows are known to be dead letters, and `deleted` only if there are keys to
//! delete first, in chunks of the same form.

use std::collections::{BTreeMap, BTreeSet};

use leister_core::remote::check_size;
use leister_core::{ErrorKind, Txid};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::cells::{Cells, cells, not_json};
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
    #[serde(borrow, default)]
    pub deleted: Vec<&'a RawValue>,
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

    /// Rows are JSON. `refuse` is asked about a row that cannot be matched to the columns, and gives its cause to set it
    /// aside.
    pub fn encode(
        after: Txid,
        [retracted, inserted]: &[Vec<Vec<u8>>; 2],
        table: &Table,
        refuse: impl Fn(Failure) -> Result<String, Failure>,
    ) -> Result<Vec<u8>, Failure> {
        let mut refused = Vec::new();
        let mut cells_of = |json| match cells(json, table) {
            Err(failure) if failure.kind() == ErrorKind::Input => {
                refused.push(Refusal { cause: refuse(failure)?, row: String::from_utf8_lossy(json).into() });
                Ok(None)
            }
            cells => cells.map(Some),
        };
        let key_of = |cells: &Cells<'_>| {
            let key = cells.iter().filter(|(column, _)| table.key.iter().any(|key| key == *column));
            serde_json::to_vec(&key.collect::<BTreeMap<_, _>>()).map_err(not_json)
        };
        let mut deleted = BTreeSet::new();
        for json in retracted {
            deleted.extend(cells_of(json)?.as_ref().map(key_of).transpose()?);
        }
        let mut chunks = Chunks::default();
        let mut columns = BTreeSet::new();
        for json in inserted {
            let Some(cells) = cells_of(json)? else { continue };
            for column in cells.keys() {
                if !columns.contains(&**column) {
                    columns.insert(column.to_string());
                }
            }
            // An update keeps the row's other columns, and what refers to it.
            if !deleted.is_empty() {
                deleted.remove(&key_of(&cells)?);
            }
            serde_json::to_writer(chunks.next_row(), &cells).map_err(not_json)?;
        }

        let mut out = format!(r#"{{"after":{after},"chunks":"#).into_bytes();
        chunks.write(&mut out);
        out.extend_from_slice(br#","columns":"#);
        serde_json::to_writer(&mut out, &columns).map_err(not_json)?;
        if !deleted.is_empty() {
            let mut chunks = Chunks::default();
            deleted.iter().for_each(|key| chunks.next_row().extend_from_slice(key));
            out.extend_from_slice(br#","deleted":"#);
            chunks.write(&mut out);
        }
        if !refused.is_empty() {
            out.extend_from_slice(br#","refused":"#);
            serde_json::to_writer(&mut out, &refused).map_err(not_json)?;
        }
        out.push(b'}');
        Ok(out)
    }
}

/// A JSON array of arrays of rows, without its outer brackets and the last inner one.
#[derive(Default)]
struct Chunks {
    bytes: Vec<u8>,
    /// Of the last chunk.
    start: usize,
}

impl Chunks {
    /// Where to write it.
    fn next_row(&mut self) -> &mut Vec<u8> {
        if self.bytes.is_empty() {
            self.bytes.push(b'[');
        } else if self.bytes.len() - self.start < CHUNK_BYTES {
            self.bytes.push(b',');
        } else {
            self.bytes.extend_from_slice(b"],[");
            self.start = self.bytes.len();
        }
        &mut self.bytes
    }

    fn write(&self, out: &mut Vec<u8>) {
        out.push(b'[');
        out.extend_from_slice(&self.bytes);
        out.extend_from_slice(if self.bytes.is_empty() { b"]" } else { b"]]" });
    }
}

pub(super) fn to_json(row: &impl Serialize) -> Result<Vec<u8>, Failure> {
    let json = serde_json::to_vec(&NamedFloats(row)).map_err(not_json)?;
    check_size("row", json.len(), MAX_ROW)?;
    Ok(json)
}

pub(super) fn damaged(error: serde_json::Error) -> Failure {
    Failure::new(ErrorKind::Corrupt, format_args!("its outbox is damaged: {error}"))
}
