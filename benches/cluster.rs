//! Two processes of one worker against one process of two workers, on the same Redis, and the two wire codecs.

use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::time::Instant;

use anyhow::{bail, ensure};
use harness::corpus::ZIPF;
use harness::measure::{self, median};
use leister::inspect::Reader;
use leister::prelude::*;
use leister::store::RedisStore;
use test_redis::Redis;
use xxhash_rust::xxh3::xxh3_64;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const ROUNDS: usize = 5;

/// A name for the table, the job, and the number of processes. They always have two workers in all.
const CONTENDERS: [(&str, &str, usize); 5] = [
    ("Word count, one process", "words", 1),
    ("Word count, two processes", "words", 2),
    ("Every tuple sent, one process", "pairs", 1),
    ("Every tuple sent, MessagePack", "pairs", 2),
    ("Every tuple sent, abomonation", "raw-pairs", 2),
];

fn main() -> anyhow::Result<()> {
    let args: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    if let [job, input, url, addresses, index] = &args[..] {
        return member(job, input, url, &addresses.split(',').collect::<Vec<_>>(), index.parse()?);
    }

    let redis = Redis::start();
    let input = ZIPF.folder(env!("CARGO_TARGET_TMPDIR"))?;
    let tuples = ZIPF.words() as f64;
    redis.cli(&["CONFIG", "SET", "auto-aof-rewrite-percentage", "0"]);
    let mut figures = CONTENDERS.map(|_| [Vec::new(), Vec::new(), Vec::new()]);
    for _ in 0..ROUNDS {
        for (&(_, job, processes), figures) in CONTENDERS.iter().zip(&mut figures) {
            let round = run(job, processes, &input, &redis)?;
            figures.iter_mut().zip(round).for_each(|(all, figure)| all.push(figure));
        }
    }

    println!(
        "| Job | M tuples/s | Ratio | Bytes sent per tuple | Store writes per tuple |\n|---|---|---|---|---|"
    );
    let mut alone = 0.0;
    for ((name, _, processes), figures) in CONTENDERS.into_iter().zip(figures) {
        let [seconds, bytes, writes] = figures.map(median);
        if processes == 1 {
            alone = seconds;
        }
        let speed = tuples / seconds / 1e6;
        let ratio = alone / seconds;
        println!("| {name} | {speed:.1} | {ratio:.2} | {:.2} | {:.3} |", bytes / tuples, writes / tuples);
    }
    Ok(())
}

/// The seconds from start to exit, the bytes that the processes sent each other, and the keys written.
fn run(job: &str, processes: usize, input: &Path, redis: &Redis) -> anyhow::Result<[f64; 3]> {
    redis.cli(&["FLUSHALL", "SYNC"]);
    let ports = (0..processes).map(|_| TcpListener::bind("127.0.0.1:0")).collect::<Result<Vec<_>, _>>()?;
    let addresses = ports.into_iter().map(|port| Ok(port.local_addr()?.to_string()));
    let addresses = addresses.collect::<anyhow::Result<Vec<_>>>()?.join(",");
    let url = redis.url();
    let member = |index: usize| -> anyhow::Result<f64> {
        let mut command = Command::new(std::env::current_exe()?);
        command.arg(job).arg(input).args([&url, &addresses, &index.to_string()]);
        Ok(measure::run(&mut command)?.stdout.parse()?)
    };

    let written = keys_written(redis)?;
    let began = Instant::now();
    let bytes = std::thread::scope(|scope| {
        let members: Vec<_> = (0..processes).map(|index| scope.spawn(move || member(index))).collect();
        members.into_iter().map(|member| member.join().expect("a panic")).sum::<anyhow::Result<f64>>()
    })?;
    let seconds = began.elapsed().as_secs_f64();

    let counts = Reader::open(RedisStore::new(&url)?, "bench")?.scan::<serde_json::Value, usize>("counts")?;
    let total: usize = counts.value.iter().map(|(_, count)| count).sum();
    ensure!(total == ZIPF.words(), "{job} on {processes} processes counted {total} words");
    Ok([seconds, bytes, keys_written(redis)? - written])
}

/// The server never saves, so this only grows.
fn keys_written(redis: &Redis) -> anyhow::Result<f64> {
    match redis.cli(&["INFO"]).lines().find_map(|line| line.strip_prefix("rdb_changes_since_last_save:")) {
        Some(count) => Ok(count.trim().parse()?),
        None => bail!("Redis does not say how many keys were written"),
    }
}

/// One process. It prints the bytes that it sent.
fn member(job: &str, input: &str, url: &str, addresses: &[&str], index: usize) -> anyhow::Result<()> {
    let topology = Topology::new("bench");
    let lines = topology.new_stream("lines", FileSpout::lines(input));
    if job == "words" {
        let words = lines.group_each(|line, out| line.for_each_word(|word| out.emit(word, ())));
        words.persistent_aggregate("counts", Opaque::with_log(), Count);
    } else {
        // A reducer takes its tuples one by one, so nothing is combined before the exchange.
        let hashes = lines.group_each(|line, out| {
            line.for_each_word(|word| out.emit_owned(xxh3_64(word.as_bytes()) % 1000, 1_u64));
        });
        hashes.persistent_aggregate("counts", Opaque::with_log(), fold(0, |total, one: u64| *total += one));
    }

    let mut config = Config::new().store(RedisStore::new(url)?).workers(2 / addresses.len());
    if addresses.len() > 1 {
        config = config.cluster(addresses.iter().copied(), index).cluster_secret("only on loopback");
    }
    if job == "raw-pairs" {
        // SAFETY: a pair of `u64` has no padding and no pointer, and the traffic stays on loopback.
        #[allow(unsafe_code)]
        let raw = unsafe { config.abomonate::<(u64, u64)>() };
        config = raw;
    }
    let running = topology.start(config)?;
    let client = running.client();
    running.wait()?;
    print!("{}", client.metrics().bytes_sent);
    Ok(())
}
