//! Leister's states and batch log in Cassandra. Use it through `leister`, with the feature `cassandra`.
//!
//! A condition covers one partition, and a write covers a map. So a write is saved as a journal, committed by one
//! conditional update of the map's header, and then applied by plain writes. Those carry the *stamp* that the header
//! gave the write, which is higher than every earlier one. So applying a journal again, or late, changes nothing.

mod client;
mod error;
mod header;
mod parts;
mod rows;
mod schema;
mod settings;
mod store;
mod table;
mod tls;

pub use store::CassandraStore;
