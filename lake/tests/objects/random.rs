//! Objects arrive and grow between crashes, repeats, outages and changes in the number of processes.

use std::collections::BTreeMap;

use leister::ErrorKind;

use crate::driver::{Driver, Taken};
use crate::memory::{Memory, gzip, numbered};

fn sorted(taken: &Taken<leister::spout::Line>) -> Vec<String> {
    let mut lines = Vec::from_iter(taken.tuples.iter().flatten().map(|line| format!("{line:?}")));
    lines.sort();
    lines
}

#[test]
fn every_line_is_committed_once() {
    let first: u64 = std::env::var("LEISTER_SEED").map_or(0, |seed| seed.parse().unwrap());
    for seed in first..first + u64::from(harness::scaled(12)) {
        let (memory, mut rng) = (Memory::with(&[("in/_SUCCESS", "")]), fastrand::Rng::with_seed(seed));
        memory.state().flaky = Some((0.3, rng.fork()));
        let mut driver = Driver::new(|| memory.lines("in/").split_bytes(4096));
        let (mut lengths, mut committed) = (BTreeMap::<u8, usize>::new(), Vec::new());
        let mut events = 25;
        while events > 0 || !driver.is_done {
            driver.room = rng.usize(1..60);
            let taken = match driver.take() {
                Ok(taken) => taken,
                Err(error) => {
                    assert_eq!(error.kind(), ErrorKind::Unavailable, "seed {seed}: {error}");
                    driver.restart(driver.spouts.len());
                    continue;
                }
            };
            if events == 0 || (!driver.is_done && (taken.moves.is_empty() || rng.bool())) {
                committed.extend(driver.commit(taken));
                continue;
            }
            events -= 1;
            let name = rng.u8(..6);
            let length = lengths.entry(name).or_default();
            *length += rng.usize(1..80);
            let text = numbered(&format!("{name}-"), 0..*length, 100);
            memory.put(&format!("in/{name}"), if name % 3 == 0 { gzip(text) } else { text.into() });
            driver.restart(rng.usize(1..4));
            let again = rng.bool().then(|| driver.repeat(&taken.moves));
            if let Some(Err(error)) = &again {
                assert_eq!(error.kind(), ErrorKind::Unavailable, "seed {seed}: {error}");
            }
            if let Some(Ok(again)) = again {
                assert_eq!((sorted(&again), &again.moves), (sorted(&taken), &taken.moves), "seed {seed}");
                committed.extend(driver.commit(again));
            } else {
                driver.restart(driver.spouts.len());
            }
        }
        let mut lines = Vec::from_iter(committed.iter().map(|line| line.trim().to_owned()));
        let all =
            lengths.iter().flat_map(|(name, &length)| (0..length).map(move |at| format!("{name}-{at}")));
        let mut expected = Vec::from_iter(all);
        lines.sort();
        expected.sort();
        assert!(lines == expected && driver.rejected.is_empty(), "seed {seed}");
    }
}
