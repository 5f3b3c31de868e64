//! Tables: their columns, and the spouts and sinks behind them.

mod columns;
mod connector;
mod connectors;
mod decode;
mod encode;
mod format;
mod infer;
mod options;
mod partitions;
mod schema;
mod secrets;
mod selection;
#[allow(clippy::module_inception)]
mod table;
mod tuples;

pub(crate) use columns::TableColumn;
pub(crate) use connector::{Connector, Feed, Mode, Reading, Source, Writing};
pub(crate) use connectors::open;
pub(crate) use encode::Spelled;
pub(crate) use format::in_sql_terms;
pub(crate) use selection::Selection;
pub(crate) use table::{DEAD_LETTERS, Table, Watermark};
pub(crate) use tuples::{of_stream, to_tuples};
