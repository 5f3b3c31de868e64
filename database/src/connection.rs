//! What an import needs of a database.

use leister_core::Error;

use crate::table::{Column, Table};

/// A server that a [`TableSpout`](crate::TableSpout) can import from. Only Leister's own connectors implement it.
pub trait Database: Send + Sync + 'static {
    /// Opens a connection.
    #[doc(hidden)]
    fn connect(&self) -> Result<Box<dyn Connection>, Error>;
}

/// One connection. Its errors name the server.
pub trait Connection: Send {
    /// How its SQL is written.
    fn dialect(&self) -> Dialect;

    /// Looks a table up.
    fn describe(&mut self, table: &str) -> Result<Table, Error>;

    /// Runs a query in a transaction of its own, and gives `row` the [cells](crate::cells) of each row as it arrives.
    fn select(&mut self, sql: &str, row: &mut dyn FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error>;

    /// Names all work that is at this stage. A name stays the same for as long as the work stays there.
    ///
    /// It leaves out the queries of spouts: they write nothing, and one may be held back until this spout has loaded.
    fn open_work(&mut self, stage: Stage) -> Result<Vec<String>, Error>;

    /// Why rows may still come with lower values in this column after all open work has ended, if they may.
    fn blind_spot(&mut self, table: &Table, rising: &Column) -> Result<Option<String>, Error>;
}

/// Where work is that may yet commit a row. It never goes back to the first stage with a value that it has drawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It may hold a number or a time that it has not written yet.
    Running,
    /// It has written, and not committed.
    Written,
}

/// Where the SQL of databases differs.
#[derive(Clone, Copy, Debug)]
pub struct Dialect {
    /// A literal for the column, from the text of one of its cells.
    pub literal: fn(&Column, &str) -> String,
    /// Whether an index serves `(a, b) > (1, 2)`.
    pub compares_rows: bool,
}
