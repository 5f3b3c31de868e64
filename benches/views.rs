//! What it costs to change one key under a top-10 view, with a hundred thousand keys and with a million.
//!
//! `cargo bench --bench views` fails if the larger costs more than twice the smaller. Each change is a batch of
//! its own, committed to a store in memory by one worker on this thread. The sizes take turns, so that both meet
//! the same noise, and a round's time includes whatever merging falls due in it.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use leister::prelude::*;
use leister::testing::{Driver, TestSpout};
use leister::view::Ranked;

const ROUNDS: usize = 15;
const MAX_RATIO: f64 = 2.0;

struct Job {
    driver: Driver<'static>,
    input: TestSpout<(u64, u64)>,
    top: MapState<u64, Ranked<u64>>,
    keys: u64,
    rng: fastrand::Rng,
}

impl Job {
    fn with_keys(keys: u64) -> Result<Self> {
        let input = TestSpout::new();
        let mut rng = fastrand::Rng::with_seed(keys);
        let spout = input.clone();
        let (mut driver, top) = Driver::start_with(Config::new().workers(1), move |topology| {
            let sums = topology.new_stream("sales", spout.clone()).group_by_key();
            let sums = sums.persistent_aggregate("sums", Opaque::memory(), Sum);
            sums.view().top(10, |_, sum: &u64| *sum).materialize("top")
        })?;
        driver.feed(&input, (0..keys).map(|key| (key, rng.u64(..1 << 20))))?;
        let began = Instant::now();
        driver.restart()?;
        driver.run()?;
        println!("{keys} keys: rebuilt in {:.2?}", began.elapsed());
        Ok(Self { driver, input, top, keys, rng })
    }

    /// The mean time of a change to a random key, which takes the lead or gains 1.
    fn change(&mut self, changes: u32, to_lead: bool) -> Result<Duration> {
        let mut took = Duration::ZERO;
        for _ in 0..changes {
            let key = self.rng.u64(..self.keys);
            let leader = self.driver.scan(&self.top)?.iter().map(|(_, ranked)| ranked.value).max();
            let gain = leader.filter(|_| to_lead).unwrap_or(0) + 1;
            let began = Instant::now();
            self.driver.feed(&self.input, [(key, gain)])?;
            took += began.elapsed();
            let rank = self.driver.get(&self.top, key)?.map(|ranked| ranked.rank);
            ensure!(!to_lead || rank == Some(1), "key {key} has rank {rank:?}, and should lead");
        }
        Ok(took / changes)
    }
}

fn main() -> Result<()> {
    // Only `cargo bench` passes this. `cargo test --benches` gets a brief run.
    let timed = std::env::args().any(|arg| arg == "--bench");
    let (keys, changes) = if timed { (100_000, 200) } else { (100, 2) };
    let mut small = Job::with_keys(keys)?;
    let mut large = Job::with_keys(10 * keys)?;
    for (what, to_lead) in [("a random key changes", false), ("a random key takes the lead", true)] {
        let round = |_| Ok((small.change(changes, to_lead)?, large.change(changes, to_lead)?));
        let mut rounds = (0..ROUNDS).map(round).collect::<Result<Vec<_>>>()?;
        let ratio = |&(small, large): &(Duration, Duration)| large.div_duration_f64(small);
        rounds.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
        let median = rounds[ROUNDS / 2];
        let spread = (ratio(&rounds[0]), ratio(&rounds[ROUNDS - 1]));
        println!(
            "{what}: {:.0?} and {:.0?}, ratio {:.2} (median of {ROUNDS} rounds, from {:.2} to {:.2})",
            median.0,
            median.1,
            ratio(&median),
            spread.0,
            spread.1
        );
        ensure!(!timed || ratio(&median) <= MAX_RATIO, "the ratio is over {MAX_RATIO}");
    }
    Ok(())
}
