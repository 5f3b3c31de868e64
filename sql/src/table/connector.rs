//! What stands behind a table. A connector is a file in `connectors/`, and a line in the list there.

use leister::spout::Spout;
use leister::time::TimedStream;
use leister::{Change, Rejected, RowChange, Stream, Topology};

use super::columns::{Columns, TableColumn};
use super::selection::Selection;
use crate::mistake::{Mistake, Result};
use crate::row::{Delta, Row};

/// Making one, and adding its spouts and sinks, touches no file and no server.
pub(crate) trait Connector: Send + Sync {
    /// For a table that declares none. Only this may read input.
    fn infer_columns(&self) -> Result<Vec<TableColumn>> {
        Err(Mistake::new("the table has no columns").help("declare them; only those of files are inferred"))
    }

    /// Whether its rows never go. Otherwise it gives retractions, or [`Source::Changes`].
    fn appends(&self) -> bool {
        true
    }

    /// Whether a second spout can read it from its beginning.
    fn reads_again(&self) -> bool {
        true
    }

    /// Whether it writes a retraction as a row, even if the table has a primary key.
    fn writes_retractions(&self) -> bool {
        false
    }

    /// Adds a spout.
    fn read(&self, reading: &Reading<'_>) -> Result<Source> {
        Err(Mistake::new(format_args!("the table '{}' can only be written", reading.table)))
    }

    /// Adds a sink.
    fn write(&self, writing: &Writing<'_>, _: &mut dyn Feed) -> Result<()> {
        Err(Mistake::new(format_args!("the table '{}' can only be read", writing.table)))
    }
}

/// How a run treats its input.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Mode {
    /// It waits for more at the end.
    pub follow: bool,
    /// The end closes no window.
    pub resumable: bool,
}

pub(crate) struct Reading<'a> {
    /// For messages.
    pub table: &'a str,
    /// Of the spout.
    pub name: &'a str,
    pub columns: Columns<'a>,
    /// What is not selected may be NULL in the rows.
    pub selection: &'a Selection,
    pub topology: &'a Topology,
    pub mode: Mode,
}

/// Some tuples, and the records that could not be read.
pub(crate) type Spouted<T> = (Stream<T>, Stream<Rejected<String>>);

impl Reading<'_> {
    pub(crate) fn spout<S: Spout>(&self, spout: S) -> Spouted<S::Item> {
        self.topology.new_stream_with_rejects(self.name, spout)
    }
}

#[cfg_attr(not(any(feature = "kafka", feature = "postgres")), allow(dead_code))]
pub(crate) enum Source {
    Rows(Spouted<Delta>),
    /// The rows are kept in a state, by their keys. All columns are selected.
    Changes(Spouted<RowChange<Delta>>),
}

pub(crate) struct Writing<'a> {
    /// For messages.
    pub table: &'a str,
    /// Of the sink.
    pub name: &'a str,
    pub columns: Columns<'a>,
}

/// The rows of an `INSERT`, in the form that a sink asks for. They have a cell for each column, and obey `NOT NULL`.
#[cfg_attr(not(any(feature = "kafka", feature = "postgres")), allow(dead_code))]
pub(crate) trait Feed {
    /// Whether the query never takes a row back.
    fn appends(&self) -> bool;

    /// Refuses a query that takes rows back. `otherwise` says what else the user could do to the table.
    fn rows(&mut self, otherwise: &str) -> Result<Stream<Row>>;

    /// The same with their watermark, if they have one.
    fn timed_rows(&mut self) -> Result<Option<TimedStream<Row>>>;

    /// Each batch's net changes, in no order.
    fn changes(&mut self) -> Result<Stream<Change<Row>>>;

    /// The same, such that a retraction leaves its primary key without a row, unless the batch inserts one.
    fn upserts(&mut self) -> Result<Stream<Change<Row>>>;

    /// Computes the rows, and drops them.
    fn discard(&mut self) -> Result<()>;
}
