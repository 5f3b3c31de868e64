//! Tables: their columns, and the spouts and sinks behind them.

mod connector;
mod selection;
#[allow(clippy::module_inception)]
mod table;

pub(crate) use connector::{Connector, Mode};
pub(crate) use selection::Selection;
pub(crate) use table::{DEAD_LETTERS, Table, TableColumn, Watermark};
