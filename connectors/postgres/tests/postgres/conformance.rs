//! What every store promises.

use std::time::Duration;

use leister::store::PostgresStore;
use leister::testing::check_store;

use crate::support::*;

struct Server(Postgres);

impl store_suite::StoreServer for Server {
    type Store = PostgresStore;

    const COMMIT_OF_COUNTS: &[&str] = &[PUT_COUNTS, "COMMIT\0"];

    fn start() -> Self {
        Self(Postgres::start())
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
        self.0.sql("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == "0"
    }

    fn raise_format(&self) {
        self.0.sql("UPDATE leister_maps SET format = 2");
    }

    fn hang_up(&self) {
        let sql = "SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity
                   WHERE application_name = 'leister'";
        assert_eq!(self.0.sql(sql), "t");
    }

    fn store_at(port: u16) -> PostgresStore {
        store_at(port)
    }

    fn with_timeout(store: PostgresStore, timeout: Duration) -> PostgresStore {
        store.timeout(timeout)
    }
}

store_suite::tests!(Server);

#[test]
fn postgres_conforms_in_a_schema_with_an_awkward_name() {
    let postgres = Postgres::start();
    check_store(|| PostgresStore::new(postgres.url()).map(|store| store.schema("It's \"mine\"; --")))
        .unwrap();
}

#[test]
fn postgres_conforms_through_pgbouncer() {
    let postgres = Postgres::start();
    let bouncer = postgres.bouncer();
    check_store(|| PostgresStore::new(postgres_url(bouncer.port))).unwrap();
}
