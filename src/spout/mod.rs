//! Sources of tuples, and the trait for adding your own.

pub use leister_dsl::spout::*;
