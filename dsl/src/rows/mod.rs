//! Ordered rows under each key, on stores that have only unordered keys.
//!
//! A key's rows are a B+ tree whose pages are ordinary records of a shard. So they get versions, undo, eviction and
//! fencing as any record does, in every store. A key with few rows is one record. Rows are bytes here, so all of this
//! is compiled once.

mod build;
mod page;
mod page_key;
mod roots;
mod sort_key;
#[cfg(test)]
mod tests;
mod time_index;
mod tree;

pub use build::{IndexBuilder, Upgrade, Upgrader, index_entries, index_worker};
pub(crate) use page::Page;
pub(crate) use page_key::PageKey;
pub(crate) use roots::{Roots, RowEncoder, decode_row, page_type};
pub use sort_key::SortKey;
pub(crate) use sort_key::{damaged, read_time, time_key};
pub(crate) use time_index::{DueStatus, TimeIndex, index_tree};
pub(crate) use tree::PageShard;
pub use tree::Tree;
