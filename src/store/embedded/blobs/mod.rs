//! Checksummed blobs in one file, changed by atomic commits of one sync each.
//!
//! A blob is addressed by an object and a part, and is written once. Callers know which blobs exist, so a missing
//! one is damage. Consecutive parts lie together in a *piece*, and the `directory` says where each piece is. A
//! commit writes its pieces to free `space`, then a `record` of its edits to the directory, then a `slot` that
//! points at the record.

mod directory;
mod file;
mod part;
mod record;
mod recovery;
mod slot;
mod snapshot;
mod space;
mod writer;

pub use file::Blobs;
pub use part::{BLOCK, PART, unseal};
pub use snapshot::Snapshot;
pub use writer::Writer;
