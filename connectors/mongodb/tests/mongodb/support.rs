//! What the tests share.

pub use leister::ErrorKind;
pub use leister::store::{MongoStore, Store};
pub use store_suite::maps::*;
pub use test_mongodb::{Mongo, doc};

/// It gives up on a server that is down sooner than by default, but not on one that is only slow.
pub fn store_at(port: u16) -> MongoStore {
    MongoStore::new(test_mongodb::url(port) + "&serverSelectionTimeoutMS=10000").unwrap()
}

pub fn store(mongo: &Mongo) -> MongoStore {
    store_at(mongo.server.port)
}
