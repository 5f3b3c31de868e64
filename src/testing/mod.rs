//! Tools for testing topologies and connectors.

mod collect;
mod driver;
mod spout;
mod store;

pub use collect::{collect, collect_with};
pub use driver::{Driver, Fault, TestSpout};
pub use spout::check_spout;
pub use store::check_store;
