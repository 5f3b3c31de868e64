//! What a `SELECT` gives.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use serde::{Deserialize, Serialize};

use super::text::{Kind, json, text};
use crate::row::Row;
use crate::row::arrays::plain_type;
use crate::syntax::{Spellings, types};

#[derive(Clone, Debug)]
pub(crate) struct Column {
    /// As it was spelled, like the fields of a `ROW` in its type.
    pub name: String,
    pub data_type: DataType,
}

impl Column {
    pub(super) fn all(schema: &DFSchema, spellings: &Spellings) -> Vec<Self> {
        let columns = schema.fields().iter().map(|field| {
            let data_type = match field.data_type() {
                narrow if narrow.is_signed_integer() || *narrow == DataType::Float32 => narrow.clone(),
                other => plain_type(other).unwrap_or_else(|| other.clone()),
            };
            Self {
                name: spellings.of(field.name()).to_owned(),
                data_type: types::renamed(&data_type, &mut |name| spellings.of(name).to_owned()),
            }
        });
        columns.collect()
    }
}

/// What it takes to print a column.
#[derive(Serialize, Deserialize)]
pub(crate) struct Heading {
    pub name: String,
    pub kind: Kind,
}

/// A row's values as text.
pub(crate) type Texts = Vec<Option<String>>;

/// A result for a client that only shows it. Numbers are text too, so that none is rounded.
#[derive(Serialize, Deserialize)]
pub(crate) struct Table {
    pub columns: Vec<Heading>,
    pub rows: Vec<Texts>,
}

pub(crate) struct Results {
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
}

impl Results {
    pub(crate) fn headings(&self) -> Vec<Heading> {
        self.columns
            .iter()
            .map(|it| Heading { name: it.name.clone(), kind: Kind::of(&it.data_type) })
            .collect()
    }

    pub(crate) fn texts(&self) -> impl Iterator<Item = Texts> {
        self.rows.iter().map(|row| {
            row.cells()
                .iter()
                .zip(&self.columns)
                .map(|(cell, column)| text(cell, &column.data_type))
                .collect()
        })
    }

    /// An array for each row, as DRPC functions reply.
    pub(crate) fn json(&self) -> String {
        let mut out = String::from("[");
        for row in &self.rows {
            let values =
                row.cells().iter().zip(&self.columns).map(|(cell, column)| json(cell, &column.data_type));
            out.extend([if out.len() > 1 { ",[" } else { "[" }, &Vec::from_iter(values).join(","), "]"]);
        }
        out + "]"
    }

    /// A [`Table`], written a row at a time.
    pub(super) fn table_json(&self) -> String {
        let mut out = format!(r#"{{"columns":{},"rows":["#, serde_json::json!(self.headings()));
        for (number, row) in self.texts().enumerate() {
            out.extend([if number > 0 { "," } else { "" }, &serde_json::to_string(&row).unwrap_or_default()]);
        }
        out + "]}"
    }
}
