//! Background work, at sizes where a few commits set it off.

use std::ops::{ControlFlow, Range};

use super::super::catalog::{Catalog, Map};
use super::super::fake_disk::{FakeDisk, Fault};
use super::super::policy::{MOST_RUNS, Policy};
use super::workload::{Workload, specs};
use crate::store::{Changes, EmbeddedStore, Fence, Record, Scan, Store, Write, key_hash};
use crate::testing::check_store;

fn catalog(store: &EmbeddedStore) -> Catalog {
    store.0.database().version().unwrap().catalog.clone()
}

fn assert_no_blob_is_leaked(store: &EmbeddedStore) {
    let version = store.0.database().version().unwrap();
    let used = version.catalog.maps.values().flat_map(Map::extents).map(|extent| extent.parts.count());
    assert_eq!(version.snapshot.count(), used.sum::<usize>());
}

#[test]
fn the_store_conforms_while_it_folds_and_merges() {
    let disk = FakeDisk::new(0);
    check_store(|| disk.open(true)).unwrap();
}

#[test]
fn journals_and_runs_stay_bounded() {
    let store = FakeDisk::new(0).open(true).unwrap();
    let mut workload = Workload::new(1);
    let policy = store.0.database().policy;
    for _ in 0..100 {
        workload.commit(&store).unwrap();
        let maps = catalog(&store).maps;
        let unfolded: u64 = maps.values().map(|map| map.journal.weight_before_last_write()).sum();
        // The allowance is for the largest commit.
        assert!(unfolded < policy.most_unfolded * 5 / 4 + 20_000, "{unfolded} bytes are unfolded");
        assert!(maps.values().all(|map| map.runs.len() <= MOST_RUNS));
    }
    workload.verify(&store).unwrap();
}

#[test]
fn a_scan_keeps_its_runs_through_a_compaction_and_then_lets_them_go() {
    let store = FakeDisk::new(0).open(false).unwrap();
    let mut workload = Workload::new(2);
    (0..30).try_for_each(|_| workload.commit(&store)).unwrap();
    let map = store.open(&specs()[1]).unwrap();
    let scan = |at_first: &mut dyn FnMut()| {
        let mut entries = Vec::new();
        map.scan(&Scan::all(), &mut |key, record| {
            if entries.is_empty() {
                at_first();
            }
            entries.push((key.to_vec(), record.value.to_vec()));
            Ok(ControlFlow::Continue(()))
        })
        .unwrap();
        entries
    };
    let before = scan(&mut || ());
    let during = scan(&mut || {
        (0..5).try_for_each(|_| workload.commit(&store)).unwrap();
        store.compact().unwrap();
        assert!(!catalog(&store).loose.is_empty());
    });
    assert!(during == before);
    store.compact().unwrap();
    assert_no_blob_is_leaked(&store);
    workload.verify(&store).unwrap();
}

#[test]
fn work_that_a_crash_cut_short_is_swept_up() {
    let mut disk = FakeDisk::new(0);
    let mut workload = Workload::new(3);
    let mut abandoned = 0;
    for round in 0..24 {
        let store = disk.open(false).unwrap();
        abandoned += catalog(&store).loose.len();
        workload.verify(&store).unwrap();
        disk.fail_after(150 + 7 * round, Fault::Halt);
        workload.run(&store, 1000).unwrap_err();
        disk = disk.after_kill();
    }
    assert!(abandoned > 0);
    let store = disk.open(false).unwrap();
    store.compact().unwrap();
    assert!(catalog(&store).maps.values().all(|map| map.runs.len() <= 1 && map.journal.weight() == 0));
    assert_no_blob_is_leaked(&store);
}

fn put_keys(store: &EmbeddedStore, epoch: u64, sequence: u64, keys: Range<u64>) {
    let mut changes = Changes::new();
    keys.for_each(|key| changes.push(&key.to_le_bytes(), Some(Record::new(1, &[7; 200]))));
    store.transact(&[(&specs()[1], Write::new(epoch, 0, sequence, &[changes]).with_note(b"note"))]).unwrap();
}

#[test]
fn rewritten_keys_are_folded_and_new_keys_are_spared() {
    let after_eight_commits = |keys: fn(u64) -> Range<u64>| {
        let policy = Policy { least_fold: 50_000, in_background: false, ..Policy::for_cache(64 << 20) };
        let store = FakeDisk::new(0).open_with(policy).unwrap();
        (0..8).for_each(|sequence| put_keys(&store, 0, sequence, keys(sequence)));
        let map = catalog(&store).maps.pop_last().unwrap().1;
        (map.runs.iter().map(|run| run.keys).sum::<u64>(), map.journal.weight() / (300 * 200))
    };
    let (folded_keys, unfolded_commits) = after_eight_commits(|_| 0..300);
    assert!(folded_keys == 300 && unfolded_commits <= 4, "{folded_keys} keys, {unfolded_commits} commits");
    assert_eq!(after_eight_commits(|sequence| sequence * 300..(sequence + 1) * 300), (0, 8));
}

#[test]
fn a_start_after_a_kill_and_its_first_read_touch_little_of_the_file() {
    let disk = FakeDisk::new(0);
    let policy = Policy { most_unfolded: 100_000, in_background: false, ..Policy::for_cache(0) };
    let store = disk.open_with(policy).unwrap();
    (0..200).for_each(|sequence| put_keys(&store, 0, sequence, sequence * 100..(sequence + 1) * 100));
    let disk = disk.after_kill();
    let before = disk.bytes_read();
    let map = disk.open_with(policy).unwrap().open(&specs()[1]).unwrap();
    let mut found = 0;
    map.get(&[&0_u64.to_le_bytes()], &mut |_, _| {
        found += 1;
        Ok(())
    })
    .unwrap();
    let read = disk.bytes_read() - before;
    assert!(found == 1 && read < 250_000, "{read} bytes read, of 4 MB");
}

#[test]
fn a_read_of_few_keys_does_not_wait_for_whoever_loads_the_journal() {
    let store = FakeDisk::new(0).open(false).unwrap();
    let mut workload = Workload::new(4);
    for round in 0..40 {
        workload.commit(&store).unwrap();
        let tail = catalog(&store).maps.pop_last().unwrap().1.tail;
        let loading = tail.loading.lock();
        (0..5).try_for_each(|_| workload.read(&store, 15)).unwrap();
        drop(loading);
        if round % 3 == 0 {
            workload.read(&store, 1).unwrap();
        }
    }
}

/// If this fails, existing folders can no longer be read, or the order of work has changed.
#[test]
fn the_stored_layout_is_pinned() {
    let disk = FakeDisk::new(0);
    let store = disk.open(false).unwrap();
    store.open(&specs()[1]).unwrap().raise_fence(Fence::new(3, 4)).unwrap();
    put_keys(&store, 3, 0, 0..30);
    store.compact().unwrap();
    put_keys(&store, 3, 1, 0..2);
    assert_eq!(key_hash(&disk.bytes()), 14841456473290697746);
}
