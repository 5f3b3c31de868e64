//! Leister's spout and sink for object stores and distributed file systems.
//!
//! They work on any [`Storage`], which a connector implements for its service.

mod folder;
mod sink;
mod storage;

pub use folder::folder;
pub use sink::{ObjectSink, Partition};
pub use storage::{Object, Page, Place, Storage, Upload};
