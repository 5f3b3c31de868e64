//! Background work, at sizes where a few commits set it off.

use std::ops::ControlFlow;

use super::super::catalog::{Catalog, Map};
use super::super::fake_disk::{FakeDisk, Fault};
use super::workload::{Workload, specs};
use crate::store::{EmbeddedStore, Scan, Store};
use crate::testing::check_store;

fn catalog(store: &EmbeddedStore) -> Catalog {
    store.database().version().unwrap().catalog.clone()
}

fn assert_no_blob_is_leaked(store: &EmbeddedStore) {
    let count = |catalog: &mut Catalog, writer: &mut super::super::blobs::Writer<'_>| {
        let used: usize =
            catalog.maps.values().flat_map(Map::extents).map(|extent| extent.parts.count()).sum();
        assert_eq!(writer.count(), used as u64 + 1);
        Ok(())
    };
    store.database().commit(count).unwrap();
}

#[test]
fn the_store_conforms_while_it_folds_and_merges() {
    let disk = FakeDisk::new(0);
    check_store(|| disk.open(true)).unwrap();
}

#[test]
fn journals_and_runs_stay_bounded() {
    let (store, mut workload) = (FakeDisk::new(0).open(true).unwrap(), Workload::new(1));
    let policy = store.database().policy;
    for _ in 0..100 {
        workload.commit(&store).unwrap();
        let maps = catalog(&store).maps;
        let unfolded: u64 = maps.values().map(|map| map.journal.weight_before_last_write()).sum();
        // The allowance is for the largest commit.
        assert!(unfolded < policy.most_unfolded * 5 / 4 + 20_000, "{unfolded} bytes are unfolded");
        assert!(maps.values().all(|map| map.runs.len() <= 24));
    }
    workload.verify(&store).unwrap();
}

#[test]
fn a_scan_keeps_its_runs_through_a_compaction_and_then_lets_them_go() {
    let (store, mut workload) = (FakeDisk::new(0).open(false).unwrap(), Workload::new(2));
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
    let (mut disk, mut workload, mut abandoned) = (FakeDisk::new(0), Workload::new(3), 0);
    for round in 0..8 {
        let store = disk.open(false).unwrap();
        abandoned += catalog(&store).loose.len();
        workload.verify(&store).unwrap();
        disk.fail_after(150 + round, Fault::Halt);
        workload.run(&store, usize::MAX).unwrap_err();
        disk = disk.after_kill();
    }
    assert!(abandoned > 0);
    let store = disk.open(false).unwrap();
    store.compact().unwrap();
    assert!(catalog(&store).maps.values().all(|map| map.runs.len() <= 1 && map.journal.weight() == 0));
    assert_no_blob_is_leaked(&store);
}
