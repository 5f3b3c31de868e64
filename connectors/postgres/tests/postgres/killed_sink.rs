//! Each row shows once, wherever around the table sink its process is killed.

use std::process::{Command, Stdio};

use leister::prelude::*;
use leister::sink::PostgresSink;
use leister::store::PostgresStore;

use crate::support::job::*;
use crate::support::*;

/// Set in the process that is killed, to whether it takes the general path, and the URLs of its log and sink.
const VICTIM: &str = "LEISTER_TEST_VICTIM";

fn run(general: bool, log: &str, sink: &str) {
    let topology = Topology::new("job");
    Input::of(TOTAL)
        .stream(&topology)
        .sink("rows", PostgresSink::append(PostgresStore::new(sink).unwrap(), "rows"));
    let config = config(PostgresStore::new(log).unwrap()).general_path(general);
    // Small commits leave input for every round.
    topology.start(config.max_pending(1)).unwrap().wait().unwrap();
}

#[test]
fn each_row_shows_once() {
    if let Ok(words) = std::env::var(VICTIM) {
        let words: Vec<_> = words.split(' ').collect();
        return run(words[0] == "true", words[1], words[2]);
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
    let other = Postgres::start();
    let postgres = Postgres::start();
    let proxy = Proxy::to(postgres.server.port);
    postgres.sql("CREATE TABLE rows (number int)");
    for (general, log) in [(true, other.url()), (false, postgres.url())] {
        for words in moments {
            proxy.arm_after(words, Fault::Freeze);
            let mut victim = Command::new(std::env::current_exe().unwrap())
                .args(["--exact", "killed_sink::each_row_shows_once"])
                .env(VICTIM, format!("{general} {log} {}", postgres_url(proxy.port)))
                .stdout(Stdio::null())
                .spawn()
                .unwrap();
            eventually("the moment has come", || proxy.has_struck() || victim.try_wait().unwrap().is_some());
            victim.kill().unwrap();
            assert_eq!(victim.wait().unwrap().code(), None, "the job ended before {words:?}");
            proxy.thaw();
        }
        run(general, &log, &postgres.url());
        assert_eq!(
            postgres.sql("SELECT count(*), count(DISTINCT number) FROM rows"),
            format!("{TOTAL}|{TOTAL}")
        );
        postgres.sql("TRUNCATE rows, leister_sinks");
    }
}
