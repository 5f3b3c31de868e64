//! Names that the batch log stores.

/// The topology's name.
pub const NAME: &str = "wordcount";

/// The name of the file spout.
pub const FILES: &str = "files";
