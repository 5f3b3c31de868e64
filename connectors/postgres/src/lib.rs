//! Leister's states, batch log and table sink in PostgreSQL.
//!
//! A job depends on `leister` with its `postgres` feature, which re-exports all of this.

mod client;
mod schema;
mod sink;
mod store;

pub use sink::{PostgresChangeSink, PostgresSink};
pub use store::PostgresStore;
