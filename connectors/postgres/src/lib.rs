//! Leister's states, batch log, table sink, import and replication for PostgreSQL.
//!
//! A job depends on `leister` with its `postgres` feature, which re-exports all of this.

mod catalog;
mod cdc;
mod client;
mod import;
mod schema;
mod sink;
mod store;

pub use cdc::PostgresCdcSpout;
pub use sink::{PostgresChangeSink, PostgresSink};
pub use store::PostgresStore;
