//! What the tests share.

pub use leister::ErrorKind;
pub use leister::store::{CassandraStore, Store};
pub use store_suite::maps::*;
pub use test_cassandra::{Keyspace, url};

pub fn store(keyspace: &Keyspace) -> CassandraStore {
    CassandraStore::new(keyspace.url()).unwrap()
}
