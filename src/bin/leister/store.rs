//! The `--store` flag.

use std::sync::Arc;

use anyhow::bail;
use leister::store::Store;

/// The store at a URL. No error repeats the URL, which may hold a password.
pub fn at(url: &str) -> anyhow::Result<Arc<dyn Store>> {
    match url.trim().split_once("://").map(|(scheme, _)| scheme) {
        #[cfg(feature = "redis")]
        Some("redis" | "rediss" | "redis+unix") => Ok(Arc::new(leister::store::RedisStore::new(url)?)),
        #[cfg(not(feature = "redis"))]
        Some("redis" | "rediss" | "redis+unix") => Err(crate::features::missing("redis")),
        #[cfg(feature = "postgres")]
        Some("postgres" | "postgresql") => Ok(Arc::new(leister::store::PostgresStore::new(url)?)),
        #[cfg(not(feature = "postgres"))]
        Some("postgres" | "postgresql") => Err(crate::features::missing("postgres")),
        _ => bail!("--store takes a URL that starts with redis://, rediss:// or postgres://"),
    }
}
