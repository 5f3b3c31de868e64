//! The manual's steps for a backup and a restore, as they are written, on a program without the command's flags.

use std::time::Duration;

use harness::eventually;
use harness::programs::{Folder, Run};
use leister::prelude::*;
use leister::server::ServerConfig;
use leister::sink::FileSink;
use leister::{Error, ErrorKind, Running};

/// Sends the numbers of a file to the sinks that `sinks` adds.
fn start(folder: &Folder, sinks: &dyn Fn(Stream<u64>)) -> Result<Running, Error> {
    let topology = Topology::new("copy");
    let lines = topology.new_stream("lines", FileSpout::lines(folder.path("in")).follow());
    sinks(lines.map(|line| line.parse().unwrap()));
    let server = ServerConfig::new().http("127.0.0.1:0").token("t").allow_control();
    topology.start(Config::new().workers(2).data_dir(folder.path("data")).server(server))
}

fn wait_for_lines(running: &Running, lines: u64) {
    eventually("the lines commit", || running.client().metrics().spouts[0].records == lines);
}

/// 1 commits before the backup, 2 and 3 after it, and 4 after the restore.
fn back_up_and_restore(folder: &Folder, sinks: &dyn Fn(Stream<u64>)) {
    folder.append("in", "1\n");
    let running = start(folder, sinks).unwrap();
    wait_for_lines(&running, 1);
    let url = format!("http://{}", running.http_addr().unwrap());
    folder.manual("backups.md", "Backing up").env("URL", url).env("LEISTER_TOKEN", "t").ok();
    running.shutdown().unwrap();
    // Each run has a higher epoch than the backup knows of.
    for line in ["2\n", "3\n"] {
        folder.append("in", line);
        wait_for_lines(&start(folder, sinks).unwrap(), 1);
    }

    let refuse_the_bare_backup = || {
        folder.shell("mv data kept; cp -r backups/monday data").ok();
        let refusal = start(folder, sinks).unwrap_err();
        assert_eq!(refusal.kind(), ErrorKind::Mismatch);
        assert!(refusal.to_string().contains("leister restore --repeat-rows"), "{refusal}");
        folder.shell("rm -r data; mv kept data").ok();
    };
    refuse_the_bare_backup();
    let said = folder.manual("backups.md", "Restoring").ok();
    assert!(said.starts_with("sink \"out\" will repeat"), "{said}");
    wait_for_lines(&start(folder, sinks).unwrap(), 2);
    folder.append("in", "4\n");
    wait_for_lines(&start(folder, sinks).unwrap(), 1);
    refuse_the_bare_backup();
}

#[test]
fn files_repeat_the_rows_since_the_backup_in_new_files() {
    let folder = Folder::new();
    back_up_and_restore(&folder, &|rows| {
        rows.sink("out", FileSink::json_lines(folder.path("out")).with_txid())
    });
    let text = folder.shell("cat out/*").ok();
    let (txids, rows): (Vec<u64>, Vec<u64>) =
        text.lines().map(|line| serde_json::from_str::<(u64, u64)>(line).unwrap()).unzip();
    assert_eq!(rows, [1, 2, 3, 2, 3, 4]);
    assert!(txids.is_sorted() && txids[2] < txids[3], "{txids:?}");
}

#[test]
fn files_that_are_taken_back_with_the_backup_repeat_nothing() {
    let folder = Folder::new();
    let sinks = |rows: Stream<u64>| {
        rows.sink("out", FileSink::json_lines(folder.path("out")).roll_after(Duration::MAX))
    };
    folder.append("in", "1\n");
    let running = start(&folder, &sinks).unwrap();
    wait_for_lines(&running, 1);
    running.client().pause().wait().unwrap();
    running.client().backup(folder.path("backups/monday")).wait().unwrap();
    eventually("the row is written", || {
        folder.shell("cat out/.out.leister/*/*.open").feed(b"").stdout == "1\n"
    });
    folder.shell("cp -r out backups/out").ok();
    running.client().resume();
    folder.append("in", "2\n");
    wait_for_lines(&running, 2);
    running.shutdown().unwrap();

    folder.shell("rm -r out; cp -r backups/out out").ok();
    folder.manual("backups.md", "Restoring").ok();
    wait_for_lines(&start(&folder, &sinks).unwrap(), 1);
    assert_eq!(folder.shell("cat out/*").ok(), "1\n2\n");
}

#[test]
#[cfg(feature = "postgres")]
fn a_table_repeats_appended_rows_and_no_upserted_one() {
    use leister::sink::PostgresSink;

    let (folder, postgres) = (Folder::new(), test_postgres::Postgres::start());
    postgres.sql("CREATE TABLE appended (n int); CREATE TABLE upserted (n int PRIMARY KEY)");
    back_up_and_restore(&folder, &|rows| {
        let store = leister::store::PostgresStore::new(postgres.url()).unwrap();
        rows.clone().sink("out", PostgresSink::append(store.clone(), "appended"));
        rows.sink("upserts", PostgresSink::upsert(store, "upserted", ["n"]));
    });
    let rows = |table| postgres.sql(&format!("SELECT array_agg(n ORDER BY n) FROM {table}"));
    assert_eq!(["appended", "upserted"].map(rows), ["{1,2,2,3,3,4}", "{1,2,3,4}"]);
}

#[test]
#[cfg(all(feature = "postgres", feature = "redis"))]
fn a_log_in_a_database_takes_the_choice_too() {
    let (redis, postgres) = (test_redis::Redis::start(), test_postgres::Postgres::start());
    for url in [redis.url(), postgres.url()] {
        let folder = Folder::new();
        let leister = |args: &str| folder.leister(&format!("{args} --store {url}"));
        leister("restore --repeat-rows").refused("no batch log");
        folder.append("a.txt", "tea\n");
        leister("wordcount a.txt").ok();
        assert!(leister("restore --repeat-rows").ok().contains("bad_lines"));
        folder.append("a.txt", "tea\n");
        assert_eq!(leister("wordcount a.txt").ok(), "tea\t2\n");
    }
}

#[test]
fn restore_needs_the_choice_stated_and_a_folder_that_no_job_has_open() {
    let folder = Folder::new();
    folder.append("in", "1\n");
    let _running = start(&folder, &drop).unwrap();
    folder.leister("restore data").refused("--repeat-rows");
    folder.leister("restore data --repeat-rows").refused("in use");
    folder.leister("restore absent --repeat-rows").refused("absent");
    assert!(!folder.path("absent").exists());
}
