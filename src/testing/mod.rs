//! Tools for testing topologies and connectors.

mod collect;
#[cfg(test)]
#[cfg(feature = "embedded")]
mod disk_faults;
mod driver;
mod executor;
#[cfg(test)]
mod simulation;
mod spout;
mod store;

pub use collect::{collect, collect_with};
pub use driver::{Driver, Fault, TestSpout};
pub use spout::check_spout;
pub use store::check_store;
