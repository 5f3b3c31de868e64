//! Between a program's own tuples and rows, by way of MessagePack, which keeps every number as it is.

use std::sync::Arc;

use datafusion::arrow::datatypes::Schema;
use datafusion::sql::sqlparser::ast::Ident;
use leister::format::{Place, RecordSeed};
use leister::store::Codec;
use leister::{Change, Error, ErrorKind, Rejected, Stream};
use serde::de::{DeserializeOwned, DeserializeSeed};
use serde::{Deserializer, Serialize};

use super::columns::TableColumn;
use super::connector::{Connector, Reading, Source};
use super::decode::{Clocks, RowSeed, Rules, Syntax};
use super::encode::{Encoder, Style};
use crate::mistake::Result;
use crate::row::Delta;
use crate::syntax::Spellings;
use crate::syntax::types::renamed;

struct Tuples {
    changes: Stream<Change<Result<Vec<u8>, String>>>,
    appends: bool,
}

pub(crate) fn of_stream<T: Serialize + Send + 'static>(
    changes: Stream<Change<T>>,
    appends: bool,
) -> Box<dyn Connector> {
    let pack = |tuple: T| Codec::MessagePack.to_vec(&tuple).map_err(|cause| cause.to_string());
    Box::new(Tuples { changes: changes.map(move |change| change.map(pack)), appends })
}

struct Unplaced<'a>(&'a RowSeed, &'a Arc<str>);

impl<'de> DeserializeSeed<'de> for Unplaced<'_> {
    type Value = Delta;

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<Delta, D::Error> {
        self.0.deserialize(from, Place::new(self.1, 0))
    }
}

impl Connector for Tuples {
    fn appends(&self) -> bool {
        self.appends
    }

    fn reads_again(&self) -> bool {
        false
    }

    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        let rules = Rules {
            syntax: Syntax::Typed,
            clocks: Clocks::default(),
            may_lack: Some(true),
            null_literal: None,
        };
        let (seed, table) = (RowSeed::new(reading, &rules)?, Arc::<str>::from(reading.table));
        let row = move |change: Change<Result<Vec<u8>, String>>| {
            let (diff, bytes) =
                (if matches!(change, Change::Retract(_)) { -1 } else { 1 }, change.row().as_deref());
            let read = bytes.map_err(String::clone).and_then(|bytes| {
                Codec::MessagePack
                    .decode_with(Unplaced(&seed, &table), bytes)
                    .map_err(|cause| cause.to_string())
            });
            match read {
                Ok(delta) => Ok(Some(Delta::new(delta.row, diff))),
                // It was rejected when it came.
                Err(_) if diff < 0 => Ok(None),
                Err(cause) => {
                    let json = bytes
                        .ok()
                        .and_then(|bytes| Codec::MessagePack.decode::<serde_json::Value>(bytes).ok());
                    Err(Rejected::new(
                        json.unwrap_or_default().to_string(),
                        format_args!("{cause}, in {table}"),
                    ))
                }
            }
        };
        Ok(Source::Rows(
            self.changes.clone().try_map_chunks(move |chunk| chunk.into_iter().map(&row).collect()),
        ))
    }
}

pub(crate) fn to_tuples<T: DeserializeOwned + Send + 'static>(
    rows: Stream<Delta>,
    view: &str,
    schema: &Schema,
    spellings: &Spellings,
) -> Stream<Change<T>> {
    let columns = Vec::from_iter(schema.fields().iter().map(|field| TableColumn {
        name: Ident::new(spellings.of(field.name())).into(),
        data_type: renamed(field.data_type(), &mut |name| spellings.of(name).to_owned()),
        not_null: false,
    }));
    let (encoder, view) = (
        Encoder::new(columns.iter().enumerate(), Style { is_typed: true, ..Style::default() }),
        view.to_owned(),
    );
    rows.try_each(move |Delta { row, diff, .. }, out| {
        let change = if diff < 0 { Change::Retract(row) } else { Change::Insert(row) };
        let bytes = Codec::MessagePack.to_vec(&encoder.record(&change))?;
        for _ in 0..diff.abs() {
            let tuple = Codec::MessagePack.decode(&bytes).map_err(|cause| {
                Error::new(
                    ErrorKind::Input,
                    format!("a row of {view} is no `{}`: {cause}", std::any::type_name::<T>()),
                )
            })?;
            out.emit(if diff < 0 { Change::Retract(tuple) } else { Change::Insert(tuple) });
        }
        Ok(())
    })
}
