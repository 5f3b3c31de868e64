//! Word count into Redis and PostgreSQL, against each server's own bulk path in the same run.
//!
//! Every key is inserted once and then updated in two later batches, so both sides write the same keys the same
//! number of times, durably. Leister's time is that of the whole job, from start to stop.
#![allow(clippy::unwrap_used)]

use std::ops::ControlFlow;
use std::time::Instant;

use leister::Guarantee;
use leister::prelude::*;
use leister::store::{MapSpec, PostgresStore, RedisStore, Scan, Store};
use test_postgres::Postgres;
use test_redis::Redis;
use tokio_postgres::NoTls;

const KEYS: usize = if cfg!(debug_assertions) { 20_000 } else { 500_000 };
const PASSES: u64 = 3;
const RUNS: usize = 5;

/// The keys in one transaction or pipeline, and in one of Leister's batches.
const BATCH: usize = KEYS / 10;
const WORDS_PER_LINE: usize = 10;
const KEYS_PER_MSET: usize = 1000;
const TARGET: f64 = 0.5;

fn main() {
    let mut words: Vec<_> = (0..KEYS).map(|number| format!("word{number}")).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut words);
    println!(
        "Thousands of keys a second; the median of {RUNS} alternating runs. The target ratio is {TARGET}.\n"
    );
    println!("| Store | Bulk path | Leister | Ratio |\n|---|---|---|---|");

    let redis = Redis::start();
    let store = RedisStore::new(redis.url()).unwrap();
    compare("Redis", || mset(&redis, &words), || word_count(&store, &words, true));
    drop(redis);

    let postgres = Postgres::with_options("");
    let store = PostgresStore::new(postgres.url()).unwrap();
    for (name, general) in [("PostgreSQL, fast path", false), ("PostgreSQL, general path", true)] {
        compare(name, || upsert(&postgres, &words), || word_count(&store, &words, general));
    }
}

fn compare(name: &str, bulk: impl Fn() -> f64, leister: impl Fn() -> f64) {
    let (bulk, leister): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| (bulk(), leister())).unzip();
    let [bulk, leister] = [bulk, leister].map(|mut seconds| {
        seconds.sort_by(f64::total_cmp);
        KEYS as f64 * PASSES as f64 / seconds[RUNS / 2] / 1000.0
    });
    println!("| {name} | {bulk:.0} | {leister:.0} | {:.2} |", leister / bulk);
}

fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

/// Each batch, with the count that its words reach.
fn batches(words: &[String]) -> impl Iterator<Item = (&[String], u64)> {
    (1..=PASSES).flat_map(|count| words.chunks(BATCH).map(move |batch| (batch, count)))
}

fn word_count(store: &(impl Store + Clone), words: &[String], general: bool) -> f64 {
    let lines = batches(words).map(|(batch, _)| batch.chunks(WORDS_PER_LINE).map(|line| line.join(" ")));
    let topology = Topology::new("wordcount");
    topology
        .new_stream("lines", FixedBatchSpout::from_batches(lines))
        .each(|line, out| out.emit_all(line.split_whitespace().map(Text::from)))
        .group_by(Text::clone)
        .persistent_aggregate("counts", Opaque::with_log(), Count);
    // Fewer batches are in flight than a pass has, so no commit holds a word twice.
    let config = Config::new().store(store.clone()).workers(2).max_pending(4).general_path(general);
    let seconds = seconds(|| topology.start(config).unwrap().wait().unwrap());

    let counts = MapSpec::state("counts", Guarantee::Opaque);
    let mut exact = 0;
    let map = store.open(&counts).unwrap();
    map.scan(&Scan::all(), &mut |_, record| {
        exact += usize::from(map.codec().decode::<u64>(record.value)? == PASSES);
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    assert_eq!(exact, KEYS);
    store.delete(&counts).unwrap();
    store.delete(&MapSpec::log("wordcount")).unwrap();
    seconds
}

fn mset(redis: &Redis, words: &[String]) -> f64 {
    // So that no run pays for freeing the last one's keys, or for a rewrite of the append-only file.
    redis.cli(&["CONFIG", "SET", "auto-aof-rewrite-percentage", "0"]);
    redis.cli(&["FLUSHALL", "SYNC"]);
    let mut connection = redis::Client::open(redis.url()).unwrap().get_connection().unwrap();
    let seconds = seconds(|| {
        for (batch, count) in batches(words) {
            let mut pipeline = redis::pipe();
            for words in batch.chunks(KEYS_PER_MSET) {
                pipeline.cmd("MSET");
                for word in words {
                    pipeline.arg(word).arg(count);
                }
            }
            pipeline.exec(&mut connection).unwrap();
        }
    });
    assert_eq!(redis.cli(&["DBSIZE"]), KEYS.to_string());
    redis.cli(&["FLUSHALL", "SYNC"]);
    seconds
}

fn upsert(postgres: &Postgres, words: &[String]) -> f64 {
    postgres.sql("CREATE TABLE bulk (word text PRIMARY KEY, count bigint NOT NULL)");
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (client, connection) = runtime.block_on(tokio_postgres::connect(&postgres.url(), NoTls)).unwrap();
    runtime.spawn(connection);
    let sql = "INSERT INTO bulk SELECT unnest($1::text[]), unnest($2::bigint[])
               ON CONFLICT (word) DO UPDATE SET count = excluded.count";
    let seconds = seconds(|| {
        for (batch, count) in batches(words) {
            runtime.block_on(client.execute(sql, &[&batch, &vec![count as i64; batch.len()]])).unwrap();
        }
    });
    assert_eq!(postgres.sql(&format!("SELECT count(*) FROM bulk WHERE count = {PASSES}")), KEYS.to_string());
    postgres.sql("DROP TABLE bulk");
    seconds
}
