//! What every store promises.

use std::time::Duration;

use leister::store::{RedisLayout, RedisStore};
use leister::testing::check_store;

use crate::support::*;

struct Server(Redis);

impl store_suite::StoreServer for Server {
    type Store = RedisStore;

    const COMMIT_OF_COUNTS: &[&str] = &["counts:filled\r\n$1\r\n1"];

    fn start() -> Self {
        Self(Redis::start())
    }

    fn port(&self) -> u16 {
        self.0.server.port
    }

    fn crash(&mut self) {
        self.0.crash();
    }

    fn resume(&mut self) {
        self.0.resume();
    }

    fn is_empty(&self) -> bool {
        self.0.cli(&["DBSIZE"]) == "0"
    }

    fn raise_format(&self) {
        self.0.cli(&["HSET", "leister:counts:header", "format", "2"]);
    }

    fn hang_up(&self) {
        assert_eq!(self.0.cli(&["CLIENT", "KILL", "TYPE", "normal"]), "1");
    }

    fn store_at(port: u16) -> RedisStore {
        store_at(port)
    }

    fn with_timeout(store: RedisStore, timeout: Duration) -> RedisStore {
        store.timeout(timeout)
    }
}

store_suite::tests!(Server);

#[test]
fn redis_conforms_in_every_layout() {
    let redis = Redis::start();
    let strings = redis.store().string_keys("conformance", "").prefix("own:");
    let patterned = redis.store().string_keys("conformance", "[é*]").string_keys("conformance-a", "a:");
    for store in [redis.store(), redis.store().layout(RedisLayout::Tagged).prefix(""), strings, patterned] {
        check_store(|| anyhow::Ok(store.clone())).unwrap();
        assert_eq!(redis.cli(&["DBSIZE"]), "0");
    }
}
