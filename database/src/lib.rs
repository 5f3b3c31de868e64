//! What Leister's spouts for SQL databases share: rows as text, their decoding by serde, and the import of a table.
//!
//! Only the paths under `leister` and `leister_sql` are promised to stay. This crate's may change in any release.
//!
//! A connector implements [`Database`] and [`Connection`], and [`TableSpout`] does the rest. A job depends on `leister`,
//! which re-exports the spout.

mod array;
pub mod cells;
mod connection;
mod feed;
mod import;
mod layout;
mod record;
mod statuses;
mod table;
mod value;

pub use connection::{Connection, Database, Dialect, Stage};
pub use feed::{Feed, Sender};
pub use import::TableSpout;
pub use layout::{Field, Layout, Wanted};
pub use record::RowType;
pub use statuses::Statuses;
pub use table::{Column, Kind, Table};

/// A piece ends once it has so many rows, or [`PIECE_BYTES`].
pub const PIECE_ROWS: usize = 1024;
pub use leister_formats::PIECE_BYTES;
