//! The store on a disk that fails. The outcome is every acknowledged write, or a clear error.

mod blobs;
mod compaction;
mod conversion;
mod workload;

use std::cell::Cell;

use self::workload::{Workload, for_seeds, specs};
use super::disk::Device;
use super::fake_disk::{FakeDisk, Fault};
use super::header::{FORMAT, Header};
use super::policy::Policy;
use crate::store::{Changes, Record, Store, Write};
use crate::{Error, ErrorKind};

/// Most cases are repeatable; the others interleave commits with background work.
fn in_background(seed: u64) -> bool {
    seed % 4 == 3
}

fn assert_is(kind: ErrorKind, error: &Error) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().starts_with("the fake disk: "), "{error}");
}

#[test]
fn acknowledged_writes_survive_kills_and_power_losses() {
    for_seeds(12, |seed| {
        let mut disk = FakeDisk::new(seed);
        let mut workload = Workload::new(seed);
        for _ in 0..6 {
            // The low bound halts it during recovery.
            let most = [20, 400, 400][workload.rng.usize(..3)];
            disk.fail_after(workload.rng.u64(..most), Fault::Halt);
            let outcome = disk.open(in_background(seed)).and_then(|store| {
                workload.verify(&store)?;
                workload.run(&store, 1000)
            });
            assert_is(ErrorKind::Unavailable, &outcome.unwrap_err());
            disk = if workload.rng.u8(..3) == 0 { disk.after_kill() } else { disk.after_power_loss() };
        }
        workload.verify(&disk.open(false).unwrap()).unwrap();
    });
}

#[test]
fn a_crash_while_compacting_or_closing_loses_nothing() {
    let full = FakeDisk::new(0);
    let mut filling = Workload::new(0);
    let store = full.open(false).unwrap();
    (0..12).try_for_each(|_| filling.commit(&store)).unwrap();
    for_seeds(12, |seed| {
        let disk = full.after_kill();
        let mut workload = filling.clone();
        let store = disk.open(false).unwrap();
        disk.fail_after(fastrand::Rng::with_seed(seed).u64(..200), Fault::Halt);
        store.compact().err().inspect(|error| assert_is(ErrorKind::Unavailable, error));
        drop(store);
        workload.verify(&disk.after_power_loss().open(false).unwrap()).unwrap();
    });
}

#[test]
fn after_a_full_disk_or_a_failed_sync_the_same_store_goes_on() {
    for_seeds(16, |seed| {
        let mut disk = FakeDisk::new(seed);
        let mut workload = Workload::new(seed);
        for fault in [Fault::FailedSync, Fault::Full] {
            let store = disk.open(in_background(seed)).unwrap();
            workload.verify(&store).unwrap();
            disk.fail_after(workload.rng.u64(..300), fault);
            let outcome = if in_background(seed) {
                // Other steps would reopen the store after a failure in the background, and so hide it.
                (0..1000).try_for_each(|_| workload.commit(&store))
            } else {
                workload.run(&store, 1000)
            };
            assert_is(ErrorKind::Unavailable, &outcome.unwrap_err());
            if fault == Fault::Full {
                assert_is(ErrorKind::Unavailable, &workload.verify(&store).unwrap_err());
                disk.heal();
            }
            workload.verify(&store).unwrap();
            workload.run(&store, 2).unwrap();
            disk = disk.after_power_loss();
        }
        workload.verify(&disk.open(false).unwrap()).unwrap();
    });
}

#[test]
fn flipped_bits_give_the_right_data_or_an_error() {
    let noticed = Cell::new(0);
    for_seeds(32, |seed| {
        let mut disk = FakeDisk::new(seed);
        let mut workload = Workload::new(seed);
        let mut store = Some(disk.open(in_background(seed)).unwrap());
        workload.run(store.as_ref().unwrap(), 12).unwrap();
        match seed % 3 {
            0 => (disk, store) = (disk.after_kill(), None),
            1 => store = None,
            _ => {}
        }
        (0..workload.rng.usize(1..8)).for_each(|_| disk.flip_a_bit());
        let outcome = store.map_or_else(|| disk.open(false), Ok).and_then(|store| {
            workload.verify(&store)?;
            workload.run(&store, 8)?;
            workload.verify(&store)
        });
        let again = disk.after_kill().open(false).and_then(|store| workload.verify(&store));
        for error in [outcome, again].iter().filter_map(|outcome| outcome.as_ref().err()) {
            assert_is(ErrorKind::Corrupt, error);
            noticed.set(noticed.get() + 1);
        }
    });
    assert!(noticed.get() > 0, "no flip hit anything");
}

fn put(store: &impl Store, sequence: u64, value: &[u8]) {
    let mut changes = Changes::new();
    changes.push(b"key", Some(Record::new(1, value)));
    store
        .transact(
            &specs()
                .each_ref()
                .map(|spec| (spec, Write::new(0, 0, sequence, std::slice::from_ref(&changes)))),
        )
        .unwrap();
}

#[test]
fn a_damaged_last_commit_is_an_error_and_not_a_roll_back() {
    let disk = FakeDisk::new(0);
    let store = disk.open(false).unwrap();
    put(&store, 0, b"the first value");
    put(&store, 1, b"the second value");
    let disk = disk.after_kill();
    disk.damage(b"the second value");
    for _ in 0..2 {
        assert_is(ErrorKind::Corrupt, &disk.open(false).unwrap_err());
    }
}

#[test]
fn damage_under_a_running_store_fails_its_checksum() {
    let disk = FakeDisk::new(0);
    let store = disk.open(false).unwrap();
    put(&store, 0, &[&[0; 30_000][..], b"the value", &[0; 100_000]].concat());
    disk.damage(b"the value");
    let error = store.open(&specs()[1]).unwrap().get(&[b"key"], &mut |_, _| Ok(())).unwrap_err().into();
    assert_is(ErrorKind::Corrupt, &error);
    assert!(error.to_string().contains("checksum"), "{error}");
}

#[test]
fn damage_to_an_earlier_commit_shows_when_it_is_read_and_is_not_forgotten() {
    let disk = FakeDisk::new(0);
    let store = disk.open(false).unwrap();
    put(&store, 0, b"the first value");
    put(&store, 1, b"the second value");
    let disk = disk.after_kill();
    disk.damage(b"the first value");
    let store = disk.open(false).unwrap();
    let error = store.open(&specs()[1]).unwrap().get(&[b"key"], &mut |_, _| Ok(())).unwrap_err();
    assert_is(ErrorKind::Corrupt, &error.into());
    assert_is(ErrorKind::Corrupt, &store.open(&specs()[1]).err().unwrap().into());
}

#[test]
fn a_transaction_is_one_sync() {
    let disk = FakeDisk::new(0);
    let store = disk.open_with(Policy::for_cache(0)).unwrap();
    let before = disk.syncs();
    // Large enough to make the file grow.
    (0..10).for_each(|sequence| put(&store, sequence, &[7; 10_000]));
    assert_eq!(disk.syncs() - before, 10);
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let disk = FakeDisk::new(0);
    disk.write(0, &Header { format: FORMAT + 1, acknowledged: 0 }.encode()).unwrap();
    disk.fail_after(0, Fault::Full);
    let error = disk.open(false).unwrap_err();
    assert_is(ErrorKind::Config, &error);
    assert!(error.to_string().contains("format 3") && error.to_string().contains("newer Leister"), "{error}");
}
