//! Rows that a sink's table refuses go to its dead letter table, and every row shows once.

use leister::ErrorKind;
use leister::prelude::*;
use leister::sink::PostgresSink;
use leister::store::PostgresStore;
use serde_json::json;

use crate::support::job::{Input, TOTAL, config};
use crate::support::sink::*;
use crate::support::*;

fn append(store: PostgresStore) -> PostgresSink {
    PostgresSink::append(store, "rows").dead_letter_table("refused")
}

#[test]
fn a_job_that_a_committed_row_has_stopped_goes_on_with_a_dead_letter_table() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (n int CONSTRAINT uneven CHECK (n % 100 <> 70))");
    let run = |sink| {
        let topology = Topology::new("job");
        Input::of(TOTAL).stream(&topology).sink("out", sink);
        topology.start(config(postgres.store())).and_then(|running| running.wait())
    };
    for _ in 0..2 {
        assert_fails(
            run(PostgresSink::append(postgres.store(), "rows")),
            ErrorKind::Input,
            "dead_letter_table",
        );
    }
    run(append(postgres.store())).unwrap();
    assert_eq!(postgres.sql("SELECT count(*), count(DISTINCT n) FROM rows"), "990|990");
    let refused = "SELECT topology, sink, count(*), sum((record::json ->> 'n')::int) FROM refused
                   WHERE cause LIKE '%\"uneven\" (Failing row contains%' GROUP BY 1, 2";
    assert_eq!(postgres.sql(refused), "job|out|10|5200");
}

#[test]
fn every_kind_of_refused_row_is_set_aside_and_the_others_arrive() {
    let postgres = Postgres::start();
    postgres.sql(
        r#"CREATE TABLE parents (id int PRIMARY KEY); INSERT INTO parents VALUES (1);
           CREATE TABLE rows (chunk text PRIMARY KEY, "it's $$ \" int NOT NULL, detail text,
                              parent int REFERENCES parents DEFERRABLE INITIALLY DEFERRED);
           CREATE INDEX ON rows ((detail::jsonb));
           CREATE FUNCTION guard() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
               IF NEW.chunk = 'raised' THEN RAISE 'not this one' USING ERRCODE = 'U0001'; END IF;
               ASSERT NEW.chunk <> 'asserted';
               RETURN NEW;
           END $$;
           CREATE TRIGGER guard BEFORE INSERT ON rows FOR EACH ROW EXECUTE FUNCTION guard()"#,
    );
    let bouncer = postgres.bouncer();
    let store = PostgresStore::new(postgres_url(bouncer.port)).unwrap();
    let mut sink = started(PostgresSink::upsert(store, "rows", ["chunk"]).dead_letter_table("refused"));
    let refused = [
        (json!([null, 1]), "key column"),
        (json!([]), "no values"),
        (json!(["a", null]), "not-null"),
        (json!(["b", "many"]), "integer"),
        (json!(["c\0", 1]), "u0000"),
        (json!([noise(3000), 1]), "rows_pkey"),
        (json!(["d", 1, r#""\u0000""#]), "u0000"),
        (json!(["e", 1, null, 2]), "foreign key"),
        (json!(["raised", 1]), "not this one"),
        (json!(["asserted", 1]), "assertion"),
    ];
    let mut rows = vec![json!(["a", 1, "{}", 1])];
    rows.extend(refused.iter().map(|(row, _)| row.clone()));
    rows.push(json!(["z", 2]));
    commit(&mut sink, 1, rows);
    // This one fails only at the commit.
    commit(&mut sink, 2, vec![json!(["f", 1, null, 3]), json!(["z", 3])]);
    commit(&mut sink, 3, vec![json!([null])]);
    assert_eq!(postgres.sql("TABLE rows ORDER BY 1"), "a|1|{}|1\nz|3||");

    let causes = postgres.sql("SELECT cause FROM refused WHERE txid = 1");
    assert_eq!(causes.lines().count(), refused.len(), "{causes}");
    for (cause, (_, words)) in causes.lines().zip(refused) {
        assert!(cause.contains(words), "{cause}");
    }
    let records = postgres.sql("SELECT record FROM refused WHERE txid > 1 OR record LIKE '%c\\\\u0000%'");
    let records: Vec<serde_json::Value> = records.lines().map(|line| line.parse().unwrap()).collect();
    let row_f = json!({"chunk": "f", "it's $$ \\": 1, "detail": null, "parent": 3});
    assert_eq!(records, [json!({"chunk": "c\0", "it's $$ \\": 1}), row_f, json!([null])]);
}

#[test]
fn a_large_commit_keeps_its_order_around_the_refused_rows() {
    let postgres = Postgres::start();
    postgres
        .sql("CREATE TABLE rows (id serial, n int CHECK (n % 7 <> 0 OR n BETWEEN 3000 AND 9000), pad text)");
    commit(&mut started(append(postgres.store())), 1, (0..12_000).map(|n| (n, "x".repeat(200))).collect());
    let (taken, refused): (Vec<_>, Vec<_>) =
        (0..12_000).partition(|n| n % 7 != 0 || (3000..=9000).contains(n));
    let numbers = |sql| postgres.sql(sql).lines().map(|line| line.parse().unwrap()).collect::<Vec<i32>>();
    assert_eq!(numbers("SELECT n FROM rows ORDER BY id"), taken);
    assert_eq!(numbers("SELECT (record::json ->> 'n')::int FROM refused ORDER BY 1"), refused);
}

#[test]
fn a_dead_letter_shows_once_wherever_publishing_was_cut() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (n int CHECK (n > 0))");
    let proxy = Proxy::to(postgres.server.port);
    let mut sink = started(append(proxy.store()));
    for (txid, fault) in [(1, Fault::CutBefore), (2, Fault::CutAfter)] {
        let outbox = stage(&mut sink, txid, vec![-(txid as i64), txid as i64]).unwrap();
        proxy.arm("COMMIT\0", fault);
        assert_fails(publish(&mut sink, txid, &outbox), ErrorKind::Unavailable, "");
        recover(&mut sink, 2 * txid, txid, &outbox).unwrap();
        recover(&mut sink, 2 * txid + 1, txid, &outbox).unwrap();
    }
    assert_eq!(postgres.sql("TABLE rows"), "1\n2");
    assert_eq!(postgres.sql("SELECT txid, record FROM refused"), "1|{\"n\":-1}\n2|{\"n\":-2}");
}

#[test]
fn stored_outboxes_with_rows_that_cannot_be_inserted_are_published() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (word text PRIMARY KEY, id int GENERATED ALWAYS AS IDENTITY)");
    let long = format!(r#"{{"word":"{}"}}"#, noise(3000));
    let outboxes = [
        format!(r#"{{"after":0,"chunks":[[{long},{{"word":"a"}}]],"columns":["word"]}}"#),
        r#"{"after":1,"chunks":[[{"id":7,"word":"b"}]],"columns":["id","word"]}"#.to_owned(),
        r#"{"after":2,"chunks":[],"columns":[],"refused":[{"row":"[null]","cause":"no key"}]}"#.to_owned(),
    ];
    let upsert = || PostgresSink::upsert(postgres.store(), "rows", ["word"]);
    for (txid, outbox) in (1..).zip(&outboxes) {
        let error = recover(&mut upsert(), txid, txid, outbox.as_bytes()).unwrap_err();
        assert!(error.to_string().contains("dead_letter_table"), "{error}");
        recover(&mut upsert().dead_letter_table("refused"), txid, txid, outbox.as_bytes()).unwrap();
    }
    assert_eq!(postgres.sql("SELECT word FROM rows"), "a");
    assert_eq!(
        postgres.sql("SELECT record FROM refused"),
        format!("{long}\n{{\"id\":7,\"word\":\"b\"}}\n[null]")
    );
}

#[test]
fn row_security_refuses_a_row_but_a_lost_privilege_stops_the_job() {
    let postgres = Postgres::start();
    postgres.sql(&postgres.store().ddl(&[]));
    postgres.sql(
        "CREATE ROLE app LOGIN PASSWORD 'pw'; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
         CREATE TABLE rows (n int); GRANT ALL ON rows, leister_sinks TO app",
    );
    let store = PostgresStore::new(postgres.url().replace("postgres@", "app:pw@")).unwrap();
    let error =
        assert_fails(recover(&mut append(store.clone()), 1, 0, &[]), ErrorKind::Config, "CREATE TABLE");
    postgres.sql(error.to_string().split('`').nth(1).unwrap());
    postgres.sql("GRANT INSERT ON refused TO app");

    let mut sink = started(append(store));
    let outbox = stage(&mut sink, 1, vec![-1, 1]).unwrap();
    postgres.sql("REVOKE INSERT ON rows FROM app");
    assert_fails(publish(&mut sink, 1, &outbox), ErrorKind::Config, "permission denied");
    postgres.sql(
        "GRANT INSERT ON rows TO app; ALTER TABLE rows ENABLE ROW LEVEL SECURITY;
         CREATE POLICY positive ON rows USING (n > 0)",
    );
    recover(&mut sink, 2, 1, &outbox).unwrap();
    assert_eq!(postgres.sql("SELECT n, record FROM rows, refused"), "1|{\"n\":-1}");
}

#[test]
fn a_dead_letter_table_that_cannot_take_rows_is_refused_at_start() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (n int); CREATE TABLE refused (n int)");
    assert_fails(recover(&mut append(postgres.store()), 1, 0, &[]), ErrorKind::Config, "dead letter table");
    let mut same = append(postgres.store()).dead_letter_table("rows");
    assert_fails(recover(&mut same, 1, 0, &[]), ErrorKind::Config, "another table");
}
