//! Where states and the batch log are kept, and the traits for adding a database of your own.

#[cfg(feature = "embedded")]
pub(crate) mod embedded;
mod memory;

#[cfg(feature = "embedded")]
pub use embedded::EmbeddedStore;
#[cfg(feature = "cassandra")]
pub use leister_cassandra::CassandraStore;
pub use leister_core::store::*;
#[cfg(feature = "mongodb")]
pub use leister_mongodb::MongoStore;
#[cfg(feature = "postgres")]
pub use leister_postgres::PostgresStore;
#[cfg(feature = "redis")]
pub use leister_redis::{RedisLayout, RedisStore};
pub use memory::MemoryStore;
