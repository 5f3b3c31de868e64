//! The table sink, driven as the engine drives it.

use std::time::Duration;

use leister::ErrorKind;
use leister::sink::PostgresSink;
use serde::Serialize;
use serde_json::json;

use crate::support::sink::*;
use crate::support::*;

#[test]
fn fields_go_to_columns_by_name_and_tuples_by_position() {
    #[derive(Serialize)]
    struct Sale {
        total: i128,
        #[serde(rename = "It's \"x\"")]
        text: &'static str,
        tags: Vec<&'static str>,
        at: Option<&'static str>,
    }
    let postgres = Postgres::start();
    postgres.sql(
        r#"CREATE TABLE "Sales" (id serial, "It's ""x""" text, total numeric, tags text[], at date, n int DEFAULT 9)"#,
    );
    let bouncer = postgres.bouncer();
    let store = leister::store::PostgresStore::new(postgres_url(bouncer.port)).unwrap();
    let mut sink = started(PostgresSink::append(store, "Sales"));
    let sale =
        Sale { total: i128::MAX, text: "'); DROP TABLE x; --", tags: vec!["a", "b"], at: Some("2024-02-29") };
    let outbox = stage(&mut sink, 1, vec![sale]).unwrap();
    assert_eq!(postgres.sql(r#"TABLE "Sales""#), "");
    publish(&mut sink, 1, &outbox).unwrap();
    commit(&mut sink, 2, Vec::<()>::new());
    commit(&mut sink, 5, vec![("tuple", 2)]);
    commit(&mut sink, 6, vec!["alone"]);
    let first = format!("1|'); DROP TABLE x; --|{}|{{a,b}}|2024-02-29|9", i128::MAX);
    assert_eq!(postgres.sql(r#"TABLE "Sales""#), format!("{first}\n2|tuple|2|||9\n3|alone||||9"));
}

#[test]
fn an_upsert_keeps_the_last_row_of_each_key_however_large_the_commit() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE totals (count bigint, pad text, word text PRIMARY KEY, note text)");
    postgres.sql("INSERT INTO totals VALUES (0, '', '0', 'mine')");
    let sink = PostgresSink::upsert(postgres.store(), "totals", ["word"]).columns(["word", "count", "pad"]);
    let rows = (0..3000).map(|count| ((count % 2).to_string(), count, "x".repeat(1000)));
    commit(&mut started(sink), 1, rows.collect());
    assert_eq!(postgres.sql("SELECT word, count, note FROM totals ORDER BY 1"), "0|2998|mine\n1|2999|");
}

#[test]
fn a_commit_shows_once_wherever_publishing_was_cut() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (n int)");
    let proxy = Proxy::to(postgres.server.port);
    let mut sink = started(PostgresSink::append(proxy.store(), "rows"));
    for (txid, fault) in [(1, Fault::CutBefore), (2, Fault::CutAfter)] {
        let outbox = stage(&mut sink, txid, vec![txid]).unwrap();
        proxy.arm("COMMIT\0", fault);
        assert_fails(publish(&mut sink, txid, &outbox), ErrorKind::Unavailable, "");
        stage(&mut sink, txid + 1, vec![99]).unwrap();
        recover(&mut sink, 2 * txid, txid, &outbox).unwrap();
        recover(&mut sink, 2 * txid + 1, txid, &outbox).unwrap();
    }
    commit(&mut sink, 3, vec![3]);
    assert_eq!(postgres.sql("TABLE rows"), "1\n2\n3");
}

#[test]
fn a_run_frozen_while_publishing_neither_blocks_nor_follows_the_new_one() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (n int)");
    let proxy = Proxy::to(postgres.server.port);
    let mut old = started(PostgresSink::append(proxy.store().timeout(Duration::from_secs(3600)), "rows"));
    let outbox = stage(&mut old, 1, vec![1]).unwrap();
    proxy.arm("COMMIT\0", Fault::Freeze);
    std::thread::scope(|scope| {
        let frozen = scope.spawn(|| publish(&mut old, 1, &outbox));
        proxy.wait_until_struck();
        let recovered = recover(&mut PostgresSink::append(postgres.store(), "rows"), 2, 1, &outbox);
        proxy.thaw();
        recovered.unwrap();
        assert_fails(frozen.join().unwrap(), ErrorKind::Unavailable, "");
    });
    assert_fails(publish(&mut old, 1, &outbox), ErrorKind::Fenced, "taken over");
    assert_fails(recover(&mut old, 1, 1, &outbox), ErrorKind::Fenced, "taken over");
    assert_eq!(postgres.sql("TABLE rows"), "1");
}

#[test]
fn a_table_of_another_log_or_another_moment_is_refused() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (n int)");
    let mut sink = started(PostgresSink::append(postgres.store(), "rows"));
    commit(&mut sink, 1, vec![1]);
    commit(&mut sink, 2, vec![2]);
    let third = stage(&mut sink, 3, vec![3]).unwrap();
    assert_fails(recover_log(&mut sink, 5, 2, 2, &[]), ErrorKind::Mismatch, "another batch log");
    assert_fails(recover(&mut sink, 2, 1, &[]), ErrorKind::Mismatch, "published txid 2");
    postgres.sql("UPDATE leister_sinks SET txid = 1");
    assert_fails(recover(&mut sink, 2, 3, &third), ErrorKind::Mismatch, "published txid 1");

    postgres.sql("DELETE FROM leister_sinks");
    recover(&mut sink, 2, 3, &third).unwrap();
    assert_eq!(postgres.sql("TABLE rows"), "1\n2\n3");
}

#[test]
fn mistakes_are_named_before_the_commit_or_keep_its_rows() {
    let postgres = Postgres::start();
    let upsert = |key: &[&str]| PostgresSink::upsert(postgres.store(), "rows", key.iter().copied());
    assert_fails(recover(&mut upsert(&["word"]), 1, 0, &[]), ErrorKind::Config, "no such table");
    postgres.sql("CREATE TABLE rows (word text UNIQUE, n int CONSTRAINT small CHECK (n < 10))");
    assert_fails(recover(&mut upsert(&["n"]), 1, 0, &[]), ErrorKind::Config, "create a unique index");
    assert_fails(recover(&mut upsert(&[]), 1, 0, &[]), ErrorKind::Config, "at least one");

    let mut sink = started(upsert(&["word"]));
    let bad_rows = [
        (json!({"word": "a", "m": 1}), ErrorKind::Config, "no column \"m\""),
        (json!(["a", 1, 2]), ErrorKind::Config, "3 values"),
        (json!([null, 1]), ErrorKind::Input, "key column"),
        (json!(["a", "many"]), ErrorKind::Input, "integer"),
        (json!(["a\0", 1]), ErrorKind::Input, "u0000"),
    ];
    for (row, kind, words) in bad_rows {
        assert_fails(stage(&mut sink, 1, vec![row]), kind, words);
    }

    let outbox = stage(&mut sink, 1, vec![("a", 1), ("b", 10)]).unwrap();
    assert_fails(publish(&mut sink, 1, &outbox), ErrorKind::Input, "kept in the batch log");
    postgres.sql("ALTER TABLE rows DROP CONSTRAINT small");
    recover(&mut sink, 2, 1, &outbox).unwrap();
    assert_eq!(postgres.sql("TABLE rows"), "a|1\nb|10");
}

#[test]
fn an_outbox_of_format_1_is_published_and_a_newer_ledger_is_refused() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (n int)");
    let mut sink = started(PostgresSink::append(postgres.store(), "rows"));
    recover(&mut sink, 2, 1, br#"{"after":0,"chunks":[[{"n":1}],[{"n":2}]],"columns":["n"]}"#).unwrap();
    assert_eq!(postgres.sql("TABLE rows"), "1\n2");
    postgres.sql("UPDATE leister_sinks SET format = 2");
    assert_fails(recover(&mut sink, 3, 1, &[]), ErrorKind::Mismatch, "upgrade Leister");
}

#[test]
fn floats_that_json_lacks_arrive_as_they_are() {
    #[derive(Serialize)]
    struct Reading {
        double: f64,
        single: Option<f32>,
        exact: f64,
        list: Vec<Option<f64>>,
    }
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (double float8, single real, exact numeric, list float8[], n int)");
    let mut sink = started(PostgresSink::append(postgres.store(), "rows"));
    let list = vec![Some(f64::NEG_INFINITY), None, Some(0.1)];
    let reading = Reading { double: f64::NAN, single: Some(f32::INFINITY), exact: f64::NAN, list };
    commit(&mut sink, 1, vec![reading]);
    commit(&mut sink, 2, vec![(f64::INFINITY, None::<f32>)]);
    commit(&mut sink, 3, vec![f32::NAN]);
    assert_eq!(postgres.sql("TABLE rows"), "NaN|Infinity|NaN|{-Infinity,NULL,0.1}|\nInfinity||||\nNaN||||");
    let into_integer = std::collections::BTreeMap::from([("n", f64::NAN)]);
    assert_fails(stage(&mut sink, 4, vec![into_integer]), ErrorKind::Input, "NaN");
}

#[test]
fn bytes_arrive_as_bytes() {
    let postgres = Postgres::start();
    postgres.sql("CREATE DOMAIN digest AS bytea");
    postgres.sql("CREATE TABLE rows (body bytea, digest digest, parts bytea[], numbers int[])");
    let mut sink = started(PostgresSink::append(postgres.store(), "rows"));
    let parts = vec![Some(vec![1_u8]), Some(vec![]), None];
    commit(&mut sink, 1, vec![(vec![0_u8, 255], [16_u8, 17], parts, vec![1_u8, 2])]);
    commit(&mut sink, 2, vec![vec![1_u8, 2, 3, 4, 5], vec![]]);
    commit(&mut sink, 3, vec![json!({"body": "\\x00ff", "digest": null, "parts": []})]);
    let rows = [r#"\x00ff|\x1011|{"\\x01","\\x",NULL}|{1,2}"#, r"\x0102030405|||", r"\x|||", r"\x00ff||{}|"];
    assert_eq!(postgres.sql("TABLE rows"), rows.join("\n"));
    assert_fails(stage(&mut sink, 4, vec![json!({"body": [256]})]), ErrorKind::Input, "\"body\"");
}
