//! PostgreSQL as a sink and as a source, against a real server.

use std::ops::ControlFlow;

use leister::Guarantee;
use leister::store::{EmbeddedStore, MapSpec, Scan, Store};
use serde_json::{Value, json};
use test_postgres::Postgres;

use super::job::{ALL_TYPES, Job, all_types, files, sorted};
use super::writing::copy;

fn options(server: &Postgres, connector: &str, table: &str) -> String {
    format!("'connector' = '{connector}', 'url' = '{}', 'table-name' = '{table}'", server.url())
}

fn rows(server: &Postgres, query: &str) -> Vec<Value> {
    let text = server.sql(&format!("SELECT row_to_json(t) FROM ({query}) t"));
    sorted(text.lines().map(|line| serde_json::from_str(line).unwrap()).collect())
}

#[test]
fn every_type_is_written_and_imported_equal() {
    let (job, server) = (Job::new(), Postgres::start());
    server.sql(
        "CREATE SCHEMA shop; CREATE TABLE shop.things (id int PRIMARY KEY, flag bool, tiny smallint, big bigint, share real,
        ratio float8, price numeric(7, 2), wide numeric, word text, raw bytea, born date, alarm time, seenAt timestamptz,
        tags text[], counts jsonb, home jsonb)",
    );
    let table = options(&server, "postgres", "shop.things");
    job.write_rows("in", &all_types()).run(&copy(ALL_TYPES, &table), &[]);
    let equal = "price = -12345.6 AND raw = '\\x00ff' AND born = '1969-12-31' AND alarm = '23:59:58.000123' AND \
        seenAt = '2026-03-01 15:00:00.123+01' AND tags = ARRAY['x', NULL, ''] AND (home->>'zipCode')::int = 501";
    assert_eq!(server.sql(&format!("SELECT id FROM shop.things WHERE {equal}")), "1");
    job.read(ALL_TYPES, &table).is(&all_types());
    job.read("id INT, big INT", &table).rejects(&[("", "out of the range of INT")]);
}

#[test]
fn a_table_is_kept_equal_by_its_primary_key() {
    let (job, server) = (Job::new(), Postgres::start());
    server.sql(
        "CREATE TABLE rare (word text PRIMARY KEY, n bigint); CREATE TABLE counts (n bigint PRIMARY KEY)",
    );
    let words = format!("CREATE TABLE t (word VARCHAR) WITH ({})", files("in", "raw"));
    let (rare, counts) = (options(&server, "jdbc", "rare"), options(&server, "postgres", "counts"));
    let sql = format!(
        "{words}; CREATE VIEW totals AS SELECT word, COUNT(*) AS n FROM t GROUP BY word;
        CREATE TABLE rare (word VARCHAR, n BIGINT, PRIMARY KEY (word) NOT ENFORCED) WITH ({rare});
        CREATE TABLE counts (n BIGINT, PRIMARY KEY (n) NOT ENFORCED) WITH ({counts});
        INSERT INTO rare SELECT * FROM totals WHERE n < 3;
        INSERT INTO counts SELECT n FROM totals"
    );
    job.write("in/1", "a\na\nb\nc\n").run(&sql, &["--data-dir", "data"]);
    job.write("in/2", "b\na\n").run(&sql, &["--data-dir", "data", "--batch-lines", "1"]);
    assert_eq!(
        rows(&server, "TABLE rare"),
        sorted(vec![json!({"word": "b", "n": 2}), json!({"word": "c", "n": 1})])
    );
    // One word has left the count of 1, which another still has.
    assert_eq!(rows(&server, "TABLE counts"), [1, 2, 3].map(|n| json!({"n": n})));

    let failure = job.failure(&format!(
        "{words}; CREATE TABLE o (n BIGINT) WITH ({counts});\nINSERT INTO o SELECT COUNT(*) FROM t"
    ));
    assert!(failure.contains("job.sql:2:") && failure.contains("give the table a PRIMARY KEY"), "{failure}");
}

#[test]
fn a_rising_column_imports_only_new_rows_with_a_password_from_the_environment() {
    let (mut job, server) = (Job::new(), Postgres::start());
    server.sql(
        "CREATE TABLE orders (id serial PRIMARY KEY, cents int); INSERT INTO orders (cents) VALUES (1), (2)",
    );
    job.prepare = Box::new(|command| _ = command.env("SECRET", "p@ss/w%rd"));
    let table = options(&server, "postgres", "orders");
    let failure = job.failure(&format!(
        "CREATE TABLE t (cents INT) WITH ({table}, 'username' = 'nobody', 'password' = '${{SECRET}}'); SELECT * FROM t"
    ));
    assert!(
        failure.contains("nobody") && !failure.contains("p@ss") && !failure.contains("p%40ss"),
        "{failure}"
    );

    let sql = format!(
        "CREATE TABLE t (cents INT) WITH ({table}, 'rising-column' = 'id'); SELECT SUM(cents) AS total FROM t"
    );
    let flags = ["--data-dir", "data", "--format", "json"];
    assert_eq!(job.run(&sql, &flags), [json!({"total": 3})]);
    server.sql("INSERT INTO orders (cents) VALUES (40)");
    assert_eq!(job.run(&sql, &flags), [json!({"total": 43})]);
}

#[test]
fn a_view_of_a_replicated_table_equals_the_servers_own_answer() {
    let (job, server) = (Job::new(), Postgres::logical());
    server.sql(
        "CREATE TABLE stock (id int PRIMARY KEY, shelf text, units int); ALTER TABLE stock REPLICA IDENTITY FULL;
        INSERT INTO stock SELECT n, 's' || n % 3, n FROM generate_series(1, 50) n",
    );
    let query = "SELECT shelf, COUNT(*) AS kinds, MIN(units) AS least FROM stock GROUP BY shelf";
    let table = |key| {
        format!(
            "CREATE TABLE stock (id INT, shelf VARCHAR, units INT{key}) WITH ({})",
            options(&server, "postgres-cdc", "stock")
        )
    };
    assert!(job.failure(&table("")).contains("needs a primary key"));
    let sql = format!("{}; {query}", table(", PRIMARY KEY (id) NOT ENFORCED"));
    let edits = [
        "SELECT 1",
        "UPDATE stock SET shelf = NULL, id = -id WHERE id % 7 = 0; DELETE FROM stock WHERE id IN (1, 2)",
        "TRUNCATE stock; INSERT INTO stock VALUES (1, 'new', 5)",
    ];
    for edit in edits {
        server.sql(edit);
        assert_eq!(
            job.run(&sql, &["--data-dir", "data", "--format", "json"]),
            rows(&server, query),
            "{edit}"
        );
    }
    // Its stored rows have their cells by place.
    let moved = sql.replacen("id INT, shelf VARCHAR", "shelf VARCHAR, id INT", 1);
    let refused = job.command("run", &moved).args(["--data-dir", "data"]).output().unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("holds rows with other columns"),
        "{refused:?}"
    );
}

#[test]
fn a_replicated_row_keeps_its_stored_form() {
    let (job, server) = (Job::new(), Postgres::logical());
    server.sql(
        "CREATE TABLE stock (id int, shelf text, units int, PRIMARY KEY (id, shelf));
        INSERT INTO stock VALUES (7, 'a,b', NULL)",
    );
    let sql = format!(
        "CREATE TABLE stock (id INT, shelf VARCHAR, units INT, PRIMARY KEY (id, shelf) NOT ENFORCED) WITH ({});
        SELECT COUNT(*) AS n FROM stock",
        options(&server, "postgres-cdc", "stock")
    );
    assert_eq!(job.run(&sql, &["--data-dir", "data", "--format", "json"]), [json!({"n": 1})]);
    let store = EmbeddedStore::open_read_only(job.path("data")).unwrap();
    let map = store.open(&MapSpec::state("stock-table--rows", Guarantee::Opaque).read_only()).unwrap();
    let mut pages = Vec::new();
    map.scan(&Scan::all(), &mut |_, record| {
        pages.push(record.value.escape_ascii().to_string());
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    // The page ends with the key `7,a\,b`, each byte one higher, and then the cells as MessagePack's binary.
    let entry = b"8-b]-c\0\xc4\x07\x21\x07\x53a,b\0".escape_ascii().to_string();
    assert!(pages.len() == 1 && pages[0].ends_with(&entry), "{pages:?}");
}
