//! The `--store` flag.

use std::sync::Arc;

use crate::store::Store;
use anyhow::bail;

/// The store at a URL, as `--store` takes it. No error repeats the URL, which may hold a password.
pub fn store_at(url: &str) -> anyhow::Result<Arc<dyn Store>> {
    match url.trim().split_once("://").map(|(scheme, _)| scheme) {
        #[cfg(feature = "redis")]
        Some("redis" | "rediss" | "redis+unix" | "redis+sentinel" | "rediss+sentinel") => {
            Ok(Arc::new(crate::store::RedisStore::new(url)?))
        }
        #[cfg(not(feature = "redis"))]
        Some("redis" | "rediss" | "redis+unix" | "redis+sentinel" | "rediss+sentinel") => {
            Err(super::features::missing_feature("redis"))
        }
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => Ok(Arc::new(crate::store::PostgresStore::new(url)?)),
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => Err(super::features::missing_feature("postgres")),
        #[cfg(feature = "mongodb")]
        Some("mongodb" | "mongodb+srv") => Ok(Arc::new(crate::store::MongoStore::new(url)?)),
        #[cfg(not(feature = "mongodb"))]
        Some("mongodb" | "mongodb+srv") => Err(super::features::missing_feature("mongodb")),
        #[cfg(feature = "cassandra")]
        Some("cassandra") => Ok(Arc::new(crate::store::CassandraStore::new(url)?)),
        #[cfg(not(feature = "cassandra"))]
        Some("cassandra") => Err(super::features::missing_feature("cassandra")),
        _ => bail!(
            "--store takes a URL that starts with redis://, rediss://, redis+sentinel://, postgres://, mongodb:// \
             or cassandra://"
        ),
    }
}
