use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use leister::prelude::*;
use leister::testing::{Driver, TestSpout};
use serde::{Deserialize, Serialize};

use crate::support::table;

#[test]
fn runners_up_take_the_places_of_leaders_that_go() {
    let input = TestSpout::<(u32, Option<u32>)>::new();
    let (mut driver, top) = Driver::start(|topology| {
        let scores = table("scores", topology.new_stream("writes", input.clone())).view();
        scores.top(2, |_, score| *score).map(|_, ranked| ranked.rank).materialize("top")
    })
    .unwrap();
    driver.feed(&input, (0..3000).map(|key| (key, Some(key)))).unwrap();
    for left in [2999, 2000, 100, 2] {
        driver.feed(&input, (left..3000).map(|key| (key, None))).unwrap();
        assert_eq!(driver.scan(&top).unwrap(), [(left - 2, 2), (left - 1, 1)]);
    }
}

#[test]
fn equal_values_each_take_a_place() {
    let input = TestSpout::<(u8, Option<u8>)>::new();
    let (mut driver, top) = Driver::start(|topology| {
        let scores = table("scores", topology.new_stream("writes", input.clone())).view();
        scores.regroup(|_, score| ((), score)).top(3, |score| *score).materialize("top")
    })
    .unwrap();
    driver.feed(&input, [(1, Some(7)), (2, Some(7)), (3, Some(7)), (4, Some(7)), (5, Some(1))]).unwrap();
    assert_eq!(driver.get(&top, ()).unwrap().unwrap(), [7, 7, 7]);
    driver.feed(&input, [(1, None), (2, None)]).unwrap();
    assert_eq!(driver.get(&top, ()).unwrap().unwrap(), [7, 7, 1]);
}

static COMPARISONS: AtomicU64 = AtomicU64::new(0);

#[derive(Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Counted(u32);

impl Ord for Counted {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        COMPARISONS.fetch_add(1, Ordering::Relaxed);
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Counted {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

#[test]
fn a_new_leader_is_compared_with_few_of_the_keys() {
    const KEYS: u32 = 10_000;
    let input = TestSpout::<(u32, Option<u32>)>::new();
    let scored = Arc::new(AtomicU64::new(0));
    let (mut driver, top) = Driver::start(|topology| {
        let scores = table("scores", topology.new_stream("writes", input.clone()));
        let scored = scored.clone();
        let score = move |_: &u32, score: &u32| {
            scored.fetch_add(1, Ordering::Relaxed);
            Counted(*score)
        };
        scores.view().top(2, score).materialize("top")
    })
    .unwrap();
    driver.feed(&input, (0..KEYS).map(|key| (key, Some(key)))).unwrap();

    // Now and then a change also pays for merging what came before, so the cheapest one counts.
    let costs = (1..=9).map(|key| {
        COMPARISONS.store(0, Ordering::Relaxed);
        driver.feed(&input, [(key, Some(KEYS + key))]).unwrap();
        assert_eq!(driver.get(&top, key).unwrap().unwrap().rank, 1);
        COMPARISONS.load(Ordering::Relaxed)
    });
    let cheapest = costs.min().unwrap();
    assert!(cheapest < u64::from(KEYS / 4), "{cheapest} comparisons");
    assert_eq!(scored.load(Ordering::Relaxed), u64::from(KEYS) + 2 * 9);
}
