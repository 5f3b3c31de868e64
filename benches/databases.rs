//! Databases as input: replication under pgbench at full speed, and imports beside each server's own dump.
//!
//! `cargo bench --all-features --bench databases [-- replication | import]`
#![allow(clippy::unwrap_used)]

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use harness::eventually;
use harness::measure::median;
use harness::server::output;
use leister::prelude::*;
use leister::spout::{Database, MySql, PostgresCdcSpout, TableSpout};
use leister::store::PostgresStore;
use leister::{Change, RowChange};
use serde::{Deserialize, Serialize};
use test_mysql::MariaDb;
use test_postgres::Postgres;

const IS_BRIEF: bool = cfg!(debug_assertions);
/// pgbench has 100,000 accounts for each.
const SCALE: u64 = if IS_BRIEF { 1 } else { 10 };
const ROUND_SECONDS: u64 = if IS_BRIEF { 1 } else { 15 };
const ROUNDS: u64 = if IS_BRIEF { 2 } else { 6 };
const ROWS: u64 = if IS_BRIEF { 20_000 } else { 3_000_000 };
const RUNS: usize = if IS_BRIEF { 1 } else { 5 };

fn main() {
    let chosen = std::env::args().skip(1).find(|arg| !arg.starts_with('-'));
    let wants = |name| chosen.as_deref().is_none_or(|chosen| chosen == name);
    if wants("replication") {
        replication();
    }
    if wants("import") {
        import();
    }
}

/// A row of any of pgbench's three tables with a key.
#[derive(Clone, Deserialize, Serialize)]
struct Balance {
    bid: u32,
    #[serde(alias = "abalance", alias = "bbalance")]
    tbalance: i64,
}

/// Keeps the three tables, and their balances by branch. Each round ends when those equal the server's.
fn replication() {
    // Commits that wait for no disk make pgbench as fast as it can be.
    let postgres = Postgres::with_options("-c wal_level=logical -c synchronous_commit=off");
    let pgbench =
        |args: String| output(postgres.server.command("pgbench").args(args.split(' ')).arg(postgres.url()));
    pgbench(format!("-i -q -s {SCALE}"));

    const TABLES: [(&str, &str); 3] =
        [("accounts", "abalance"), ("tellers", "tbalance"), ("branches", "bbalance")];
    let mut spout = PostgresCdcSpout::tables(PostgresStore::new(postgres.url()).unwrap());
    for (name, _) in TABLES {
        spout = spout.table(format!("pgbench_{name}"), move |change: RowChange<Balance>| (name, change));
    }
    let topology = Topology::new("bank");
    let changes = topology.new_stream("bank", spout);
    let states = TABLES.map(|(name, _)| {
        let own = changes.clone().flat_map(move |(table, change)| (table == name).then_some(change));
        let amounts = own.into_table(name, Opaque::embedded()).map(|change| match change {
            Change::Insert(row) => (row.bid, row.tbalance + 1),
            Change::Retract(row) => (row.bid, -row.tbalance - 1),
        });
        amounts.group_by_key().persistent_aggregate(&format!("{name}_sums"), Opaque::embedded(), Sum)
    });
    let folder = tempfile::tempdir().unwrap();
    let began = Instant::now();
    let running = topology.start(Config::new().data_dir(folder.path()).cache_bytes(64 << 20)).unwrap();
    let catch_up = || {
        for (state, (name, column)) in states.iter().zip(TABLES) {
            let expected: i64 =
                postgres.sql(&format!("SELECT sum({column} + 1) FROM pgbench_{name}")).parse().unwrap();
            eventually("the job has caught up", || {
                std::thread::sleep(Duration::from_millis(10));
                running.client().scan(state).wait().unwrap().value.iter().map(|(_, sum)| sum).sum::<i64>()
                    == expected
            });
        }
    };
    catch_up();
    println!(
        "The copy of {} rows into states took {:.1} s.\n",
        SCALE * 100_000,
        began.elapsed().as_secs_f64()
    );

    println!("Rounds of {ROUND_SECONDS} s. The time to be exact includes the server's own sums.\n");
    println!("| Round | pgbench, transactions/s | Exact after, s | Job's memory, MB |\n|---|---|---|---|");
    for round in 1..=ROUNDS {
        let report = pgbench(format!("-n -M prepared -c 4 -T {ROUND_SECONDS}"));
        let ended = Instant::now();
        catch_up();
        let rate = report.split_once("tps = ").unwrap().1.split('.').next().unwrap();
        println!("| {round} | {rate} | {:.2} | {} |", ended.elapsed().as_secs_f64(), resident_megabytes());
    }
    running.shutdown().unwrap();
    println!();
}

fn resident_megabytes() -> u64 {
    let kilobytes = output(Command::new("ps").args(["-o", "rss=", "-p", &std::process::id().to_string()]));
    kilobytes.parse::<u64>().unwrap() / 1000
}

#[derive(Deserialize)]
#[expect(dead_code, reason = "every column is decoded, as the dump has them all")]
struct Order {
    id: u64,
    item: Text,
    cents: u64,
    note: String,
    made: leister::time::Timestamp,
}

fn import() {
    println!(
        "Thousands of rows a second; the median of {RUNS} alternating runs. The dump's output is discarded.\n"
    );
    println!("| Server | Its own dump | Import and sum by item | Ratio |\n|---|---|---|---|");
    let table = |time| {
        format!("CREATE TABLE orders (id bigint PRIMARY KEY, item text, cents int, note text, made {time})")
    };
    let rows = "INSERT INTO orders SELECT n, CONCAT('item', n % 1000), n % 5000, md5(CONCAT(n)), now()";

    let postgres = Postgres::start();
    postgres.sql(&format!("{}; {rows} FROM generate_series(1, {ROWS}) n", table("timestamptz")));
    postgres.sql("VACUUM ANALYZE");
    let database = PostgresStore::new(postgres.url()).unwrap();
    compare("PostgreSQL, `COPY`", postgres.psql().args(["-c", "COPY orders TO STDOUT"]), &database);
    drop(postgres);

    let mariadb = MariaDb::start();
    mariadb.sql("SET GLOBAL innodb_buffer_pool_size = 512 << 20");
    mariadb.sql(&format!("{}; {rows} FROM (SELECT seq n FROM seq_1_to_{ROWS}) numbers", table("timestamp")));
    let database = MySql::new(mariadb.url()).unwrap();
    compare("MariaDB, `mariadb-dump`", mariadb.client("mariadb-dump").args(["shop", "orders"]), &database);
}

fn compare(name: &str, dump: &mut Command, database: &(impl Database + Clone)) {
    let mut by_dump = || {
        let began = Instant::now();
        assert!(dump.stdout(Stdio::null()).status().unwrap().success());
        began.elapsed().as_secs_f64()
    };
    let (dump, leister): (Vec<_>, Vec<_>) =
        (0..RUNS).map(|_| (by_dump(), by_import(database.clone()))).unzip();
    let [dump, leister] = [dump, leister].map(|seconds| ROWS as f64 / median(seconds) / 1000.0);
    println!("| {name} | {dump:.0} | {leister:.0} | {:.2} |", leister / dump);
}

/// The time of the whole job, from start to stop.
fn by_import(database: impl Database) -> f64 {
    let (folder, topology) = (tempfile::tempdir().unwrap(), Topology::new("import"));
    let orders = topology.new_stream("orders", TableSpout::<Order>::new(database, "orders"));
    let sums = orders.map(|order| (order.item, order.cents)).group_by_key();
    let sums = sums.persistent_aggregate("cents", Opaque::embedded(), Sum).new_values_stream();
    let (sender, totals) = std::sync::mpsc::channel();
    let _ = sums.map(move |total| sender.send(total).unwrap());
    let began = Instant::now();
    topology.start(Config::new().data_dir(folder.path())).unwrap().wait().unwrap();
    let seconds = began.elapsed().as_secs_f64();
    let last: std::collections::HashMap<Text, u64> = totals.try_iter().collect();
    assert_eq!(last.values().sum::<u64>(), (1..=ROWS).map(|n| n % 5000).sum::<u64>());
    seconds
}
