//! The import of a table, for every database.

mod position;
mod progress;
mod query;
mod reader;
mod settle;
mod spout;

pub use spout::TableSpout;
