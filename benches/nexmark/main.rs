//! Six Nexmark queries with durable state, each checked against a plain loop on as many threads.
//!
//! `cargo bench --bench nexmark -- [q1] [q2] [q5] [q7] [q11] [q17]`; with no argument, all of them.
//!
//! The bids are generated first, so neither side spends time on reading or parsing. Each side hashes its result
//! rows, and the sums must agree.

mod bids;
mod plain;
mod queries;

use std::time::Instant;

use anyhow::ensure;
use bids::{Bid, Bids};
use harness::measure::median;
use leister::prelude::*;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const BIDS: usize = 20_000_000;
const ROUNDS: usize = 5;

type Plain = fn(&[Bid]) -> Digest;
type Query = fn(Stream<Bid>) -> leister::Function<(), Digest>;

const QUERIES: [(&str, &str, Plain, Query); 6] = [
    ("q1", "Convert each price", plain::q1, queries::q1),
    ("q2", "Select some auctions", plain::q2, queries::q2),
    ("q5", "The busiest auction of each sliding window", plain::q5, queries::q5),
    ("q7", "The highest bid of each tumbling window", plain::q7, queries::q7),
    ("q11", "Bids in each bidder's sessions", plain::q11, queries::q11),
    ("q17", "Statistics of each auction and day", plain::q17, queries::q17),
];

/// The number of result rows, and the sum of their hashes.
type Digest = (u64, u64);

/// Cheap enough not to hide the engine's cost, and under 2^32, so that sums fit.
fn hash<const N: usize>(row: [u64; N]) -> u64 {
    row.iter().fold(0, |hash: u64, field| (hash.rotate_left(23) ^ field).wrapping_mul(0x9e37_79b9_7f4a_7c15))
        >> 32
}

fn main() -> anyhow::Result<()> {
    let chosen: Vec<String> = std::env::args().skip(1).filter(|arg| arg != "--bench").collect();
    let bids = bids::generate(BIDS);
    println!("Millions of bids a second; the median of {ROUNDS} alternating runs.\n");
    println!("| Query | | Rows | Plain loop | Leister | Ratio |\n|---|---|---|---|---|---|");
    for (name, meaning, plain, query) in QUERIES {
        if !chosen.is_empty() && !chosen.iter().any(|chosen| chosen == name) {
            continue;
        }
        let mut seconds = [Vec::new(), Vec::new()];
        let mut rows = 0;
        for _ in 0..ROUNDS {
            let began = Instant::now();
            let expected = plain(bids);
            seconds[0].push(began.elapsed().as_secs_f64());
            let (digest, took) = run(query, bids)?;
            ensure!(digest == expected, "{name} gave {digest:?}, and the plain loop {expected:?}");
            seconds[1].push(took);
            rows = digest.0;
        }
        let [plain, leister] = seconds.map(|seconds| BIDS as f64 / median(seconds) / 1e6);
        println!("| {name} | {meaning} | {rows} | {plain:.0} | {leister:.0} | {:.2} |", leister / plain);
    }
    Ok(())
}

/// From `start` until the last batch has committed and the result is read.
fn run(query: Query, bids: &'static [Bid]) -> anyhow::Result<(Digest, f64)> {
    let topology = Topology::new("nexmark");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let digest = query(topology.new_stream("bids", Bids::new(bids)));

    let began = Instant::now();
    let running = topology.start(Config::new().data_dir(folder.path()).workers(2))?;
    running.client().drained().wait()?;
    let digest = running.client().call(&digest, ()).wait()?.value.pop().unwrap_or_default();
    let seconds = began.elapsed().as_secs_f64();
    running.shutdown()?;
    Ok((digest, seconds))
}
