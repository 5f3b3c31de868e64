//! Random inputs, cuts, graphs and faults, against a sequential fold.

mod case;
mod graph;
mod history;
mod oracle;
mod run;

use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::support::{Path, scaled, seed};

fn check(path: Path, cases: u32) {
    let config = Config {
        cases: scaled(cases),
        rng_seed: RngSeed::Fixed(seed()),
        failure_persistence: None,
        max_shrink_time: 10_000,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&case::any(path), |case| {
        run::check(&case);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("with LEISTER_SEED={}: {failure}", seed()));
}

#[test]
fn every_promise_holds_on_the_fast_path() {
    check(Path::Fast, 80);
}

#[test]
fn every_promise_holds_with_the_log_and_the_states_in_separate_stores() {
    check(Path::General, 160);
}
