//! `ttl` and `dedup`.

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout};

use crate::support::ms;

fn counts(topology: &Topology, input: &TestSpout<u32>, ttl: Option<i64>) -> MapState<u32, u64> {
    let keys = topology.new_stream("keys", input.clone()).group_by(|&key| key);
    let counts = keys.persistent_aggregate("counts", Transactional::with_log(), Count);
    if let Some(ttl) = ttl {
        counts.ttl(ms(ttl));
    }
    counts
}

#[test]
fn a_key_expires_a_ttl_after_its_last_write_whatever_fails() {
    for config in [Driver::config(), Driver::config().general_path(true).cache_bytes(1)] {
        let input = TestSpout::new();
        let changes = CollectSink::new();
        let (mut driver, counts) = Driver::start_with(config, |topology| {
            let counts = counts(topology, &input, Some(100));
            counts.changes_stream().filter(|(_, count)| count.is_none()).sink("removed", changes.clone());
            counts
        })
        .unwrap();
        driver.feed(&input, 0..9000).unwrap();
        driver.advance(ms(60)).unwrap();
        driver.feed(&input, [7]).unwrap();
        driver.inject(Fault::CrashBeforeCommit);
        driver.advance(ms(40)).unwrap();
        assert_eq!(driver.scan(&counts).unwrap(), [(7, 2)]);
        assert_eq!(changes.rows().len(), 8999);
        driver.advance(ms(60)).unwrap();
        assert_eq!(driver.scan(&counts).unwrap(), []);
    }
}

#[test]
fn a_write_puts_expiry_off_and_an_expired_key_starts_afresh() {
    let input = TestSpout::new();
    let (mut driver, counts) = Driver::start(|topology| counts(topology, &input, Some(100))).unwrap();
    for (wait, count) in [(0, 1), (99, 2), (99, 3), (100, 1)] {
        input.push([1]);
        driver.advance(ms(wait)).unwrap();
        assert_eq!(driver.get(&counts, 1).unwrap(), Some(count));
    }
}

#[test]
fn a_correction_does_not_bring_an_expired_value_back() {
    let (input, missed) = (TestSpout::new(), TestSpout::<(u32, u64)>::new());
    let (mut driver, counts) = Driver::start(|topology| {
        let keys = topology.new_stream("keys", input.clone()).group_by(|&key: &u32| key);
        let counts = keys.persistent_aggregate("counts", Opaque::with_log(), Count);
        let missed = topology.new_stream("missed", missed.clone());
        counts.ttl(ms(100)).correct_with(missed, |count, more| Some(count.unwrap_or(&0) + more));
        counts
    })
    .unwrap();
    driver.feed(&input, [1]).unwrap();
    for (wait, count) in [(99, 11), (100, 10)] {
        missed.push([(1, 10)]);
        driver.advance(ms(wait)).unwrap();
        assert_eq!(driver.get(&counts, 1).unwrap(), Some(count));
    }
    driver.advance(ms(100)).unwrap();
    assert_eq!(driver.get(&counts, 1).unwrap(), None);
}

#[test]
fn keys_from_before_a_ttl_live_from_when_it_is_added() {
    let input = TestSpout::new();
    let (mut driver, _) = Driver::start(|topology| counts(topology, &input, None)).unwrap();
    driver.feed(&input, [1]).unwrap();
    driver.advance(ms(500)).unwrap();
    let counts =
        driver.restart_with(Driver::config(), |topology| counts(topology, &input, Some(100))).unwrap();
    driver.run().unwrap();
    driver.advance(ms(99)).unwrap();
    driver.restart().unwrap();
    assert_eq!(driver.get(&counts, 1).unwrap(), Some(1));
    driver.advance(ms(1)).unwrap();
    assert_eq!(driver.get(&counts, 1).unwrap(), None);
}

#[test]
fn a_resent_id_counts_once_until_its_ttl_is_over() {
    for fault in [Fault::CrashBeforeCommit, Fault::CrashAfterCommit] {
        let input = TestSpout::new();
        let (mut driver, total) = Driver::start_with(Driver::config().general_path(true), |topology| {
            let ids = topology.new_stream("ids", input.clone());
            let firsts = ids.dedup("seen", Transactional::with_log(), ms(100), |&id: &u32| id);
            firsts.persistent_aggregate("total", Transactional::with_log(), Count)
        })
        .unwrap();
        driver.inject(fault);
        for (wait, ids, count) in [(0, [1, 1, 2], 2), (99, [1, 2, 3], 3), (1, [1, 3, 3], 4)] {
            input.push(ids);
            driver.advance(ms(wait)).unwrap();
            assert_eq!(driver.get(&total, ()).unwrap(), Some(count));
        }
    }
}
