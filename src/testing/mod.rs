//! Tools for testing topologies and connectors.

mod spout;
mod store;

pub use spout::check_spout;
pub use store::check_store;
