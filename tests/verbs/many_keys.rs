//! Grouping remembers, forgets or skips its keys as their number and their pattern suggest. None of that may show.

use std::collections::HashMap;
use std::time::Duration;

use leister::Key;
use leister::prelude::*;
use leister::testing::collect;
use leister::time::{EventTime, Timestamp, Windows};

const TUPLES: u64 = 120_000;

/// Keys that come for a while, then keys that keep coming, then keys that come once.
fn key_of(tuple: u64) -> u64 {
    match tuple {
        ..60_000 => tuple / 4 + tuple % 7,
        60_000..100_000 => tuple * 7919 % 12_000,
        _ => tuple,
    }
}

fn batches() -> impl Iterator<Item = Vec<u64>> {
    (0..3).map(|third| (third * TUPLES / 3..(third + 1) * TUPLES / 3).collect())
}

fn totals<K: Key>(rows: impl IntoIterator<Item = (K, u64)>) -> HashMap<K, u64> {
    let mut totals = HashMap::new();
    rows.into_iter().for_each(|(key, sum)| *totals.entry(key).or_default() += sum);
    totals
}

fn check<K: Key + Sync>(key: fn(u64) -> K) {
    let key = move |tuple: &u64| key(key_of(*tuple));
    let expected = totals((0..TUPLES).map(|tuple| (key(&tuple), 2 * tuple)));
    let rows = collect(batches(), |tuples| {
        let combined = tuples.clone().group_by(key).map(|tuple| 2 * tuple).aggregate(Sum);
        let twice = tuples.clone().group_by(key).each(|_, tuple, out| out.emit_all([tuple; 2]));
        let reduced = twice.map(|tuple| tuple).aggregate(fold(0, |sum, tuple| *sum += tuple));
        let rule = EventTime::lateness(Duration::ZERO);
        let (timed, _) = tuples.event_time(rule, |&tuple| Timestamp::from_millis(tuple as i64));
        let window = |name, windows| {
            let doubles = timed.clone().group_by(key).map(|tuple| 2 * tuple);
            doubles.window(name, Opaque::memory(), windows, Sum).closed.map(|row| (row.key, row.value))
        };
        let tumbling = window("tumbling", Windows::tumbling(Duration::from_secs(25)));
        let sessions = window("sessions", Windows::session(Duration::from_secs(15)));
        let numbered = [combined, reduced, tumbling, sessions].into_iter().enumerate();
        numbered.map(|(way, rows)| rows.map(move |row| (way, row))).reduce(Stream::merge).unwrap()
    })
    .unwrap();
    for way in 0..4 {
        let found = totals(rows.iter().filter(|row| row.0 == way).map(|row| row.1.clone()));
        assert!(found == expected, "way {way}");
    }
}

#[test]
fn numbers_keep_their_own_tuples() {
    check(|key| key);
}

#[test]
fn short_and_long_strings_keep_their_own_tuples() {
    check(|key| format!("{key:0width$}", width = key as usize % 20));
}
