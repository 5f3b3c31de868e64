//! Outputs that show each batch after its commit, and the trait for adding your own.

pub use leister_dsl::sink::*;
