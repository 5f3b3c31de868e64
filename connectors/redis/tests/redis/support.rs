//! What the tests share.

pub use harness::eventually;
pub use harness::proxy::{Fault, Proxy};
use leister::store::RedisStore;
pub use store_suite::job;
pub use store_suite::maps::*;
pub use test_redis::Redis;

pub trait HasStore {
    fn store(&self) -> RedisStore;
}

impl HasStore for Redis {
    fn store(&self) -> RedisStore {
        store_at(self.server.port)
    }
}

impl HasStore for Proxy {
    fn store(&self) -> RedisStore {
        store_at(self.port)
    }
}

pub fn store_at(port: u16) -> RedisStore {
    RedisStore::new(format!("redis://127.0.0.1:{port}")).unwrap()
}
