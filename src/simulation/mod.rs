//! A deterministic simulation of the engine over fake stores.
//!
//! One seed makes a [`Scenario`](scenario::Scenario), and then every choice of the [`World`]: which part of which run
//! moves next, and which fault strikes. The [`Oracle`](oracle::Oracle) folds the batches that the log commits, and
//! every commit, answer and publication is compared with it as it happens.
//!
//! With checkpoints, a run is a cluster of one to three processes on a faulty object store.
//!
//! `disk_faults` is apart from that: it runs the real threads over a disk that loses and damages writes.
//!
//! `LEISTER_SCHEDULE` replays one schedule and prints its steps. `LEISTER_TEST_SCALE` multiplies the number of
//! schedules, and `LEISTER_SEED` picks others.

mod disk;
#[cfg(feature = "embedded")]
mod disk_faults;
mod faults;
mod machines;
mod objects;
mod oracle;
mod own_state;
mod process;
mod queries;
mod restore;
mod scenario;
mod sinks;
mod slow_store;
mod spout;
mod store;
mod tally;
mod timed;
mod topology;
mod world;

use self::tally::Tally;
use self::world::World;

const SCHEDULES: u64 = 2000;
const SCHEDULES_WITH_CHECKPOINTS: u64 = 200;

fn number_in(variable: &str) -> Option<u64> {
    let text = std::env::var(variable).ok()?;
    Some(text.parse().unwrap_or_else(|_| panic!("{variable} is `{text}`, and must be a whole number")))
}

fn simulate(seed: u64, checkpoints: bool, verbose: bool) -> Tally {
    World::simulate(seed, checkpoints, verbose)
        .unwrap_or_else(|broken| panic!("{broken}\nreplay it with LEISTER_SCHEDULE={seed}"))
}

fn simulate_many(schedules: u64, checkpoints: bool) {
    if let Some(seed) = number_in("LEISTER_SCHEDULE") {
        simulate(seed, checkpoints, true);
        return;
    }
    let mut all = Tally::default();
    let first = number_in("LEISTER_SEED").unwrap_or(0) << 32;
    for seed in first..first + schedules * number_in("LEISTER_TEST_SCALE").unwrap_or(1) {
        all.absorb(&simulate(seed, checkpoints, false));
    }
    println!("{all}");
    assert_eq!(all.missing(checkpoints), [""; 0], "these never happened");
}

#[test]
fn every_promise_holds_under_every_fault() {
    simulate_many(SCHEDULES, false);
}

#[test]
fn every_promise_holds_with_checkpoints() {
    simulate_many(SCHEDULES_WITH_CHECKPOINTS, true);
}

#[test]
fn a_seed_replays_its_schedule() {
    for (seeds, checkpoints) in [(25, false), (5, true)] {
        for seed in 0..seeds {
            assert_eq!(simulate(seed, checkpoints, false), simulate(seed, checkpoints, false), "seed {seed}");
        }
    }
}
