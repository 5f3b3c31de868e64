//! Each row shows once, wherever around the table sink its process is killed.

use std::process::{Command, Stdio};

use leister::prelude::*;
use leister::sink::PostgresSink;
use leister::store::{PostgresStore, RedisStore};

use crate::support::job::*;
use crate::support::*;

/// Set in the process that is killed, to the URLs of its log and its sink.
const VICTIM: &str = "LEISTER_TEST_VICTIM";

fn run(log: &str, sink: &str) {
    let topology = Topology::new("job");
    Input::of(TOTAL)
        .stream(&topology)
        .sink("rows", PostgresSink::append(PostgresStore::new(sink).unwrap(), "rows"));
    let config = match RedisStore::new(log) {
        Ok(redis) => config(redis),
        Err(_) => config(PostgresStore::new(log).unwrap()),
    };
    // Small commits leave input for every round.
    topology.start(config.max_pending(1)).unwrap().wait().unwrap();
}

#[test]
fn each_row_shows_once() {
    if let Ok(urls) = std::env::var(VICTIM) {
        let (log, sink) = urls.split_once(' ').unwrap();
        return run(log, sink);
    }
    let stage = "json_agg(e.document";
    let insert = "ORDER BY e.position";
    let commit = "COMMIT\0";
    // The last moment falls in the recovery from the one before it.
    let moments: [&[&str]; 5] = [
        &[stage],
        &[stage, insert, commit, stage],
        &[stage, insert, commit],
        &[stage, insert],
        &[insert, commit],
    ];
    let redis = Redis::start();
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    postgres.sql("CREATE TABLE rows (number int)");
    for log in [redis.url(), postgres.url()] {
        for words in moments {
            proxy.arm_after(words, Fault::Freeze);
            let mut victim = Command::new(std::env::current_exe().unwrap())
                .args(["--exact", "killed_sink::each_row_shows_once"])
                .env(VICTIM, format!("{log} {}", postgres_url(proxy.port)))
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            eventually("the moment has come", || proxy.has_struck() || victim.try_wait().unwrap().is_some());
            victim.kill().unwrap();
            assert_eq!(victim.wait().unwrap().code(), None, "the job ended before {words:?}");
            proxy.thaw();
        }
        run(&log, &postgres.url());
        assert_eq!(
            postgres.sql("SELECT count(*), count(DISTINCT number) FROM rows"),
            format!("{TOTAL}|{TOTAL}")
        );
        postgres.sql("TRUNCATE rows, leister_sinks");
    }
}
