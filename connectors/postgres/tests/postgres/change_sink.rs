//! The table sink that deletes.

use harness::sinks::Log;
use leister::Change::{Insert, Retract};
use leister::ErrorKind;
use leister::sink::{CommitId, PostgresSink};

use crate::support::*;

/// Recovering and publishing do not depend on it.
type Row = leister::Change<()>;

#[test]
fn a_commit_deletes_and_updates_once_wherever_publishing_was_cut() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE totals (word text, day int, count int, note text, PRIMARY KEY (word, day))");
    let proxy = Proxy::to(postgres.server.port);
    let mut sink = PostgresSink::upsert(proxy.store(), "totals", ["word", "day"]).changes();
    let mut log = Log::new();
    log.recover::<Row>(&mut sink).unwrap();
    log.write(&mut sink, ["a", "b", "c", "d"].map(|word| Insert((word, 1, 1))).to_vec()).unwrap();
    postgres.sql("UPDATE totals SET note = 'mine'");
    let commits = [
        // The insertion of an update can come first, from another worker.
        vec![
            Retract(("a", 1, 1)),
            Insert(("a", 1, 2)),
            Insert(("b", 1, 2)),
            Retract(("b", 1, 1)),
            Retract(("c", 1, 1)),
        ],
        vec![Insert(("e", 1, 1)), Retract(("e", 1, 1)), Retract(("d", 1, 1)), Retract(("a", 2, 1))],
    ];
    for (changes, fault) in commits.into_iter().zip([Fault::CutBefore, Fault::CutAfter]) {
        log.commit(&mut sink, changes).unwrap();
        proxy.arm("COMMIT\0", fault);
        assert_fails(log.publish::<Row>(&mut sink), ErrorKind::Unavailable, "");
        log.recover::<Row>(&mut sink).unwrap();
    }
    postgres.sql("INSERT INTO totals VALUES ('d', 1, 9, 'later')");
    log.recover::<Row>(&mut sink).unwrap();
    assert_eq!(postgres.sql("TABLE totals ORDER BY 1"), "a|1|2|mine\nb|1|2|mine\nd|1|9|later");
}

#[test]
fn a_deletion_that_is_refused_stops_the_job_or_is_a_dead_letter() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE users (id int PRIMARY KEY); CREATE TABLE orders (owner int REFERENCES users)");
    let upsert = || PostgresSink::upsert(postgres.store(), "users", ["id"]);
    let mut log = Log::new();
    let mut keyless = PostgresSink::append(postgres.store(), "users").changes();
    assert_fails(log.recover::<Row>(&mut keyless), ErrorKind::Config, "PostgresSink::upsert");

    let mut sink = upsert().changes();
    log.recover::<Row>(&mut sink).unwrap();
    log.write(&mut sink, vec![Insert(1), Insert(2)]).unwrap();
    assert_fails(log.stage(&mut sink, vec![Retract("one")]), ErrorKind::Input, "integer");
    postgres.sql("INSERT INTO orders VALUES (1)");
    assert_fails(log.write(&mut sink, vec![Retract(1), Retract(2)]), ErrorKind::Input, "dead_letter_table");
    log.recover::<Row>(&mut upsert().dead_letter_table("refused").changes()).unwrap();
    assert_eq!(postgres.sql("TABLE users"), "1");
    assert_eq!(postgres.sql("SELECT record FROM refused"), r#"{"id":1}"#);
}

#[test]
fn a_stored_outbox_with_deleted_keys_and_refused_rows_is_published() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE totals (id int PRIMARY KEY, n int); INSERT INTO totals VALUES (1, 1), (2, 2)");
    let outbox = concat!(
        r#"{"after":0,"chunks":[[{"id":3,"n":3}]],"columns":["id","n"],"deleted":[[{"id":1}]],"#,
        r#""refused":[{"row":"[4,4,4]","cause":"too wide"}]}"#,
    );
    let mut log = Log { epoch: 1, committed: CommitId::new(1, 1), outbox: outbox.into(), ..Log::new() };
    let mut sink =
        PostgresSink::upsert(postgres.store(), "totals", ["id"]).dead_letter_table("refused").changes();
    log.recover::<Row>(&mut sink).unwrap();
    log.write(&mut sink, vec![Retract((2, 2)), Insert((5, 5))]).unwrap();
    assert_eq!(postgres.sql("TABLE totals ORDER BY id"), "3|3\n5|5");
    assert_eq!(postgres.sql("SELECT record, cause FROM refused"), "[4,4,4]|too wide");
}
