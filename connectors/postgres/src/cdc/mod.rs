//! Logical replication: a copy of some tables, and then their changes.
//!
//! What has been given is always the rows up to some key, as they were at some position in the write-ahead log. To
//! copy on, a reader takes a new snapshot, and first brings those rows up to it, leaving out the changes of all others.

mod copy;
mod decoder;
mod event;
mod key;
mod pgoutput;
mod position;
mod progress;
mod publication;
mod reader;
mod slot;
mod source;
mod spout;
mod stream;

pub use spout::PostgresCdcSpout;
