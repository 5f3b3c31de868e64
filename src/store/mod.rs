//! Where states and the batch log are kept, and the traits for adding a database of your own.

pub use leister_dsl::store::*;
