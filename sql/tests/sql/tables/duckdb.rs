//! DuckDB reads what is written. `.ci/formats` installs it.

use std::process::Command;

use harness::server::output;

use super::job::{Job, files};
use super::writing::copy;

const COLUMNS: &str = "price DECIMAL(7, 2), wide DECIMAL(38, 10), ratio DOUBLE, born DATE, alarm TIME, seen TIMESTAMP(3), \
    tags ARRAY<VARCHAR>, counts MAP<VARCHAR, INT>, home ROW<zip INT, since TIMESTAMP(3)>";

const ROW: &str = r#"{"price": -12345.6, "wide": 1234567890123456789012345678.0123456789, "ratio": "-Infinity",
    "born": "1969-12-31", "alarm": "23:59:58.000123", "seen": "2026-03-01 14:00:00.123", "tags": ["a,\"b", null],
    "counts": {"x": 1}, "home": {"zip": 501, "since": "1901-01-01 00:00:01"}}"#;

/// Each column's name, its type in DuckDB, and its value there.
const EXPECTED: [(&str, &str, &str); 9] = [
    ("price", "DECIMAL(7, 2)", "'-12345.60'"),
    ("wide", "DECIMAL(38, 10)", "'1234567890123456789012345678.0123456789'"),
    ("ratio", "DOUBLE", "'-inf'"),
    ("born", "DATE", "'1969-12-31'"),
    ("alarm", "TIME", "'23:59:58.000123'"),
    ("seen", "TIMESTAMP", "'2026-03-01 14:00:00.123'"),
    ("tags", "VARCHAR[]", r#"['a,"b', NULL]"#),
    ("counts", "MAP(VARCHAR, INT)", "MAP {'x': 1}"),
    ("home", "STRUCT(zip INT, since TIMESTAMP)", "{'zip': 501, 'since': '1901-01-01 00:00:01'}"),
];

#[test]
#[ignore = ".ci/formats runs it"]
fn duckdb_reads_times_decimals_and_nested_values_equal() {
    let job = Job::new();
    job.write("in", ROW.replace('\n', ""));
    let list = |each: fn(&(&str, &str, &str)) -> String| Vec::from_iter(EXPECTED.iter().map(each)).join(", ");
    let types = list(|(name, sql, _)| format!("{name}: '{sql}'"));
    let cells = list(|(name, sql, _)| match *name {
        "tags" | "counts" | "home" => format!("{name}::JSON::{sql} AS {name}"),
        _ => format!("{name}::{sql} AS {name}"),
    });
    let readers = [
        ("json", format!("read_json('json/*.jsonl', columns = {{{types}}})")),
        ("csv", format!("(SELECT {cells} FROM read_csv('csv/*.csv', all_varchar = true, header = true))")),
        ("parquet", "read_parquet('parquet/*.parquet')".to_owned()),
    ];
    for (format, reader) in readers {
        job.run(&copy(COLUMNS, &files(format, format)), &[]);
        let equal = list(|(name, sql, value)| format!("{name}::{sql} IS NOT DISTINCT FROM {value}::{sql}"));
        let query = format!(
            "SET autoinstall_known_extensions = false; SET TimeZone = 'UTC'; SELECT {equal} FROM {reader}"
        );
        let mut python = Command::new(std::env::var_os("PEERS_PYTHON").expect("run .ci/formats"));
        python.current_dir(job.path("")).args([
            "-c",
            "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall())",
            &query,
        ]);
        assert_eq!(output(&mut python), format!("[({})]", ["True"; 9].join(", ")), "{format}");
    }
}
