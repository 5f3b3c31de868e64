//! Who waits for whom when a writer freezes with its transaction open.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use leister::ErrorKind;
use leister::store::{Fence, PostgresStore, Store, Write};

use crate::support::*;

/// A write of key 1 that has taken its locks, and whose `COMMIT` waits in the proxy.
fn freeze(proxy: &Proxy, store: PostgresStore) -> JoinHandle<anyhow::Result<()>> {
    let map = fenced(&store, &counts());
    proxy.arm("COMMIT\0", Fault::Freeze);
    let writer = thread::spawn(move || put(&map, 0, &[("1", "1")]));
    proxy.wait_until_struck();
    writer
}

fn patient(proxy: &Proxy) -> PostgresStore {
    proxy.store().timeout(Duration::from_secs(3600))
}

fn take_over(store: &PostgresStore, proxy: &Proxy, frozen: JoinHandle<anyhow::Result<()>>) {
    let map = store.open(&counts()).unwrap();
    map.raise_fence(Fence::new(2, 2)).unwrap();
    map.write(&Write::new(2, 0, 0, &puts(&[("1", "2")]))).unwrap();
    proxy.thaw();
    assert_fails(frozen.join().unwrap(), ErrorKind::Unavailable, "");
    assert_holds(&map, &[("1", "2")]);
}

#[test]
fn a_new_run_ends_the_transaction_of_a_frozen_one_also_through_pgbouncer() {
    let postgres = Postgres::start();
    let bouncer = postgres.bouncer();
    for port in [postgres.server.port, bouncer.port] {
        let proxy = Proxy::to(port);
        let store = PostgresStore::new(postgres_url(port)).unwrap();
        take_over(&store, &proxy, freeze(&proxy, patient(&proxy)));
        store.delete(&counts()).unwrap();
    }
}

#[test]
fn a_role_that_may_not_end_the_frozen_session_outwaits_it() {
    let postgres = Postgres::start();
    postgres.sql(&postgres.store().ddl(&["counts"]));
    postgres.sql("CREATE ROLE app LOGIN PASSWORD 'pw'; GRANT ALL ON ALL TABLES IN SCHEMA public TO app");
    let proxy = Proxy::to(postgres.server.port);
    let frozen = freeze(&proxy, proxy.store().timeout(Duration::from_secs(6)));
    take_over(&PostgresStore::new(postgres.url().replace("postgres@", "app:pw@")).unwrap(), &proxy, frozen);
}

#[test]
fn an_open_transaction_holds_up_no_other_lane_and_yields_to_no_stale_fence() {
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    let frozen = freeze(&proxy, patient(&proxy));
    let map = postgres.store().open(&counts()).unwrap();
    map.write(&Write::new(1, 1, 0, &puts(&[("2", "2")]))).unwrap();
    assert_fails(map.raise_fence(Fence::new(1, 9)), ErrorKind::Fenced, "taken over");
    assert_holds(&map, &[("2", "2")]);
    proxy.thaw();
    frozen.join().unwrap().unwrap();
    assert_holds(&map, &[("1", "1"), ("2", "2")]);
}
