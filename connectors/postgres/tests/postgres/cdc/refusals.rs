//! Wrong settings, and the ways to connect.

use import_suite::job::{Reading, refusal};
use leister::ErrorKind;
use leister::spout::Spout;
use leister::store::PostgresStore;

use super::*;

#[track_caller]
fn assert_refused(spout: impl Spout, words: &str) {
    let error = refusal(spout);
    assert!(error.kind() == ErrorKind::Config && error.to_string().contains(words), "{error:?}");
}

#[test]
fn what_cannot_be_replicated_is_refused_and_leaves_nothing_behind() {
    let mut postgres = with_stock(1);
    postgres.sql(
        "CREATE TABLE heap (id int, units int);
         CREATE TABLE quiet (id int PRIMARY KEY, units int); ALTER TABLE quiet REPLICA IDENTITY NOTHING;
         CREATE TABLE late (id int PRIMARY KEY DEFERRABLE, units int);
         CREATE TABLE made (id int PRIMARY KEY, units int GENERATED ALWAYS AS (id) STORED);
         CREATE PUBLICATION inserts FOR TABLE stock WITH (publish = 'insert');
         CREATE ROLE app LOGIN PASSWORD 'hunter2'",
    );
    let table = |name| PostgresCdcSpout::new::<Stock>(postgres.store(), name);
    assert_refused(table("Stock"), "there is no table \"Stock\"");
    assert_refused(table("heap"), "ALTER TABLE public.heap ADD PRIMARY KEY");
    assert_refused(table("quiet"), "ALTER TABLE quiet REPLICA IDENTITY FULL");
    assert_refused(table("late"), "NOT DEFERRABLE");
    assert_refused(table("made"), "`units` of public.made is generated");
    assert_refused(table("stock").table("public.stock", |change| change), "named twice");
    assert_refused(table("stock").slot("a\"b"), "small letters");
    assert_refused(table("stock").publication("inserts"), "SET (publish = ");

    let app = PostgresStore::new(postgres.url().replace("postgres@", "app:hunter2@")).unwrap();
    let as_app = || PostgresCdcSpout::new::<Stock>(app.clone(), "stock");
    assert_refused(as_app(), "REPLICATION` for the job's role");
    postgres.sql("ALTER ROLE app REPLICATION; GRANT SELECT ON stock TO app");
    assert_refused(as_app(), "have the tables' owner run `CREATE PUBLICATION");
    assert_eq!(
        postgres.sql("SELECT count(*), (SELECT count(*) FROM pg_publication) FROM pg_replication_slots"),
        "0|1"
    );
    assert!(!format!("{:?}", as_app()).contains("hunter2"));

    postgres.sql("CREATE PUBLICATION \"It's, ours\" FOR TABLE stock");
    let mut reading = Reading::new(as_app().publication("It's, ours"));
    reading.take(1);
    postgres.sql("DELETE FROM stock");
    assert_eq!(shown(reading.take(1)), ["delete 1: ?"]);
    drop(reading);

    // The spout waits only briefly for the server to let go.
    eventually("the slot is free", || {
        postgres.sql("SELECT bool_or(active) FROM pg_replication_slots") == "f"
    });
    postgres.sql("SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots");
    postgres.restart_with("");
    assert_refused(stock(&postgres), "ALTER SYSTEM SET wal_level = logical");
}

#[test]
fn replication_connects_as_the_store_does() {
    let mut postgres = Postgres::with_tls();
    postgres.sql("CREATE ROLE app LOGIN SUPERUSER PASSWORD 'hunter2'; CREATE TABLE stock (id int PRIMARY KEY, units int)");
    let folder = postgres.server.path("");
    postgres.restart_with(&format!(
        "-c wal_level=logical -c ssl=on -c ssl_cert_file=../server.pem -c ssl_key_file=../server.key -k {}",
        folder.display()
    ));
    let rules = postgres.server.path("data/pg_hba.conf");
    std::fs::write(&rules, std::fs::read_to_string(&rules).unwrap() + "local all all scram-sha-256\n")
        .unwrap();
    postgres.sql("SELECT pg_reload_conf(); INSERT INTO stock VALUES (1, 1)");

    let (port, closed, folder) = (postgres.server.port, harness::free_port(), folder.display());
    let spout = |rest: &str| {
        let store = PostgresStore::new(format!("postgres://app:hunter2@{rest}")).unwrap();
        PostgresCdcSpout::new::<Stock>(store, "stock")
    };
    for (rest, encrypts) in [
        (format!("127.0.0.1:{port}/postgres?sslrootcert={folder}/ca.pem&channel_binding=require"), "t"),
        (format!("127.0.0.1:{closed},127.0.0.1:{port}/postgres"), "t"),
        (format!("127.0.0.1:{port}/postgres?sslmode=disable"), "f"),
        (format!("/postgres?host={folder}&port={port}"), "f"),
    ] {
        let mut reading = Reading::new(spout(&rest));
        reading.take(1);
        postgres.sql("UPDATE stock SET units = 1");
        assert_eq!(shown(reading.take(1)), ["update 1: ? to 1"]);
        let ssl = "SELECT ssl FROM pg_stat_ssl JOIN pg_replication_slots ON pid = active_pid";
        assert_eq!(postgres.sql(ssl), encrypts, "{rest}");
    }
    assert_refused(spout(&format!("127.0.0.1:{port}/postgres?sslrootcert={folder}/other.pem")), "CA file");
}
