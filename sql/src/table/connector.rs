//! What a table's options name.

use datafusion::arrow::datatypes::DataType;
use leister::spout::FileSpout;
use leister::time::{EventTime, Timestamp};
use leister::{Change, Rejected, Stream, Topology};

use super::{Selection, Table, TableColumn};
use crate::mistake::{Mistake, Result};
use crate::row::{Cell, Delta, Row};
use crate::syntax::TableDefinition;

/// How a run treats its input.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mode {
    /// It waits for more at the end.
    pub follow: bool,
    /// The end closes no window.
    pub resumable: bool,
}

#[derive(Default)]
pub(crate) struct Connector {
    path: String,
}

impl Connector {
    pub(crate) fn new(table: &TableDefinition) -> Result<Self> {
        Ok(Self {
            path: table
                .options
                .iter()
                .find(|it| it.key == "path")
                .map(|it| it.value.clone())
                .unwrap_or_default(),
        })
    }

    /// For a table that declares none.
    pub(crate) fn infer_columns(&self) -> Result<Vec<TableColumn>> {
        Err(Mistake::new("the table has no columns"))
    }

    /// Whether its rows never go.
    pub(crate) fn appends(&self) -> bool {
        true
    }

    /// Whether a second spout can read it from its beginning.
    pub(crate) fn reads_again(&self) -> bool {
        true
    }

    /// Adds what the options say about time.
    pub(crate) fn event_time(&self, rule: EventTime) -> EventTime {
        rule
    }

    /// Adds a spout of this name. What is not selected is NULL in the rows.
    pub(crate) fn read(
        &self,
        table: &Table,
        topology: &Topology,
        name: &str,
        _: &Selection,
        _: Mode,
    ) -> Result<(Stream<Delta>, Stream<Rejected<String>>)> {
        let (values, rejected) =
            topology.new_stream_with_rejects(name, FileSpout::json_lines::<serde_json::Value>(&self.path));
        let columns = table.columns.clone();
        let row = move |value: serde_json::Value| {
            Row::of(columns.iter().map(|column| {
                match (&value[&column.name.spelled], &column.data_type) {
                    (value, DataType::Timestamp(..)) if let Some(text) = value.as_str() => format!("{text}Z")
                        .parse::<Timestamp>()
                        .map_or(Cell::Null, |time| Cell::Timestamp(time.as_millis())),
                    (value, _) => {
                        value.as_i64().map(Cell::Int).or(value.as_str().map(Cell::Text)).unwrap_or(Cell::Null)
                    }
                }
            }))
        };
        Ok((values.map(move |value| Delta::new(row(value), 1)), rejected))
    }

    /// Adds a sink of this name.
    pub(crate) fn write(&self, _: &Table, _: &str, _: Stream<Change<Row>>) -> Result<()> {
        Err(Mistake::new("the table cannot be written"))
    }
}
