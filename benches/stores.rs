//! Word count into each store on a server, against each server's own bulk path in the same run.
//!
//! Every key is inserted once and then updated in two later batches, so both sides write the same keys the same
//! number of times, durably. Leister's time is that of the whole job, from start to stop.
//!
//! Arguments choose among `redis`, `postgres`, `mongodb` and `cassandra`, whose `install` scripts must have run.
#![allow(clippy::unwrap_used)]

use std::ops::ControlFlow;
use std::time::Instant;

use futures_util::{StreamExt, stream};
use leister::Guarantee;
use leister::prelude::*;
use leister::store::{CassandraStore, MapSpec, MongoStore, PostgresStore, RedisStore, Scan, Store, key_hash};
use scylla::statement::batch::{Batch, BatchType};
use test_cassandra::Keyspace;
use test_mongodb::{Mongo, RawArrayBuf, doc, rawdoc};
use test_postgres::Postgres;
use test_redis::Redis;
use tokio_postgres::NoTls;

const KEYS: usize = if cfg!(debug_assertions) { 20_000 } else { 500_000 };
const PASSES: u64 = 3;
const RUNS: usize = if cfg!(debug_assertions) { 1 } else { 5 };

/// A pass is so many transactions or pipelines, and so many of Leister's batches.
const BATCHES: usize = 10;
const WORDS_PER_LINE: usize = 10;
const KEYS_PER_MSET: usize = 1000;
const TARGET: f64 = 0.7;

/// As in the store.
const PARTITIONS: u64 = 256;
const IN_FLIGHT: usize = 32;

fn main() {
    let mut words: Vec<_> = (0..KEYS).map(|number| format!("word{number}")).collect();
    fastrand::Rng::with_seed(1).shuffle(&mut words);
    println!(
        "Thousands of keys a second; the median of {RUNS} alternating runs. The target ratio is {TARGET}.\n"
    );
    println!("| Store | Bulk path | Leister | Ratio |\n|---|---|---|---|");

    let chosen: Vec<_> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    let is_chosen = |name: &str| chosen.is_empty() || chosen.iter().any(|chosen| chosen == name);

    if is_chosen("redis") {
        let redis = Redis::start();
        let store = RedisStore::new(redis.url()).unwrap();
        compare("Redis", &words, || mset(&redis, &words), || word_count(&store, &words, true));
    }
    if is_chosen("postgres") {
        let postgres = Postgres::with_options("");
        let store = PostgresStore::new(postgres.url()).unwrap();
        for (name, general) in [("PostgreSQL, fast path", false), ("PostgreSQL, general path", true)] {
            compare(name, &words, || upsert(&postgres, &words), || word_count(&store, &words, general));
        }
    }
    if is_chosen("mongodb") {
        // Its upserts are slow enough that a fifth of the keys will do.
        let words = &words[..KEYS / 5];
        let mongo = Mongo::with_options("--replSet rs --wiredTigerCacheSizeGB 1");
        let store = MongoStore::new(mongo.url()).unwrap();
        compare("MongoDB", words, || bulk_upsert(&mongo, words), || word_count(&store, words, false));
    }
    if is_chosen("cassandra") {
        let leister = || {
            let keyspace = Keyspace::new();
            word_count(&CassandraStore::new(keyspace.url()).unwrap(), &words, true)
        };
        compare("Cassandra", &words, || conditional_batches(&Keyspace::new(), &words), leister);
    }
}

fn compare(name: &str, words: &[String], bulk: impl Fn() -> f64, leister: impl Fn() -> f64) {
    let (bulk, leister): (Vec<_>, Vec<_>) = (0..RUNS).map(|_| (bulk(), leister())).unzip();
    let [bulk, leister] = [bulk, leister].map(|mut seconds| {
        seconds.sort_by(f64::total_cmp);
        words.len() as f64 * PASSES as f64 / seconds[RUNS / 2] / 1000.0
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
    (1..=PASSES).flat_map(|count| words.chunks(words.len() / BATCHES).map(move |batch| (batch, count)))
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
    assert_eq!(exact, words.len());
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

fn bulk_upsert(mongo: &Mongo, words: &[String]) -> f64 {
    let seconds = seconds(|| {
        for (batch, count) in batches(words) {
            let upserts = batch.iter().map(|word| {
                rawdoc! { "q": { "_id": word.as_str() }, "u": { "count": count as i64 }, "upsert": true }
            });
            let command = rawdoc! {
                "update": "bulk",
                "updates": RawArrayBuf::from_iter(upserts),
                "ordered": false,
                "writeConcern": { "w": "majority", "j": true },
            };
            mongo.run_raw("test", command);
        }
    });
    assert_eq!(mongo.count("bulk", doc! { "count": PASSES as i64 }) as usize, words.len());
    mongo.run(doc! { "drop": "bulk" });
    seconds
}

/// One batch for each partition, on the condition of that partition's own fence.
fn conditional_batches(keyspace: &Keyspace, words: &[String]) -> f64 {
    keyspace.cql(
        "CREATE TABLE $.bulk (part int, word text, epoch int STATIC, count bigint, PRIMARY KEY (part, word))",
    );
    let table = format!("{}.bulk", keyspace.name);
    let seconds = keyspace.with_session(async |session| {
        // The first statement of a batch carries its condition.
        let update = format!("UPDATE {table} SET count = ? WHERE part = ? AND word = ?");
        let first = &session.prepare(format!("{update} IF epoch = null")).await.unwrap();
        let other = &session.prepare(update).await.unwrap();
        let start = Instant::now();
        for (batch, count) in batches(words) {
            let row = |word| (count as i64, (key_hash(String::as_bytes(word)) % PARTITIONS) as i32, word);
            let mut rows: Vec<_> = batch.iter().map(row).collect();
            rows.sort_by_key(|row| row.1);
            let send = async |rows: &[(i64, i32, &String)]| {
                let mut statements = vec![other.clone().into(); rows.len()];
                statements[0] = first.clone().into();
                session
                    .batch(&Batch::new_with_statements(BatchType::Unlogged, statements), rows)
                    .await
                    .unwrap();
            };
            stream::iter(rows.chunk_by(|a, b| a.1 == b.1)).for_each_concurrent(IN_FLIGHT, &send).await;
        }
        start.elapsed().as_secs_f64()
    });
    let exact = keyspace.cql(&format!("SELECT word FROM $.bulk WHERE count = {PASSES} ALLOW FILTERING"));
    assert_eq!(exact.len(), words.len());
    seconds
}
