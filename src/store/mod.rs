//! Where states and the batch log are kept, and the traits for adding a database of your own.

#[cfg(feature = "embedded")]
pub(crate) mod embedded;
mod memory;
#[cfg(feature = "postgres")]
pub(crate) mod postgres;
#[cfg(feature = "redis")]
mod redis;
#[cfg(any(feature = "postgres", feature = "redis"))]
pub(crate) mod remote;

#[cfg(feature = "embedded")]
pub use embedded::EmbeddedStore;
pub use leister_core::store::*;
pub use memory::MemoryStore;
#[cfg(feature = "postgres")]
pub use postgres::PostgresStore;
#[cfg(feature = "redis")]
pub use redis::{RedisLayout, RedisStore};
