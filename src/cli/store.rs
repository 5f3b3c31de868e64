//! The `--store` flag.

use std::sync::Arc;

use crate::store::Store;
use anyhow::bail;

/// The store at a URL, as `--store` takes it. No error repeats the URL, which may hold a password.
pub fn store_at(url: &str) -> anyhow::Result<Arc<dyn Store>> {
    match url.trim().split_once("://").map(|(scheme, _)| scheme) {
        #[cfg(feature = "redis")]
        Some("redis" | "rediss" | "redis+unix") => Ok(Arc::new(crate::store::RedisStore::new(url)?)),
        #[cfg(not(feature = "redis"))]
        Some("redis" | "rediss" | "redis+unix") => Err(super::features::missing_feature("redis")),
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => Ok(Arc::new(crate::store::PostgresStore::new(url)?)),
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => Err(super::features::missing_feature("postgres")),
        _ => bail!("--store takes a URL that starts with redis://, rediss:// or postgres://"),
    }
}
