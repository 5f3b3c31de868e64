//! What the slot confirms, and what happens when it is lost.

use import_suite::job::Reading;
use leister::ErrorKind;
use leister::prelude::*;

use super::*;

fn has_confirmed(postgres: &Postgres, lsn: &str) -> bool {
    postgres.sql(&format!("SELECT confirmed_flush_lsn >= '{lsn}' FROM pg_replication_slots")) == "t"
}

#[test]
fn a_bounded_run_has_confirmed_its_last_change_when_it_ends() {
    let postgres = with_stock(3);
    let folder = tempfile::tempdir().unwrap();
    for round in 0..3 {
        // Such a commit is not flushed yet.
        postgres.sql("SET synchronous_commit = off; UPDATE stock SET units = 0");
        let lsn = postgres.sql("SELECT pg_current_wal_lsn()");
        let topology = Topology::new("Shop-1");
        let spout = PostgresCdcSpout::new::<Stock>(postgres.store(), "stock").bounded();
        let (sender, changes) = std::sync::mpsc::channel();
        let counted = topology.new_stream("stock", spout).map(move |change| sender.send(change).unwrap());
        counted.group_by(|()| 0).persistent_aggregate("changes", Opaque::embedded(), Count);
        topology.start(Config::new().data_dir(folder.path())).unwrap().wait().unwrap();
        assert!(has_confirmed(&postgres, &lsn), "round {round}");
        assert_eq!(changes.try_iter().count(), 3);
    }
    // A job finds its slot again by this name.
    assert_eq!(postgres.sql("SELECT slot_name FROM pg_replication_slots"), "leister_shop_1_stock_66919643");
}

#[test]
fn an_idle_slot_moves_on_but_only_as_far_as_the_job_has_committed() {
    let mut postgres = with_stock(1);
    let mut reading = Reading::new(stock(&postgres));
    reading.take(1);
    postgres.sql("CREATE TABLE other AS SELECT generate_series(1, 100)");
    let lsn = postgres.sql("SELECT pg_current_wal_lsn()");
    eventually("the slot has moved", || {
        reading.batch(1).unwrap().is_empty() && has_confirmed(&postgres, &lsn)
    });

    // The spout has this, and no batch does. That must not keep the server from shutting down either.
    postgres.sql("UPDATE stock SET units = 2");
    let lsn = postgres.sql("SELECT pg_current_wal_lsn()");
    eventually("it has been received", || {
        postgres.sql(&format!("SELECT write_lsn >= '{lsn}' FROM pg_stat_replication")) == "t"
    });
    let mut server = postgres.server.take_child().unwrap();
    harness::server::output(postgres.server.command("pg_ctl").args([
        "kill",
        "INT",
        &server.id().to_string(),
    ]));
    eventually("the server has shut down", || server.try_wait().unwrap().is_some());
    postgres.resume();
    assert_eq!(shown(reading.resume(stock(&postgres)).unwrap().take(1)), ["update 1: ? to 2"]);
}

#[test]
fn missing_changes_are_an_error_with_the_remedy() {
    let postgres = with_stock(1);
    let wal = "SELECT pg_switch_wal(); INSERT INTO stock SELECT count(*) + 1, 0 FROM stock; CHECKPOINT;";
    let cases: [(&[&str], _); 5] = [
        (&["SELECT pg_drop_replication_slot('stock')"], "slot stock is gone"),
        (&[wal, "SELECT pg_replication_slot_advance('stock', pg_current_wal_lsn())"], "past this job's"),
        (&["DROP PUBLICATION stock"], "has been dropped, or has lost public.stock"),
        (&["DROP TABLE stock; CREATE TABLE stock (id int PRIMARY KEY, units int)"], "dropped and made again"),
        (
            &["ALTER SYSTEM SET max_slot_wal_keep_size = 0", "SELECT pg_reload_conf()", wal, wal],
            "has lost its log",
        ),
    ];
    for (statements, words) in cases {
        let mut reading = Reading::new(stock(&postgres).bounded());
        reading.rest().unwrap();
        statements.iter().for_each(|sql| drop(postgres.sql(sql)));
        let error = reading.resume(stock(&postgres)).err().expect(words);
        let message = error.to_string();
        assert!(
            error.kind() == ErrorKind::Input && message.contains(words) && message.contains("afresh"),
            "{error:?}"
        );
    }
    // The remedy works.
    postgres.sql("ALTER SYSTEM RESET max_slot_wal_keep_size");
    postgres.sql("SELECT pg_reload_conf(); TRUNCATE stock; INSERT INTO stock VALUES (1, 1)");
    assert_eq!(shown(Reading::new(stock(&postgres).bounded()).rest().unwrap()), ["insert 1: 1"]);
}
