//! Tools for testing topologies and connectors.

mod collect;
mod spout;
mod store;

pub use collect::{collect, collect_with};
pub use spout::check_spout;
pub use store::check_store;
