//! Tools for testing topologies and connectors.

mod collect;
#[cfg(all(test, feature = "embedded"))]
mod disk_faults;
mod spout;
mod store;

pub use collect::{collect, collect_with};
pub use spout::check_spout;
pub use store::check_store;
