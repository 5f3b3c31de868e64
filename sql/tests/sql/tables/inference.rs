//! A table of files that declares no columns.

use std::time::Duration;

use serde_json::{Value, json};

use super::job::{ALL_TYPES, Job, all_types, files};
use super::writing::{copy, formats};

/// The types of the columns, which `SELECT *` must give in this order.
fn types(job: &Job, options: &str, columns: &[&str]) -> Vec<String> {
    let table = format!("CREATE TABLE t WITH ({options})");
    let header = job.text(&format!("{table}; SELECT * FROM t"), &["--format", "csv"]);
    assert_eq!(header.lines().next().unwrap(), columns.join(","));
    // A type is named where it cannot be cast.
    let sink = "CREATE TABLE o (x ROW<never BOOLEAN>) WITH ('connector' = 'blackhole')";
    let type_of = |column: &&str| {
        let failure = job.failure(&format!("{table}; {sink}; INSERT INTO o SELECT `{column}` FROM t"));
        failure.split_once("the query gives it ").unwrap().1.lines().next().unwrap().to_owned()
    };
    columns.iter().map(type_of).collect()
}

#[test]
fn json_and_csv_get_the_narrowest_types_that_hold_their_values() {
    let job = Job::new();
    job.write(
        "in.json",
        r#"{"z": 1, "price": 1, "at": "2026-03-01", "mixed": 1, "tags": [], "none": null}
        {"Z": 2, "price": 2.5, "at": "2026-03-01 14:00:00", "mixed": "x", "tags": [1]}"#,
    );
    let columns = ["z", "price", "at", "mixed", "tags", "none"];
    let expected = ["BIGINT", "DOUBLE", "TIMESTAMP", "VARCHAR", "ARRAY<BIGINT>", "VARCHAR"];
    assert_eq!(types(&job, &files("in.json", "json"), &columns), expected);

    job.write("in.csv", "Report\n\nzip;n;price;ok;due;id\n01067;1;1,5;TRUE;2026-03-01;12345678901234567890\n20095;;2;false;;1\n");
    let options = format!("{}, 'csv.decimal-mark' = ','", files("in.csv", "csv"));
    let expected = ["VARCHAR", "BIGINT", "DOUBLE", "BOOLEAN", "DATE", "VARCHAR"];
    assert_eq!(types(&job, &options, &["zip", "n", "price", "ok", "due", "id"]), expected);
}

#[test]
fn the_columns_stay_as_the_folder_grows() {
    let job = Job::new();
    job.write("in/.hidden", "{\"h\": 1}\n")
        .write("in/0", "")
        .write("in/9", "{\"n\": 1, \"part\": {\"x\": 2}}\n");
    let sql = format!(
        "CREATE TABLE t (twice AS 2 * part.x) WITH ({}); SELECT n, twice FROM t",
        files("in", "json")
    );
    let flags = ["--format", "json", "--data-dir", "data"];
    assert_eq!(job.run(&sql, &flags), [json!({"n": 1, "twice": 4})]);
    // The clock of files is coarse.
    std::thread::sleep(Duration::from_millis(20));
    job.write("in/10", "{\"other\": true, \"n\": \"2\"}\n");
    assert_eq!(job.run(&sql, &flags), [json!({"n": 1, "twice": 4}), json!({"n": 2, "twice": Value::Null})]);
}

#[test]
fn parquet_and_avro_give_their_own_types_and_miss_no_column_silently() {
    let job = Job::new();
    job.write_rows("in", &all_types());
    for format in formats().skip(2) {
        job.run(&copy(ALL_TYPES, &files(format, format)), &[]);
        let table = format!("CREATE TABLE t WITH ({})", files(&format!("{format}/*.{format}"), format));
        job.query(&table, ALL_TYPES, "SELECT * FROM t").is(&all_types());
        job.read("id INT, cents INT", &files(format, format))
            .rejects(&[(":1", "no column `cents`"), (":2", "no column `cents`")]);
    }
}

#[test]
fn what_cannot_be_inferred_says_why() {
    let job = Job::new();
    job.write("text", "hello\n");
    let cases = [
        (files("missing", "json"), "no file yet"),
        (files("text", "json"), "line 1"),
        (files("text", "csv"), "no record"),
        (files("text", "csv") + ", 'csv.header' = 'false'", "no header"),
        ("'connector' = 'stdin', 'format' = 'csv'".to_owned(), "only those of files"),
    ];
    for (options, expected) in cases {
        let failure = job.failure(&format!("CREATE TABLE t WITH ({options})"));
        assert!(failure.contains("job.sql:1:") && failure.contains(expected), "{failure}");
    }
}
