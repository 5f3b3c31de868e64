//! `INSERT INTO` files and standard output.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::job::{ALL_TYPES, Job, all_types, files};

pub fn copy(columns: &str, to: &str) -> String {
    let from = files("in", "json");
    format!(
        "CREATE TABLE t ({columns}) WITH ({from}); CREATE TABLE o ({columns}) WITH ({to}); INSERT INTO o SELECT * FROM t"
    )
}

pub fn formats() -> impl Iterator<Item = &'static str> {
    let typed = [cfg!(feature = "parquet").then_some("parquet"), cfg!(feature = "avro").then_some("avro")];
    ["json", "csv"].into_iter().chain(typed.into_iter().flatten())
}

#[test]
fn every_type_reads_back_equal_from_every_format() {
    let job = Job::new();
    job.write_rows("in", &all_types());
    let options = [
        format!(
            "{}, 'sink.compression' = 'gzip', 'json.timestamp-format.standard' = 'SQL'",
            files("gzip", "json")
        ),
        format!("{}, 'csv.header' = 'false', 'csv.field-delimiter' = '\\t'", files("tabs", "csv")),
    ];
    for options in formats().map(|format| files(format, format)).chain(options) {
        job.run(&copy(ALL_TYPES, &options), &[]);
        job.read(ALL_TYPES, &options).is(&all_types());
    }
    let inferred = format!("CREATE TABLE t WITH ({})", files("gzip", "json"));
    job.query(&inferred, "id INT", "SELECT id FROM t").is(&[json!({"id": 1}), json!({"id": 2})]);
    assert!(job.list("gzip")[0].ends_with(".jsonl.gz"));
    assert!(job.text_of("tabs").starts_with("1\ttrue\t"));
}

#[test]
fn long_decimals_keep_every_digit() {
    let (job, digits) = (Job::new(), "-1234567890123456789012345678.0123456789");
    job.write("in", format!(r#"{{"d": {digits}}}"#));
    for format in formats() {
        job.run(&copy("d DECIMAL(38, 10)", &files(format, format)), &[]);
        let table = format!("CREATE TABLE t (d DECIMAL(38, 10)) WITH ({})", files(format, format));
        job.query(&table, "d VARCHAR", "SELECT d FROM t").is(&[json!({"d": digits})]);
    }
    assert_eq!(job.text_of("json"), format!("{{\"d\":\"{digits}\"}}\n"));
}

#[test]
fn csv_tells_null_from_empty_text_by_a_literal_and_defuses_formulas() {
    let job = Job::new();
    let rows = [json!({"a": "", "b": null}), json!({"a": null, "b": null}), json!({"a": "=1+1", "b": 2})];
    job.write_rows("in", &rows);
    let exact =
        format!("{}, 'csv.null-literal' = '\\N', 'csv.allow-formulas' = 'true'", files("exact", "csv"));
    job.run(&copy("a VARCHAR, b INT", &exact), &[]);
    job.read("a VARCHAR, b INT", &exact).is(&rows);
    job.run(&copy("a VARCHAR, b INT", &files("safe", "csv")), &[]);
    assert!(job.text_of("safe").contains("'=1+1,2"));
}

#[test]
fn partitions_are_folders_and_read_back_as_columns() {
    let job = Job::new();
    let row = |city: Value, n: i32| json!({"city": city, "n": n, "day": "2026-03-01"});
    let rows = [row(json!("../A/B=%41"), 1), row(Value::Null, 2), row(json!("Tromsø"), 3)];
    job.write_rows("in", &[&rows[..], &[row(json!("/".repeat(90)), 4)]].concat());
    let columns = "city VARCHAR, n INT, `day` DATE";
    for format in formats() {
        let parted = |name| {
            format!(
                "CREATE TABLE {name} ({columns}) PARTITIONED BY (`day`, city) WITH ({})",
                files(format, format)
            )
        };
        let tables = format!(
            "CREATE TABLE t ({columns}) WITH ({}); {}; INSERT INTO o SELECT * FROM t",
            files("in", "json"),
            parted("o")
        );
        job.query(&tables, "n INT", "SELECT n FROM t")
            .rejects(&[("in:4", "too long for the name of a folder")]);
        job.query(&parted("t"), columns, "SELECT * FROM t").is(&rows);
        job.query(&parted("t"), "one INT", "SELECT 1 FROM t").is(&vec![json!({"one": 1}); 3]);
    }
    let folders =
        Vec::from_iter(job.list("json").iter().map(|path| path.rsplit_once('/').unwrap().0.to_owned()));
    let cities = ["..%2FA%2FB%3D%2541", "Tromsø", "__HIVE_DEFAULT_PARTITION__"];
    assert_eq!(folders, cities.map(|city| format!("day=2026-03-01/city={city}")));
    assert_eq!(job.text_of("json"), "{\"n\":1}\n{\"n\":3}\n{\"n\":2}\n");
}

#[test]
fn a_partition_is_marked_once_the_watermark_passes_it() {
    // The first is how Nexmark declares its sink.
    let nexmark = "'sink.partition-commit.trigger' = 'partition-time', 'sink.partition-commit.delay' = '1 min',
        'partition.time-extractor.timestamp-pattern' = '$dt $hm:00', 'sink.rolling-policy.rollover-interval' = '1min',
        'sink.rolling-policy.check-interval' = '1min',";
    let (first, second) = ("dt=2026-03-01/hm=23%3A59/_SUCCESS", "dt=2026-03-02/hm=00%3A00/_SUCCESS");
    for (options, complete) in [(nexmark, &[first, second][..]), ("", &[first])] {
        let job = Job::new();
        let times =
            ["2026-03-01 23:59:30", "2026-03-02 00:00:10", "2026-03-02 00:01:10", "2026-03-02 00:02:03"];
        job.write_rows("in", &times.map(|time| json!({"ts": time})));
        let sql = format!(
            "CREATE TABLE t (ts TIMESTAMP(3), WATERMARK FOR ts AS ts - INTERVAL '4' SECOND) WITH ({});
            CREATE TABLE o (ts TIMESTAMP(3), dt STRING, hm STRING) PARTITIONED BY (dt, hm)
            WITH ({}, {options} 'sink.partition-commit.policy.kind' = 'success-file');
            INSERT INTO o SELECT ts, DATE_FORMAT(ts, 'yyyy-MM-dd'), DATE_FORMAT(ts, 'HH:mm') FROM t",
            files("in", "json"),
            files("out", "csv")
        );
        let markers =
            || Vec::from_iter(job.list("out").into_iter().filter(|name| name.ends_with("_SUCCESS")));
        job.run(&sql, &["--data-dir", "data", "--resumable"]);
        assert_eq!(markers(), complete);
        job.run(&sql, &["--data-dir", "data"]);
        assert_eq!((markers().len(), job.list("out").len()), (4, 8));
    }
}

#[test]
fn an_hour_in_one_column_is_marked_once_the_watermark_passes_it() {
    let job = Job::new();
    job.write_rows("in", &["2026-03-01 09:59:30", "2026-03-01 10:00:10"].map(|time| json!({"ts": time})));
    let sql = format!(
        "CREATE TABLE t (ts TIMESTAMP(3), WATERMARK FOR ts AS ts) WITH ({});
        CREATE TABLE o (ts TIMESTAMP(3), h STRING) PARTITIONED BY (h)
        WITH ({}, 'partition.time-extractor.timestamp-pattern' = '$h:00:00',
            'sink.partition-commit.policy.kind' = 'success-file');
        INSERT INTO o SELECT ts, DATE_FORMAT(ts, 'yyyy-MM-dd HH') FROM t",
        files("in", "json"),
        files("out", "csv")
    );
    job.run(&sql, &["--data-dir", "data", "--resumable"]);
    let markers = Vec::from_iter(job.list("out").into_iter().filter(|name| name.ends_with("_SUCCESS")));
    assert!(matches!(&markers[..], [only] if only.ends_with("09/_SUCCESS")), "{markers:?}");
}

#[test]
fn changes_are_written_net_with_their_operation() {
    for format in formats() {
        let job = Job::new();
        let sql = format!(
            "CREATE TABLE t (word VARCHAR) WITH ({}); CREATE TABLE o (word VARCHAR, n BIGINT) WITH ({});
            INSERT INTO o SELECT word, COUNT(*) FROM t GROUP BY word",
            files("in", "raw"),
            files("out", format)
        );
        job.write("in/1", "a\na\nb\n").run(&sql, &["--data-dir", "data"]);
        job.write("in/2", "c\na\na\n").run(&sql, &["--data-dir", "data"]);
        let change = |operation, word, n| json!({"_op": operation, "word": word, "n": n});
        job.read("_op VARCHAR, word VARCHAR, n BIGINT", &files("out", format)).is(&[
            change("insert", "a", 2),
            change("insert", "b", 1),
            change("retract", "a", 2),
            change("insert", "a", 4),
            change("insert", "c", 1),
        ]);
    }
}

#[test]
fn a_sink_rejects_null_where_it_cannot_be_and_names_fill_columns() {
    let job = Job::new();
    job.write("in", "a,b\n1,x\n,y\n");
    let table = format!("CREATE TABLE t (a INT, b VARCHAR) WITH ({})", files("in", "csv"));
    let read = job.query(&table, "b VARCHAR, c INT, a INT NOT NULL", "(a, b) SELECT * FROM t");
    assert_eq!(read.rows, [json!({"a": 1, "b": "x", "c": null})]);
    read.rejects(&[("in:3", "`a` cannot be NULL")]);
    let failure = job.failure(&format!("{table}; CREATE TABLE o (a INT NOT NULL, b VARCHAR) WITH ('connector' = 'blackhole'); INSERT INTO o (b) SELECT b FROM t"));
    assert!(failure.contains("'a' cannot be NULL"), "{failure}");
}

#[test]
fn printed_changes_add_up_and_a_blackhole_still_computes() {
    let job = Job::new();
    job.write("in", "n\n1\n2\n1\n0\n1\n");
    let table = format!("CREATE TABLE t (n INT) WITH ({})", files("in", "csv"));
    let sql = format!(
        "{table}; CREATE TABLE o (n INT, c BIGINT) WITH ('connector' = 'print'); INSERT INTO o SELECT n, COUNT(*) FROM t GROUP BY n"
    );
    let mut sums = BTreeMap::new();
    for row in job.run(&sql, &["--batch-lines", "1"]) {
        *sums.entry((row["n"].as_i64().unwrap(), row["c"].as_i64().unwrap())).or_insert(0) +=
            if row["_op"] == "insert" { 1 } else { -1 };
    }
    assert_eq!(Vec::from_iter(sums), [((0, 1), 1), ((1, 1), 0), ((1, 2), 0), ((1, 3), 1), ((2, 1), 1)]);
    let failure = job.failure(&format!(
        "{table}; CREATE TABLE o (n INT) WITH ('connector' = 'blackhole'); INSERT INTO o SELECT 6 / n FROM t"
    ));
    assert!(failure.contains("in:5"), "{failure}");
}
