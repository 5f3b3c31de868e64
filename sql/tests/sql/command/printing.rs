//! `run` to the end of the input, and `explain`.

use harness::programs::{Folder, Run};

use super::{ORDERS, VIEWS, leister_sql, orders};

fn job(statements: &str) -> Folder {
    let folder = Folder::new();
    folder.append("job.sql", format!("{ORDERS}{statements}"));
    folder.append("orders/1.jsonl", orders(0..60));
    folder
}

#[test]
fn each_format_prints_values_as_they_are() {
    let folder = job(
        "SELECT item, CAST(cents AS DECIMAL(6, 2)) AS Price, TIMESTAMP '2026-03-01 14:00:00.250' AS seen, \
                      ARRAY[id, 7] AS ids, CASE id WHEN 0 THEN '' WHEN 1 THEN '=a,\"é\"\n' END AS note \
                      FROM orders WHERE id < 3",
    );
    let print = |format| leister_sql(&folder, &format!("run job.sql {format}")).ok();
    let json = r#"{"Item":"a","Price":0.00,"seen":"2026-03-01 14:00:00.250","ids":[0,7],"note":""}
{"Item":"b","Price":1.00,"seen":"2026-03-01 14:00:00.250","ids":[1,7],"note":"=a,\"é\"\n"}
{"Item":"c","Price":2.00,"seen":"2026-03-01 14:00:00.250","ids":[2,7],"note":null}
"#;
    let csv = r#"Item,Price,seen,ids,note
a,0.00,2026-03-01 14:00:00.250,"[0,7]",""
b,1.00,2026-03-01 14:00:00.250,"[1,7]","'=a,""é""
"
c,2.00,2026-03-01 14:00:00.250,"[2,7]",
"#;
    let table = r#" Item | Price | seen                    | ids   | note
------+-------+-------------------------+-------+----------
 a    |  0.00 | 2026-03-01 14:00:00.250 | [0,7] |
 b    |  1.00 | 2026-03-01 14:00:00.250 | [1,7] | =a,"é"\n
 c    |  2.00 | 2026-03-01 14:00:00.250 | [2,7] | NULL
(3 rows)
"#;
    assert_eq!([print("--format json"), print(""), print("--format table")], [json, csv, table]);
}

#[test]
fn the_output_depends_on_neither_batches_nor_workers() {
    let selects =
        "SELECT id FROM every LIMIT 3; SELECT * FROM by_shop ORDER BY n LIMIT 4; SELECT id FROM every";
    let folder = job(&format!("{VIEWS}{selects}"));
    let printed = leister_sql(&folder, "run job.sql --workers 1").ok();
    let ids = String::from_iter((0..60).map(|id| format!("{id}\n")));
    assert!(printed.starts_with("id\n0\n1\n2\n\nshop,") && printed.ends_with(&ids), "{printed}");
    assert_eq!(leister_sql(&folder, "run job.sql --workers 3 --batch-lines 7").ok(), printed);
}

#[test]
fn a_job_is_read_as_editors_save_it() {
    let folder = Folder::new();
    let text = "-- Größe\r\nSELECT 'é\r\n' AS a;\r\n";
    folder.append("bom.sql", format!("\u{feff}{text}"));
    folder.append(
        "wide.sql",
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes)),
    );
    folder.append("latin.sql", b"SELECT 1;\n-- Gr\xf6\xdfe\n");
    for name in ["bom", "wide"] {
        assert_eq!(leister_sql(&folder, &format!("run {name}.sql --format json")).ok(), "{\"a\":\"é\\n\"}\n");
    }
    leister_sql(&folder, "run latin.sql").refused("latin.sql: line 2 is not UTF-8");
    leister_sql(&folder, "run none.sql").refused("cannot read the job none.sql");
}

#[test]
fn errors_are_plain() {
    let mistake = leister_sql(&job("SELECT cent FROM orders"), "run job.sql").refused("job.sql:3:8: ");
    let folder = job("SELECT 1 / cents FROM orders");
    let bad_row = leister_sql(&folder, "run job.sql")
        .env("RUST_BACKTRACE", "1")
        .refused("leister-sql: orders/1.jsonl:1: ");
    assert!(bad_row.contains("in a SELECT\n") && bad_row.ends_with("dead_letters\n"), "{bad_row}");
    for error in [mistake, bad_row] {
        assert!(!error.contains(".rs") && !error.contains("backtrace"), "{error}");
    }
}

#[test]
fn a_resumable_run_leaves_windows_open_and_late_rows_are_told() {
    let folder = Folder::new();
    folder.append(
        "job.sql",
        "CREATE TABLE clicks (ts TIMESTAMP, WATERMARK FOR ts AS ts)
         WITH ('connector' = 'filesystem', 'path' = 'clicks', 'format' = 'json');
         SELECT window_start, COUNT(*) AS n FROM TABLE(TUMBLE(TABLE clicks, DESCRIPTOR(ts), INTERVAL '1' HOUR))
         GROUP BY window_start, window_end",
    );
    let click = |time| folder.append("clicks/1.jsonl", format!("{{\"ts\":\"2026-03-01 {time}:00\"}}\n"));
    ["10:05", "11:05"].into_iter().for_each(click);
    let first = "window_start,n\n2026-03-01 10:00:00,1\n";
    assert_eq!(leister_sql(&folder, "run job.sql --data-dir data --resumable").ok(), first);
    ["10:10", "11:10"].into_iter().for_each(click);
    let last = leister_sql(&folder, "run job.sql --data-dir data").feed(b"");
    assert_eq!(last.stdout, format!("{first}2026-03-01 11:00:00,2\n"));
    assert!(last.stderr.contains("1 late row was left out"), "{last:?}");
}

#[test]
fn explain_names_plans_states_and_keys_without_any_input() {
    let folder = Folder::new();
    folder.append("job.sql", format!("{ORDERS}{VIEWS}"));
    let plan = leister_sql(&folder, "explain job.sql").ok();
    for part in
        ["MATERIALIZED VIEW totals (job.sql:4)", "group by item", "totals-rows holds", "by: shop, Item"]
    {
        assert!(plan.contains(part), "{part} is not in {plan}");
    }
}
