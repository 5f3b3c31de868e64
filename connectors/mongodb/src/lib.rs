//! Leister's states and batch log in MongoDB. Use it through `leister`, with the feature `mongodb`.

mod client;
mod collection;
mod document;
mod error;
mod header;
mod names;
mod parts;
mod store;
mod transaction;
mod write;

pub use store::MongoStore;
