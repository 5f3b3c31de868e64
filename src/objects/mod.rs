//! A blocking view of an object store: a folder, or a prefix of an S3 bucket.

#[cfg(feature = "checkpoints")]
mod backend;
mod interface;

#[cfg(feature = "cli")]
pub(crate) use backend::folder_at;
#[cfg(feature = "checkpoints")]
pub(crate) use backend::open;
pub(crate) use interface::{Objects, create_own};
