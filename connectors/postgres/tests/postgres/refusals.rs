//! What a sink's table would refuse is found at start or before the commit.

use leister::ErrorKind;
use leister::sink::PostgresSink;
use serde_json::json;

use crate::support::sink::*;
use crate::support::*;

#[test]
fn a_value_too_long_for_an_index_is_refused_before_the_commit() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (word text PRIMARY KEY, a text, b text, note text)");
    postgres.sql("CREATE INDEX pair ON rows (a) INCLUDE (b)");
    let mut sink = started(PostgresSink::upsert(postgres.store(), "rows", ["word"]));
    assert_fails(stage(&mut sink, 1, vec![noise(3000)]), ErrorKind::Input, "rows_pkey");
    assert_fails(stage(&mut sink, 1, vec![noise(30_000)]), ErrorKind::Input, "dead_letter_table");
    assert_fails(stage(&mut sink, 1, vec![("k", noise(1500), noise(1501))]), ErrorKind::Input, "pair");

    // An index takes a long value that compresses, and has no say about other columns.
    let outbox =
        stage(&mut sink, 1, vec![("x".repeat(9000), "", "", noise(9000)), (noise(2692), "", "", noise(1))]);
    assert_eq!(postgres.sql("TABLE rows"), "");
    publish(&mut sink, 1, &outbox.unwrap()).unwrap();
    assert_eq!(postgres.sql("SELECT length(word) FROM rows ORDER BY 1"), "2692\n9000");
    assert_fails(stage(&mut sink, 2, vec![noise(2693)]), ErrorKind::Input, "rows_pkey");
}

#[test]
fn keys_that_only_the_table_takes_for_equal_are_one_key() {
    let postgres = Postgres::start();
    postgres.sql(
        "CREATE COLLATION blind (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
         CREATE TABLE by_column (word text COLLATE blind PRIMARY KEY, n int);
         CREATE TABLE by_index (word text, n int);
         CREATE UNIQUE INDEX ON by_index (word COLLATE blind);
         CREATE TABLE by_trigger (word text PRIMARY KEY, n int);
         CREATE FUNCTION fold() RETURNS trigger LANGUAGE plpgsql
             AS 'BEGIN NEW.word := lower(NEW.word); RETURN NEW; END';
         CREATE TRIGGER fold BEFORE INSERT ON by_trigger FOR EACH ROW EXECUTE FUNCTION fold()",
    );
    for (txid, table) in (1..).zip(["by_column", "by_index", "by_trigger"]) {
        let mut sink = PostgresSink::upsert(postgres.store(), table, ["word"]);
        recover(&mut sink, txid, txid - 1, &[]).unwrap();
        commit(&mut sink, txid, vec![("cat", 1), ("dog", 2), ("CAT", 3), ("Cat", 4)]);
        assert_eq!(postgres.sql(&format!("SELECT lower(word), n FROM {table} ORDER BY 2")), "dog|2\ncat|4");
    }
}

#[test]
fn a_deferrable_key_is_refused_at_start() {
    let postgres = Postgres::start();
    postgres.sql("CREATE TABLE rows (a int, b int UNIQUE, CONSTRAINT late PRIMARY KEY (a, b) DEFERRABLE)");
    let upsert = |key: &[&str]| PostgresSink::upsert(postgres.store(), "rows", key.iter().copied());
    assert_fails(recover(&mut upsert(&["b", "a"]), 1, 0, &[]), ErrorKind::Config, "\"late\" is deferrable");
    commit(&mut started(upsert(&["b"])), 1, vec![(1, 2)]);
    assert_eq!(postgres.sql("TABLE rows"), "1|2");
}

#[test]
fn a_column_that_cannot_be_written_is_refused_before_the_commit() {
    let postgres = Postgres::start();
    postgres.sql(
        "CREATE TABLE rows (id int GENERATED ALWAYS AS IDENTITY, n int, twice int GENERATED ALWAYS AS (2 * n) STORED)",
    );
    let append = || PostgresSink::append(postgres.store(), "rows");
    let mut sink = started(append());
    commit(&mut sink, 1, vec![json!({"n": 4})]);
    for column in ["id", "twice"] {
        assert_fails(recover(&mut append().columns([column]), 1, 1, &[]), ErrorKind::Config, "generated");
        assert_fails(stage(&mut sink, 2, vec![json!({column: 1, "n": 1})]), ErrorKind::Config, "generated");
    }
    assert_eq!(postgres.sql("TABLE rows"), "1|4|8");
}

#[test]
fn a_missing_privilege_is_found_before_the_commit() {
    let postgres = Postgres::start();
    postgres.sql(&postgres.store().ddl(&[]));
    postgres.sql(
        "CREATE TABLE rows (n int, secret int); CREATE ROLE app LOGIN PASSWORD 'pw';
         GRANT ALL ON leister_sinks TO app; GRANT INSERT (n) ON rows TO app",
    );
    let store = leister::store::PostgresStore::new(postgres.url().replace("postgres@", "app:pw@")).unwrap();
    let mut sink = started(PostgresSink::append(store, "rows"));
    commit(&mut sink, 1, vec![1]);
    assert_fails(stage(&mut sink, 2, vec![(1, 2)]), ErrorKind::Config, "permission denied");
}
