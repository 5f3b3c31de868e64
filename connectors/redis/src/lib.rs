//! Leister's states and batch log in Redis.
//!
//! A job depends on `leister` with its `redis` feature, which re-exports all of this.

mod backing_map;
mod connection;
mod error;
mod header;
mod layout;
mod map;
mod names;
mod open;
mod options;
mod pool;
mod route;
mod scan;
mod sentinel;
mod settings;
mod store;
mod term;
mod tls;
mod write;

pub use layout::RedisLayout;
pub use store::RedisStore;
