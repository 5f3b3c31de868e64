//! States with many rows under a key, and reading in ranges and pages.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use fastrand::Rng;
use leister::prelude::*;
use leister::state::{RowState, Rows, ScanCursor};
use leister::store::MemoryStore;
use leister::testing::{Driver, Fault, TestSpout};
use leister::{Emitter, ErrorKind};

use crate::support::*;

/// A key, a row, and what to do: insert text of a length, remove the row, or remove so many rows from it on.
type Edit = (u8, i32, Result<usize, Option<i32>>);

fn edited(topology: &Topology, input: &TestSpout<Edit>) -> RowState<u8, i32, String> {
    let step = |_: &u8, rows: &mut Rows<'_, i32, String>, (_, row, edit): Edit, _: &mut Emitter<'_, ()>| {
        match edit {
            Ok(length) => _ = rows.insert(&row, &"x".repeat(length)),
            Err(None) => _ = rows.remove(&row),
            Err(Some(more)) => _ = rows.remove_range(row..row + more),
        }
    };
    let edits = topology.new_stream("edits", input.clone()).group_by(|edit| edit.0);
    edits.persistent_rows("rows", Opaque::with_log(), step).0
}

#[test]
fn rows_equal_an_ordered_map_through_failures_on_either_path() {
    let faults = [
        Fault::ErrorBeforeCommit,
        Fault::ErrorAfterCommit,
        Fault::CrashBeforeCommit,
        Fault::CrashAfterCommit,
    ];
    for seed in 0..u64::from(harness::scaled(8)) {
        let mut rng = Rng::with_seed(seed);
        let input = TestSpout::new();
        let cache = [0, 20_000, 1 << 24][rng.usize(..3)];
        let config =
            Driver::config().store(MemoryStore::new()).general_path(seed % 2 == 0).cache_bytes(cache);
        let (mut driver, rows) = Driver::start_with(config, |topology| edited(topology, &input)).unwrap();
        let mut model = [(); 3].map(|()| BTreeMap::new());
        for _ in 0..20 {
            let mut random_edit = || match (rng.u8(..5).saturating_sub(2), rng.i32(-500..500), rng.u8(..100))
            {
                (key, row, 0) => (key, row, Err(Some(rng.i32(0..300)))),
                (key, row, 1..25) => (key, row, Err(None)),
                (key, row, 25) => (key, row, Ok(5000)),
                (key, row, _) => (key, row, Ok(rng.usize(..100))),
            };
            let batch: Vec<Edit> = (0..150).map(|_| random_edit()).collect();
            for &(key, row, edit) in &batch {
                let rows = &mut model[usize::from(key)];
                match edit {
                    Ok(length) => _ = rows.insert(row, "x".repeat(length)),
                    Err(more) => rows.retain(|it, _| !(row..row + more.unwrap_or(1)).contains(it)),
                }
            }
            if let Some(&fault) = faults.get(rng.usize(..8)) {
                driver.inject(fault);
            }
            driver.feed(&input, batch).unwrap();

            for (key, model) in (0..).zip(&model) {
                let (from, skip, limit) = (rng.i32(-600..400), rng.usize(..20), rng.usize(..400));
                let bounds = (Bound::Excluded(from), Bound::Included(from + rng.i32(1..900)));
                let expected = model.range(bounds).map(|(row, text)| (*row, text.clone()));
                let range = RowRange::of(bounds).skip(skip).limit(limit);
                let found = driver.range(&rows, key, range.clone()).unwrap();
                assert!(expected.clone().skip(skip).take(limit).eq(found), "seed {seed}");
                let found = driver.range(&rows, key, range.reversed()).unwrap();
                assert!(expected.rev().skip(skip).take(limit).eq(found), "seed {seed}");
            }
        }
    }
}

#[test]
fn rows_and_their_time_index_outlast_restarts_in_a_folder() {
    for general in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        store_suite::rows::check(|| config().data_dir(dir.path()).general_path(general));
    }
}

#[test]
fn a_paged_scan_gives_each_key_once_while_others_are_added_and_over_a_restart() {
    let dir = tempfile::tempdir().unwrap();
    let start = || Counter::start(config().data_dir(dir.path()).cache_bytes(1 << 16));
    let mut counter = start();
    counter.push_all(0..2000);
    let mut keys = Vec::new();
    let mut next = Some(String::new());
    for turn in 1.. {
        let Some(cursor) = next else { break };
        let page =
            counter.client.scan_page(&counter.counts, cursor.parse().unwrap(), 100).wait().unwrap().value;
        assert!(page.entries.len() <= 200);
        keys.extend(page.entries.into_iter().map(|(key, _)| key));
        next = page.next.map(|cursor| cursor.to_string());
        counter.push_all(10_000 * turn..10_000 * turn + 20);
        if turn == 7 {
            counter.running.shutdown().unwrap();
            counter = start();
        }
    }
    keys.sort_unstable();
    assert!(keys.windows(2).all(|pair| pair[0] < pair[1]));
    assert_eq!(keys[..2000], Vec::from_iter(0..2000));

    let none = counter.client.scan_page(&counter.counts, ScanCursor::default(), 0).wait();
    assert_refused(none, ErrorKind::Failed, "ask for 1 to");
    assert!("not a cursor!".parse::<ScanCursor>().is_err());
}

#[test]
fn a_key_that_is_only_read_stays_in_the_cache() {
    let store = MemoryStore::new();
    let reads = Arc::new(AtomicUsize::new(0));
    let counted = reads.clone();
    let watched = Faulty::new(&store, |apply| apply()).on_get(move |key| {
        counted.fetch_add(usize::from(key == [7]), SeqCst);
    });
    let counter = Counter::start(config().workers(1).store(watched).cache_bytes(1 << 16));
    counter.push_all([7]);
    for round in 1..200 {
        counter.push_all(1000 * round..1000 * round + 50);
        assert_eq!(counter.get(7), Some(1));
    }
    assert!(counter.client.metrics().states[0].cache_bytes < 1 << 17);
    assert!(reads.load(SeqCst) <= 1, "it was read {reads:?} times");
}
