//! Leister's spout and sink for object stores and distributed file systems.
//!
//! Only the paths under `leister` and `leister_sql` are promised to stay. This crate's may change in any release.
//!
//! They work on any [`Storage`], which a connector implements for its service.

mod folder;
#[doc(hidden)]
pub mod names;
mod retry;
mod sink;
mod spout;
mod storage;

pub use folder::folder;
#[doc(hidden)]
pub use sink::{NULL, fits_folder_name};
pub use sink::{ObjectSink, PartitionPath};
pub use spout::ObjectSpout;
pub use storage::{Object, Page, Place, Storage, Upload};
