//! Importing tables.

use std::collections::BTreeMap;
use std::process::Command;

use import_suite::job::{Reading, refusal};
use import_suite::{Session, Subject};
use leister::spout::TableSpout;
use leister::store::PostgresStore;
use leister::time::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::support::*;

struct Server(Postgres);

impl Subject for Server {
    type Database = PostgresStore;

    const SERIAL: &str = "bigserial";
    const STAMP: &str = "timestamptz DEFAULT now()";
    const WORD: &str = "text COLLATE \"en-x-icu\"";

    fn at(url: &str) -> PostgresStore {
        PostgresStore::new(url).unwrap()
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn sql(&self, sql: &str) -> String {
        self.0.sql(sql)
    }

    fn shell(&self) -> Command {
        self.0.psql()
    }

    fn numbers(count: u64) -> String {
        format!("generate_series(1, {count}) n")
    }

    fn crash(&mut self) {
        self.0.crash();
    }

    fn resume(&mut self) {
        self.0.resume();
    }
}

import_suite::tests!(Server(Postgres::start()));

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mood {
    Calm,
}

#[derive(Debug, Deserialize, PartialEq)]
struct Typed {
    flag: bool,
    whole: u64,
    price: f64,
    bytes: Vec<u8>,
    at: Timestamp,
    local: Timestamp,
    words: Vec<Option<String>>,
    grid: Vec<Vec<i8>>,
    document: BTreeMap<String, u8>,
    mood: Mood,
    small: i16,
    absent: Option<String>,
}

#[test]
fn values_are_read_alike_whatever_the_session_prefers_and_through_pgbouncer() {
    let postgres = Postgres::start();
    postgres.sql(
        r#"CREATE TYPE mood AS ENUM ('calm'); CREATE DOMAIN small AS int2; CREATE SCHEMA "My shop";
           CREATE TABLE "My shop"."a""b" (
               id uuid PRIMARY KEY, "Flag" bool, whole numeric, price numeric, bytes bytea, at timestamptz,
               local timestamp, words text[], grid int[], document jsonb, mood mood, small small);
           INSERT INTO "My shop"."a""b" VALUES (
               'a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11', true, 18446744073709551615.00, 0.10, '\x00ff',
               '2026-03-01 15:00:00.25+01', '2026-03-01 14:00', ARRAY['a "b"\,{', NULL, 'NULL', ''], '{{1,2},{3,4}}',
               '{"a": 1}', 'calm', 7);
           ALTER DATABASE postgres SET DateStyle = German; ALTER DATABASE postgres SET TimeZone = 'Asia/Tokyo';
           ALTER DATABASE postgres SET bytea_output = escape"#,
    );
    let expected = Typed {
        flag: true,
        whole: u64::MAX,
        price: 0.1,
        bytes: vec![0, 255],
        at: "2026-03-01T14:00:00.25Z".parse().unwrap(),
        local: "2026-03-01T14:00:00Z".parse().unwrap(),
        words: [Some(r#"a "b"\,{"#), None, Some("NULL"), Some("")].map(|word| word.map(String::from)).into(),
        grid: vec![vec![1, 2], vec![3, 4]],
        document: [("a".to_owned(), 1)].into(),
        mood: Mood::Calm,
        small: 7,
        absent: None,
    };
    let bouncer = postgres.bouncer();
    let typed = TableSpout::<Typed>::new(store_at(bouncer.port), "My shop.a\"b");
    assert_eq!(Reading::new(typed).rest().unwrap(), [expected]);

    let any = TableSpout::<Value>::new(postgres.store().schema("My shop"), "a\"b");
    let row = Reading::new(any).rest().unwrap().remove(0);
    let some = ["Flag", "price", "at", "grid", "document", "small"].map(|name| row[name].clone());
    assert_eq!(json!(some), json!([true, "0.10", "2026-03-01T14:00:00.25Z", [[1, 2], [3, 4]], {"a": 1}, 7]));
}

#[test]
fn a_prepared_transaction_is_waited_for_and_a_caching_sequence_is_refused() {
    let postgres = Postgres::with_options("-c fsync=off -c max_prepared_transactions=1");
    postgres.sql("CREATE TABLE orders (id int GENERATED ALWAYS AS IDENTITY PRIMARY KEY)");
    Session::new(postgres.psql()).run("BEGIN; INSERT INTO orders DEFAULT VALUES; PREPARE TRANSACTION 'slow'");
    postgres.sql("INSERT INTO orders DEFAULT VALUES");
    let orders = || TableSpout::<(u8,)>::new(postgres.store(), "orders").rising("id").connections(1);
    let mut reading = Reading::new(orders());
    eventually("it says what it waits for", || {
        assert_eq!(reading.batch(10).unwrap(), []);
        reading.warnings.iter().any(|warning| warning.contains("'slow'"))
    });
    postgres.sql("COMMIT PREPARED 'slow'");
    assert_eq!(reading.rest().unwrap(), [(1,), (2,)]);

    postgres.sql("ALTER TABLE orders ALTER id SET CACHE 20");
    let error = refusal(orders()).to_string();
    assert!(
        error.contains("ALTER SEQUENCE orders_id_seq CACHE 1") && error.contains("assume_commits_within"),
        "{error}"
    );
}
