//! The spouts and sinks, driven through their traits.
#![allow(clippy::unwrap_used)]

mod batches;
#[cfg(all(feature = "avro", feature = "parquet"))]
mod blocks;
mod cluster;
mod compression;
mod conformance;
mod csv;
mod driver;
mod event_time;
mod gaps;
mod generations;
mod history;
mod holes;
mod identity;
mod json;
mod json_lines;
mod lines;
mod options;
mod paths;
mod random_records;
mod random_rotation;
mod records;
mod repeating;
mod rotation;
mod sinks;
mod stdin;
mod unreadable;
mod warnings;
