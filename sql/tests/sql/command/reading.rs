//! Queries by HTTP and in the shell.

use harness::http::Client;
use harness::programs::{Folder, Run, eventually};

use super::{ORDERS, Shop, VIEWS, leister_sql, orders};

#[test]
fn any_select_over_views_is_answered() {
    let shop = Shop::with(30, "");
    for (query, rows) in [
        ("SELECT * FROM totals ORDER BY total DESC LIMIT 2;", r#"[["c",10,155],["b",10,145]]"#),
        ("SELECT total FROM dear WHERE name = 'a'", "[[135]]"),
        ("SELECT COUNT(*), COUNT(*) FROM every", "[[30,30]]"),
        (
            "SELECT s.n, t.n FROM by_shop s JOIN totals t USING (item) WHERE shop = 1 AND t.item = 'b'",
            "[[2,10]]",
        ),
        ("SELECT item FROM totals WHERE total = (SELECT MAX(total) FROM totals)", r#"[["c"]]"#),
        (
            "SELECT item, RANK() OVER (ORDER BY total DESC) FROM totals ORDER BY 1",
            r#"[["a",3],["b",2],["c",1]]"#,
        ),
        ("SELECT n FROM totals UNION SELECT n FROM by_shop ORDER BY 1", "[[2],[10]]"),
        ("SELECT DISTINCT ON (n) item FROM totals ORDER BY n, item DESC", r#"[["c"]]"#),
        (
            "SELECT id FROM every WHERE id NOT IN (SELECT shop FROM by_shop) ORDER BY id LIMIT 1 OFFSET 1",
            "[[6]]",
        ),
        (
            "SELECT item || '!', concat(item, n), lpad(item, 3, '.') FROM totals WHERE item = 'a'",
            r#"[["a!","a10","..a"]]"#,
        ),
        ("SELECT n FROM totals WHERE item = 'a' AND item = 'b'", "[]"),
        ("SELECT now() > TIMESTAMP '2020-01-01 00:00:00'", "[[true]]"),
        ("SELECT SUM(n) OVER (ORDER BY item ROWS 1 PRECEDING) FROM totals ORDER BY item", "[[10],[20],[20]]"),
        ("SELECT SUM(DISTINCT n), SUM(n) FILTER (WHERE shop = 0) FROM by_shop HAVING SUM(n) > 1", "[[2,6]]"),
        ("SELECT (SELECT SUM(n) FROM by_shop s WHERE s.item = t.item) FROM totals t", "[[10],[10],[10]]"),
        ("DESCRIBE Dear", r#"[["name","VARCHAR"],["Total","BIGINT"]]"#),
    ] {
        shop.answers(query, rows);
    }
    let table = Client::new(shop.http)
        .post("/drpc/sql_table", "SELECT item, n AS Many, NULL AS z FROM totals WHERE item = 'a'");
    let table: serde_json::Value = serde_json::from_str(table.ok()).unwrap();
    assert_eq!(table["columns"][1], serde_json::json!({"name": "Many", "kind": "number"}));
    assert_eq!(table["rows"], serde_json::json!([["a", "10", null]]));
}

#[test]
fn a_query_reads_all_its_views_at_one_batch() {
    let shop = Shop::with(1, "--batch-lines 3");
    let query = "SELECT (SELECT SUM(n) FROM totals), (SELECT SUM(n) FROM by_shop WHERE shop IN (0, 1, 2, 3, 4)), \
                 (SELECT COUNT(*) FROM every)";
    let mut end = 1;
    // All of a round's batches may commit between two queries.
    harness::eventually("a query has met the batches", || {
        let (start, mut has_met) = (end, false);
        end += 900;
        shop.folder.append("orders/1.jsonl", orders(start..end));
        harness::eventually("the orders are counted", || {
            let [[a, b, c]]: [[usize; 3]; 1] = serde_json::from_str(shop.ask(query).ok()).unwrap();
            assert_eq!([a, a], [b, c]);
            has_met |= start < a && a < end;
            a == end
        });
        has_met
    });
}

#[test]
fn a_query_can_neither_write_nor_read_a_source() {
    let shop = Shop::with(3, "");
    for (query, cause) in [
        ("SELECT * FROM orders", "add a MATERIALIZED VIEW"),
        ("SELECT 1 FROM totals WHERE n IN (SELECT id FROM cheap)", "the table 'orders' are not kept"),
        ("SELECT * FROM 'orders/1.jsonl'", "there is no table or view"),
        ("INSERT INTO orders SELECT * FROM orders", "can only be read"),
        ("COPY totals TO 'out.csv'", "can only be read"),
        ("CREATE TABLE t (a INT) WITH ('path' = 'job.sql')", "can only be read"),
        ("SELECT * INTO t FROM totals", "cannot write"),
        ("WITH t AS (SELECT 1) INSERT INTO totals SELECT * FROM totals", "query:1:"),
        ("SELECT 1; SELECT 2", "one query at a time"),
        ("SELECT\n  m FROM totals", "query:2:3"),
        ("DESCRIBE nothing", "there is no table or view"),
        ("SELECT n + 9223372036854775807 FROM totals", "verflow"),
        ("SELECT SUM(n * 9223372036854775807) FROM totals", "Int64"),
        ("SELECT SUM(n * 9223372036854775807) OVER () FROM totals", "Int64"),
        ("SELECT n / 0.0e0 FROM totals", "zero"),
        ("SELECT (SELECT n FROM totals)", "more than one row"),
    ] {
        shop.refuses(query, cause);
    }
    assert!(!shop.folder.path("out.csv").exists());
}

#[test]
fn the_shell_runs_a_script_up_to_its_first_error() {
    let shop = Shop::with(3, "");
    let mut shell = leister_sql(&shop.folder, &format!("shell --url http://{}", shop.http));
    let script = "\\d\r\n-- a; b\r\nSELECT 'é;\r\n' AS a; SELECT n\r\nFROM totals WHERE item = 'a';\r\nSELECT m FROM totals;\r\nSELECT 7";
    let outcome = shell.feed(script.as_bytes());
    let views = "name,kind,key\nby_shop,materialized view,\"shop, Item\"\ndear,view,\"\"\nevery,materialized view,id\n\
                 totals,materialized view,Item\n";
    assert_eq!(outcome.stdout, format!("{views}a\n\"é;\n\"\nn\n1\n"), "{outcome:?}");
    assert!(outcome.code == Some(1) && outcome.stderr.contains("1 | SELECT m FROM totals;\n"), "{outcome:?}");
    assert_eq!(
        shell.args(["--format", "json"]).feed(b"SELECT 7 AS a, 'b' AS b").stdout,
        "{\"a\":7,\"b\":\"b\"}\n"
    );
}

#[test]
fn every_process_of_a_cluster_answers_for_all() {
    let folder = Folder::new();
    folder.append("job.sql", format!("{ORDERS}{VIEWS}"));
    folder.append("orders/1.jsonl", orders(0..300));
    let peers = [(); 2].map(|()| format!("127.0.0.1:{}", harness::free_port())).join(",");
    let mut jobs = [0, 1].map(|process| {
        let args = format!(
            "run job.sql --serve --http 127.0.0.1:0 --http-everywhere --pg off --workers 1 --cluster {peers} \
             --process {process} --data-dir data{process} --checkpoints file://{}",
            folder.path("checkpoints").display()
        );
        leister_sql(&folder, &args).env("LEISTER_CLUSTER_SECRET", "only for these tests").start()
    });
    let query =
        "SELECT (SELECT SUM(cents) FROM every), (SELECT SUM(n) FROM by_shop WHERE shop IN (0, 1, 2, 3))";
    for job in &mut jobs {
        let address = job.url().trim_start_matches("http://").parse().unwrap();
        eventually("[[44850,240]]", || Client::new(address).post("/drpc/sql", query).body);
    }
}

#[cfg(unix)]
#[test]
fn a_signal_ends_a_serving_job() {
    let shop = Shop::with(3, "");
    let id = shop.job.child.id().to_string();
    super::command(&shop.folder, "sh", "-c").arg(format!("kill {id}")).ok();
    assert_eq!(shop.job.finish().code, Some(0));
}
