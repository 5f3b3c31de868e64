//! What the tests share.

pub mod sink;

pub use harness::eventually;
pub use harness::proxy::{Fault, Proxy};
use leister::store::PostgresStore;
pub use store_suite::job;
pub use store_suite::maps::*;
pub use test_postgres::{Postgres, postgres_url};

/// What a write of counts holds, and a write to the log does not.
pub const PUT_COUNTS: &str = "excluded.previous";

pub trait HasStore {
    fn store(&self) -> PostgresStore;
}

impl HasStore for Postgres {
    fn store(&self) -> PostgresStore {
        store_at(self.server.port)
    }
}

impl HasStore for Proxy {
    fn store(&self) -> PostgresStore {
        store_at(self.port)
    }
}

pub fn store_at(port: u16) -> PostgresStore {
    PostgresStore::new(postgres_url(port)).unwrap()
}
