//! What every store promises. Here a crash only closes a test's port; `journals` has a real one.

use std::cell::RefCell;
use std::time::Duration;

use leister::testing::check_store;

use crate::gate::Gate;
use crate::support::*;

thread_local! {
    /// The keyspace that this test made last.
    static KEYSPACE: RefCell<String> = RefCell::new("unused".to_owned());
}

struct Server {
    keyspace: Keyspace,
    port: u16,
    gate: Option<Gate>,
}

impl store_suite::StoreServer for Server {
    type Store = CassandraStore;

    /// It saves the journal, and then commits it.
    const COMMIT_OF_COUNTS: &[&str] = &["json:", "counts"];

    fn start() -> Self {
        let mut server = Self { keyspace: Keyspace::new(), port: harness::free_port(), gate: None };
        KEYSPACE.set(server.keyspace.name.clone());
        server.resume();
        server
    }

    fn port(&self) -> u16 {
        self.port
    }

    fn crash(&mut self) {
        self.gate = None;
    }

    fn resume(&mut self) {
        self.gate = Some(Gate::open(self.port, self.keyspace.port()));
    }

    fn is_empty(&self) -> bool {
        self.keyspace.cql("SELECT table_name FROM system_schema.tables WHERE keyspace_name = '$'").is_empty()
    }

    fn raise_format(&self) {
        self.keyspace.cql("UPDATE $.leister_maps SET format = 2 WHERE map = 'counts' IF format = 1");
    }

    fn hang_up(&self) {
        self.gate.as_ref().unwrap().hang_up();
    }

    fn store_at(port: u16) -> CassandraStore {
        KEYSPACE.with_borrow(|keyspace| CassandraStore::new(url(port, keyspace)).unwrap())
    }

    fn with_timeout(store: CassandraStore, timeout: Duration) -> CassandraStore {
        store.timeout(timeout)
    }

    fn store(&self) -> CassandraStore {
        CassandraStore::new(url(self.port, &self.keyspace.name)).unwrap()
    }
}

store_suite::tests!(Server);

#[test]
fn cassandra_conforms() {
    let keyspace = Keyspace::new();
    check_store(|| anyhow::Ok(store(&keyspace))).unwrap();
}
