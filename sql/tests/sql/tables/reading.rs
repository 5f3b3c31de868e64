//! Records become rows, or are rejected with their place.

use std::fs::File;
use std::io::Write;
use std::process::Stdio;

use harness::eventually;
use serde_json::{Map, Value, json};

use super::job::{ALL_TYPES, Job, all_types, files, sorted};

#[test]
fn every_type_is_read_from_json() {
    Job::new().write_rows("in", &all_types()).read(ALL_TYPES, &files("in", "json")).is(&all_types());
}

#[test]
fn fields_come_in_any_order_and_spelling_or_not_at_all() {
    let mut rng = fastrand::Rng::with_seed(7);
    let names = [["id", "ID"], ["userName", "user_name"], ["größe", "GRÖßE"], ["last", "Last"]];
    let mut object = |inner: Option<(String, Value)>| {
        let (mut written, mut expected) = (vec![r#""_id": {"a": [1]}"#.to_owned()], Map::new());
        for spellings in names {
            let value = (spellings[0] == "id" || rng.bool()).then(|| "x".repeat(rng.usize(..300)));
            written
                .extend(value.iter().map(|value| format!(r#""{}": "{value}""#, spellings[rng.usize(..2)])));
            expected.insert(spellings[0].to_owned(), json!(value));
        }
        if let Some((text, value)) = inner {
            written.push(format!(r#""part": {text}"#));
            expected.insert("part".to_owned(), value);
        }
        if rng.bool() {
            rng.shuffle(&mut written);
        }
        (format!("{{{}}}", written.join(", ")), Value::Object(expected))
    };
    let (lines, rows): (Vec<_>, Vec<_>) = (0..300)
        .map(|_| {
            let inner = object(None);
            object(Some(inner))
        })
        .unzip();
    let fields = "id VARCHAR, userName VARCHAR, `größe` VARCHAR, `last` VARCHAR";
    Job::new()
        .write("in", lines.join("\n"))
        .read(&format!("{fields}, part ROW<{fields}>"), &files("in", "json"))
        .is(&rows);
}

#[test]
fn a_value_that_does_not_fit_rejects_its_row() {
    let bad = [
        (r#"{"id": 2147483648}"#, "out of the range of INT"),
        (r#"{"id": 1.5}"#, "`1.5` is no INT"),
        (r#"{"id": ""}"#, "field `id`"),
        (r#"{"id": [1]}"#, "is no INT"),
        (r#"{"id": 1, "id": 2}"#, "two fields"),
        (r#"{"tiny": 128}"#, "out of the range of TINYINT"),
        (r#"{"big": 9223372036854775808}"#, "out of the range of BIGINT"),
        (r#"{"big": 9007199254740993.5}"#, "out of the range of BIGINT"),
        (r#"{"share": 1e39}"#, "out of the range of REAL"),
        (r#"{"price": 99999.995}"#, "out of the range of DECIMAL(7, 2)"),
        (r#"{"wide": 1e300}"#, "out of the range of DECIMAL(38, 10)"),
        (r#"{"price": "1,5"}"#, "is no DECIMAL"),
        (r#"{"flag": 2}"#, "is no BOOLEAN"),
        (r#"{"raw": "?"}"#, "Base64"),
        (r#"{"born": "2026-02-30"}"#, "field `born`"),
        (r#"{"born": "2026-03-01 12:00:00"}"#, "time of day"),
        (r#"{"alarm": "25:00:00"}"#, "is no TIME"),
        (r#"{"seenAt": 1772373600}"#, "'timestamp-format'"),
        (r#"{"tags": "x"}"#, "an array"),
        (r#"{"counts": {"x": 1}}"#, "`x` is no INT"),
        (r#"{"home": {"visits": [{"at": "noon"}]}}"#, "field `home`: field `visits`: field `at`"),
        (r#"{"data": [{"id": 1}]}"#, "none of its fields"),
        (r#"[1, true]"#, "an object"),
        (r#"{"id": 1"#, "'json.layout'"),
    ];
    let lines = Vec::from_iter(bad.iter().map(|(line, _)| *line)).join("\n");
    let read = Job::new().write("in", lines + "\n{\"id\": 3}\n").read(ALL_TYPES, &files("in", "json"));
    let places = Vec::from_iter((1..=bad.len()).map(|line| format!("in:{line}")));
    read.rejects(&Vec::from_iter(places.iter().zip(bad).map(|(place, (_, cause))| (&**place, cause))));
    assert_eq!(read.rows.len(), 1);
}

#[test]
fn values_are_read_exactly_from_their_other_spellings() {
    let job = Job::new();
    job.write(
        "in",
        r#"{"n": "42", "d": 1234567890123456789012.345, "s": 123456789012345678901234, "t": "2026-03-01 14:00:00.1239"}
        {"n": 4.0, "d": "-5e-4", "s": {"b": 1.10, "a": []}, "t": "2026-03-01T16:00:00+02:00"}
        {"N": 1, "n": 2, "d": 0.30000000000000004, "s": "\u00e9\"", "t": "2026-03-01"}"#,
    );
    let table = format!(
        "CREATE TABLE t (n INT, d DECIMAL(25, 3), s VARCHAR, t TIMESTAMP(3)) WITH ({})",
        files("in", "json")
    );
    job.query(&table, "n INT, d VARCHAR, s VARCHAR, t TIMESTAMP(3)", "SELECT * FROM t").is(&[
        json!({"n": 42, "d": "1234567890123456789012.345", "s": "123456789012345678901234", "t": "2026-03-01T14:00:00.123Z"}),
        json!({"n": 4, "d": "-0.001", "s": r#"{"b": 1.10, "a": []}"#, "t": "2026-03-01T14:00:00Z"}),
        json!({"n": 2, "d": "0.300", "s": "é\"", "t": "2026-03-01T00:00:00Z"}),
    ]);
}

#[test]
fn what_no_query_reads_is_not_decoded_unless_it_is_not_null() {
    let job = Job::new();
    job.write("in", "{\"a\": 1, \"b\": \"?\", \"c\": 1, \"r\": {\"x\": \"?\", \"y\": 2}}\n{\"a\": 2, \"c\": null}\n{\"a\": 3}\n");
    let table = format!(
        "CREATE TABLE t (a INT, b INT, c INT NOT NULL, r ROW<x INT, y INT>) WITH ({})",
        files("in", "json")
    );
    let read = job.query(&table, "a INT, y INT", "SELECT a, r.y FROM t");
    assert_eq!(read.rows, [json!({"a": 1, "y": 2})]);
    read.rejects(&[("in:2", "`c` has no value"), ("in:3", "`c` has no value")]);
}

#[test]
fn a_row_keeps_its_place_for_a_query_that_fails_on_it() {
    let job = Job::new();
    job.write("in.csv", "a,b\n6,3\n1,0\n");
    let table = format!("CREATE TABLE t (a INT, b INT) WITH ({})", files("in.csv", "csv"));
    job.query(&table, "q INT", "SELECT a / b FROM t").rejects(&[("in.csv:3", "zero")]);
    job.write("in.csv", "a,b\n6,3\nx,1\n");
    let failure = job.failure(&format!("{table}; SELECT SUM(a) FROM t"));
    assert!(failure.contains("in.csv:3") && failure.contains("dead_letters"), "{failure}");
}

#[test]
fn csv_is_read_as_people_save_it() {
    let job = Job::new();
    let columns = "item VARCHAR, unit_price DECIMAL(9, 2), sold TIMESTAMP(3), due DATE, stamp TIMESTAMP(3)";
    let row = json!({"item": "Käse", "unit_price": 1234.5, "sold": "2026-03-01T14:00:00Z", "due": "2026-04-02", "stamp": null});
    job.write("a.csv", "\u{feff}Sales\r\n\r\nStamp;Sold;Unit Price;ITEM;note;due\r\n;2026-03-01 14:00;1234.5;Käse;x;2026/04/02\r\n;;;;;\r\n");
    job.read(columns, &files("a.csv", "csv")).is(std::slice::from_ref(&row));

    job.write("b.csv", b"junk\n# note\n'K\xe4se'|1.234,50|01.03.2026 15:00|02.04.2026|NA\n");
    let options = "'csv.header' = 'false', 'skip-lines' = '1', 'csv.allow-comments' = 'true', 'encoding' = 'windows-1252',
        'csv.field-delimiter' = '|', 'csv.quote-character' = '''', 'csv.decimal-mark' = ',', 'csv.thousands-separator' = '.',
        'timestamp-format' = '%d.%m.%Y %H:%M', 'time-zone' = 'Europe/Berlin', 'date-format' = '%d.%m.%Y', 'csv.null-literal' = 'NA'";
    job.read(columns, &format!("{}, {options}", files("b.csv", "csv"))).is(&[row]);

    job.write("c.csv", "a,b\n1772373600250,\"1,5\"\n");
    let options = format!("{}, 'fields.A.format' = 'epoch-millis'", files("c.csv", "csv"));
    job.read("a TIMESTAMP(3), b VARCHAR", &options)
        .is(&[json!({"a": "2026-03-01T14:00:00.25Z", "b": "1,5"})]);
    for number in ["DOUBLE", "DECIMAL(3, 1)"] {
        job.read(&format!("a TIMESTAMP(3), b {number}"), &options)
            .rejects(&[("c.csv:2", "'csv.decimal-mark'")]);
    }
}

#[test]
fn a_file_url_with_a_host_is_no_relative_path() {
    let options = "'connector' = 'filesystem', 'path' = 'file://host/in', 'format' = 'csv'";
    let failure = Job::new().failure(&format!("CREATE TABLE t (a INT) WITH ({options}); SELECT * FROM t"));
    assert!(failure.contains("with no host"), "{failure}");
}

#[test]
fn an_integer_that_a_spreadsheet_has_rounded_is_rejected() {
    let job = Job::new();
    job.write("in.csv", "id\n1.23457E+15\n1e+05\n");
    let read = job.read("id BIGINT", &files("in.csv", "csv"));
    assert_eq!(read.rows, [json!({"id": 100_000})]);
    read.rejects(&[("in.csv:2", "all of its digits")]);
}

#[test]
fn a_column_that_csv_lacks_is_no_silent_null() {
    let job = Job::new();
    job.write("in.csv", "a,b,cents\n1,2,3\n");
    let options = files("in.csv", "csv");
    job.read("a INT, b INT, cent INT", &options).rejects(&[("in.csv:2", "no column `cent`")]);
    let lenient = format!("{options}, 'missing-columns' = 'null'");
    job.read("a INT, b INT, cent INT", &lenient).is(&[json!({"a": 1, "b": 2, "cent": null})]);

    job.read("a INT, b INT, quote INT", &options).rejects(&[("in.csv:2", "no column `quote`")]);
    let failure = job.failure(&format!("CREATE TABLE t (x INT, y INT) WITH ({options}); SELECT * FROM t"));
    assert!(failure.contains("'encoding', 'skip-lines' or 'csv.header' = 'false'"), "{failure}");

    // As Nexmark declares its side input.
    job.write("side.txt", "0,zero\n1\n2,two,more\n");
    let path = job.path("side.txt");
    let options = format!(
        "'connector.type' = 'filesystem', 'connector.path' = 'file://{}', 'format.type' = 'csv'",
        path.display()
    );
    let read = job.read("key BIGINT, `value` VARCHAR", &options);
    assert_eq!(read.rows, [json!({"key": 0, "value": "zero"})]);
    read.rejects(&[("side.txt:2", "fewer cells"), ("side.txt:3", "more cells")]);
}

#[test]
fn arrays_of_json_globs_lines_and_standard_input_are_read() {
    let mut job = Job::new();
    job.write("in/a.json", "[\n  {\n    \"a\": 1\n  },\n  {\"a\": 2}\n]").write("in/b.txt", "one\r\ntwo");
    job.read("a INT", &format!("{}, 'json.layout' = 'any'", files("in/*.json", "json")))
        .is(&[json!({"a": 1}), json!({"a": 2})]);
    job.read("text VARCHAR", &files("in/b.txt", "raw")).is(&[json!({"text": "one"}), json!({"text": "two"})]);
    let input = job.write("typed", "b;a\n1;2\n").path("typed");
    job.prepare = Box::new(move |command| _ = command.stdin(File::open(&input).unwrap()));
    job.read("a INT, b INT", "'connector' = 'stdin', 'format' = 'csv'").is(&[json!({"a": 2, "b": 1})]);
}

#[test]
fn a_served_job_follows_its_files() {
    let job = Job::new();
    job.write("in/a", "{\"a\": 1}\n");
    let sql = format!(
        "CREATE TABLE t (a INT) WITH ({}); CREATE TABLE o (a INT) WITH ('connector' = 'print'); INSERT INTO o SELECT * FROM t",
        files("in", "json")
    );
    let mut command = job.command("run", &sql);
    command.args(["--serve", "--http", "off", "--thrift", "off", "--pg", "off"]).stderr(Stdio::null());
    let mut child = command.stdout(File::create(job.path("printed")).unwrap()).spawn().unwrap();
    let printed = || std::fs::read_to_string(job.path("printed")).unwrap();
    let followed = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        eventually("the first row is printed", || printed().lines().count() == 1);
        File::options().append(true).open(job.path("in/a")).unwrap().write_all(b"{\"a\": 2}\n").unwrap();
        job.write("in/b", "{\"a\": 3}\n");
        eventually("the later rows are printed", || printed().lines().count() == 3);
    }));
    child.kill().unwrap();
    child.wait().unwrap();
    followed.unwrap();
    let rows = sorted(printed().lines().map(|line| serde_json::from_str(line).unwrap()).collect());
    assert_eq!(rows, [1, 2, 3].map(|a| json!({"a": a})));
}

#[test]
fn an_order_by_proctime_is_that_of_the_file_on_any_number_of_workers() {
    // Falling, so that an order by contents is another.
    let lines = String::from_iter((0..30_000).rev().map(|v| format!("{{\"k\": {}, \"v\": {v}}}\n", v % 3)));
    let sql = format!(
        "CREATE TABLE t (k INT, v INT, pt AS PROCTIME()) WITH ({});
        CREATE MATERIALIZED VIEW steps AS SELECT k, step, COUNT(*) AS n
        FROM (SELECT k, LAG(v) OVER (PARTITION BY k ORDER BY pt) - v AS step FROM t) GROUP BY k, step;
        CREATE MATERIALIZED VIEW ends AS
        SELECT k, FIRST_VALUE(v ORDER BY pt) AS a, LAST_VALUE(v ORDER BY pt) AS z FROM t GROUP BY k;
        SELECT n, a, z FROM steps JOIN ends USING (k) WHERE step = 3",
        files("in", "json")
    );
    let expected = Vec::from_iter((0..3).map(|k| json!({"n": 9_999, "a": 29_997 + k, "z": k})));
    for workers in ["1", "3"] {
        assert_eq!(
            Job::new().write("in", &lines).run(&sql, &["--workers", workers, "--format", "json"]),
            expected
        );
    }
}
