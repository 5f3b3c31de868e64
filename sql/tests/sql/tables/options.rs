//! Mistakes in options, and secrets.

use std::net::TcpListener;

use serde_json::json;

use super::job::{Job, files};

#[test]
fn a_wrong_option_is_shown_at_its_line_with_the_right_one() {
    let (job, csv) = (Job::new(), files("in", "csv") + ",");
    let cases = [
        ("", "'conector' = 'print'", "write 'connector'"),
        ("", "'connector' = 'filesytem'", "write 'filesystem'"),
        ("", "'connector' = 'datagen'", "write one of 'blackhole'"),
        ("'connector' = 'filesystem', 'format' = 'csv',", "'pth' = 'in'", "write 'path'"),
        ("'connector' = 'filesystem', 'path' = 'in',", "'format' = 'jsno'", "write 'json'"),
        ("'connector' = 'filesystem', 'format' = 'csv',", "'path' = 'gs://b/x'", "s3://"),
        (&csv, "'csv.field-delimeter' = ';'", "write 'csv.field-delimiter'"),
        (&csv, "'field-delimiter' = ';'", "write 'csv.field-delimiter'"),
        (&csv, "'topic' = 'x'", "no option 'topic'"),
        (&csv, "'format.type' = 'csv'", "given twice"),
        (&csv, "'csv.field-delimiter' = '||'", "one character"),
        (&csv, "'csv.header' = 'no'", "'true', 'false'"),
        (&csv, "'csv.ignore-parse-errors' = 'true'", "dead_letters"),
        (&csv, "'encoding' = 'klingon'", "not a known encoding"),
        (&csv, "'time-zone' = 'Mars/Base'", "not a known time zone"),
        (&csv, "'timestamp-format' = 'yyyy-MM-dd'", "'%d.%m.%Y %H:%M:%S'"),
        (&csv, "'scan.watermark.idle-timeout' = '99999999999999 d'", "a length of time"),
        (&csv, "'sink.rolling-policy.file-size' = 'large'", "a size"),
        (&csv, "'encoding' = '${LEISTER_UNSET}'", "no variable LEISTER_UNSET"),
        (&csv, "'encoding' = '${open'", "${NAME}"),
    ];
    for (before, wrong, expected) in cases {
        let failure = job.failure(&format!("CREATE TABLE t (a INT) WITH ({before}\n{wrong});"));
        assert!(failure.contains("job.sql:2:1: ") && failure.contains(expected), "{wrong}: {failure}");
    }
}

#[test]
fn a_table_that_cannot_do_what_is_asked_is_refused() {
    let job = Job::new();
    let csv = files("in", "csv");
    let cases = [
        ("(a INT) WITH ('connector' = 'print'); SELECT * FROM t".to_owned(), "can only be written"),
        (
            "(a INT) WITH ('connector' = 'stdin', 'format' = 'csv'); INSERT INTO t SELECT 1".to_owned(),
            "can only be read",
        ),
        ("(a INT) WITH ('connector' = 'filesystem')".to_owned(), "needs the option 'path'"),
        (
            "(a INT, b INT) PARTITIONED BY (a) WITH ('connector' = 'print')".to_owned(),
            "only a table of files",
        ),
        (format!("(a INT) PARTITIONED BY (a) WITH ({csv})"), "leave one for the files"),
        (format!("(a INT) WITH ({}); SELECT * FROM t", files("in", "raw")), "one column, a VARCHAR"),
        (format!("(a INT) WITH ({}); INSERT INTO t SELECT 1", files("in/*.csv", "csv")), "must be a folder"),
        (
            format!("(a INT) WITH ({csv}, 'csv.decimal-mark' = ','); INSERT INTO t SELECT 1"),
            "only says how to read",
        ),
        (format!("(a INT) WITH ({csv}, 'fields.b.format' = 'iso'); SELECT * FROM t"), "names no TIMESTAMP"),
    ];
    for (rest, expected) in cases {
        let failure = job.failure(&format!("CREATE TABLE t {rest}"));
        assert!(failure.contains("job.sql:1:") && failure.contains(expected), "{rest}: {failure}");
    }
}

#[test]
fn options_come_from_the_environment_and_do_not_show() {
    let mut job = Job::new();
    job.prepare = Box::new(|command| _ = command.env("SECRET", "hunter2"));
    job.write("hunter2/${x}", "a\n1\n")
        .read("a INT", &files("${SECRET}/$${x}", "csv"))
        .is(&[json!({"a": 1})]);
    let csv = files("in", "csv");
    let tables = [
        "(a INT) WITH ('connector' = '${SECRET}')".to_owned(),
        format!("(a INT) WITH ({csv}, 'encoding' = '${{SECRET}}')"),
        format!("(a INT) WITH ({csv}, 'time-zone' = 'x${{SECRET}}')"),
        format!("(a INT) WITH ({csv}, 'password' = 'hunter2', 'url' = 'postgres://me:hunter2@127.0.0.1/db')"),
        format!("(a INT) WITH ({csv}, 'api-key' = 'hunter2', 'properties.ssl.key.pem' = 'hunter2')"),
        format!("WITH ({})", files("${SECRET}", "parquet")),
    ];
    for table in tables {
        let failure = job.failure(&format!("CREATE TABLE t {table}"));
        assert!(failure.contains("job.sql:1:") && !failure.contains("hunter2"), "{failure}");
    }
}

#[test]
fn explain_opens_nothing_and_shows_no_secret() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (job, address) = (Job::new(), listener.local_addr().unwrap());
    let database = |scheme| format!("'url' = '{scheme}://me:${{SECRET}}@{address}/db', 'table' = 't'");
    let kafka = format!(
        "'topic' = 't', 'format' = 'json', 'properties.bootstrap.servers' = '{address}', 'properties.sasl.password' = '${{SECRET}}'"
    );
    // Each says whether this build has it, and whether it can be written.
    let tables = [
        (true, true, files("folder", "json")),
        (cfg!(feature = "s3"), true, files("s3://bucket/x", "csv")),
        (cfg!(feature = "kafka"), true, format!("'connector' = 'kafka', {kafka}")),
        (cfg!(feature = "postgres"), true, format!("'connector' = 'jdbc', {}", database("jdbc:postgresql"))),
        (
            cfg!(feature = "postgres"),
            false,
            format!("'connector' = 'postgres-cdc', {}", database("postgres")),
        ),
        (cfg!(feature = "mysql"), false, format!("'connector' = 'jdbc', {}", database("jdbc:mysql"))),
    ];
    for (is_built, is_written, options) in tables {
        let mut sql = format!(
            "CREATE TABLE t (a INT, PRIMARY KEY (a) NOT ENFORCED) WITH ({options});
            CREATE MATERIALIZED VIEW total AS SELECT SUM(a) AS a FROM t;"
        );
        if is_written {
            sql += &format!("CREATE TABLE o (a INT) WITH ({options}); INSERT INTO o SELECT a FROM t");
        }
        let mut command = job.command("explain", &sql);
        let output =
            harness::s3::use_endpoint(&mut command, address).env("SECRET", "hunter2").output().unwrap();
        let said = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert_eq!(output.status.success(), is_built, "{options}: {said}");
        assert!(
            said.contains(if is_built { "total" } else { "feature" }) && !said.contains("hunter2"),
            "{said}"
        );
        assert_eq!(said.contains("t-table"), is_built && options.contains("cdc"), "{said}");
    }
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err());
    assert_eq!(job.list("."), ["job.sql"]);
}
