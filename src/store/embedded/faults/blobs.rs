//! The blobs alone, with pieces that are too large to be packed.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;

use super::super::blobs::{Blobs, Snapshot};
use super::super::error::Result;
use super::super::extent::Extent;
use super::super::fake_disk::{FakeDisk, Fault};
use super::super::volume::Volume;
use super::workload::for_seeds;
use crate::{Error, ErrorKind};

/// The byte that fills each object's parts, their size and their number. It is also the root.
type Objects = BTreeMap<u64, (u8, usize, u64)>;

fn create(seed: u64) -> (FakeDisk, Blobs) {
    let disk = FakeDisk::holding(Vec::new(), seed);
    let mut blobs = Blobs::create(Volume::new(Arc::new(disk.clone()))).unwrap();
    blobs.write(|_| Ok(rmp_serde::to_vec(&Objects::new()).unwrap())).unwrap();
    (disk, blobs)
}

fn open(disk: &FakeDisk) -> Result<(Blobs, Objects)> {
    let (blobs, root) = Blobs::open(Volume::new(Arc::new(disk.clone())), true)?;
    Ok((blobs, rmp_serde::from_slice(&root).unwrap()))
}

/// Adds an object, and may move pieces and remove another. `objects` changes even if the commit fails.
fn commit(blobs: &mut Blobs, objects: &mut Objects, rng: &mut Rng) -> Result<()> {
    let object = objects.keys().max().map_or(1, |last| last + 1);
    let removed = rng.choice(objects.keys().copied()).filter(|_| objects.len() > 4);
    let removed = removed.and_then(|object| objects.remove_entry(&object));
    let (byte, size, parts) =
        *objects.entry(object).or_insert((rng.u8(..), rng.usize(..40_000), rng.u64(1..9)));
    let mut pieces = if rng.u8(..4) == 0 { blobs.pieces() } else { Vec::new() };
    blobs.write(|writer| {
        writer.move_down(&mut pieces, usize::MAX)?;
        (0..parts).try_for_each(|part| writer.put(object, part, &vec![byte; size]))?;
        removed.inspect(|(object, (_, _, parts))| writer.remove(*object, 0..*parts));
        if rng.u8(..4) == 0 {
            writer.checkpoint();
        }
        if rng.u8(..4) == 0 {
            writer.truncate();
        }
        Ok(rmp_serde::to_vec(objects).unwrap())
    })
}

fn assert_holds(snapshot: &Snapshot, objects: &Objects) {
    for (object, (byte, size, parts)) in objects {
        assert!(
            Extent::new(*object, 0..*parts).read(snapshot).unwrap() == vec![*byte; size * *parts as usize]
        );
    }
}

#[test]
fn a_commit_is_whole_or_absent_whatever_fails() {
    for_seeds(6, |seed| {
        let mut rng = Rng::with_seed(seed);
        let mut disk = create(seed).0;
        let mut allowed = [Objects::new(), Objects::new()];
        for _ in 0..12 {
            let fault = [Fault::Halt, Fault::Full, Fault::FailedSync][rng.usize(..3)];
            disk.fail_after(rng.u64(..25), fault);
            let mut work = || -> Result<()> {
                let (mut blobs, objects) = open(&disk)?;
                assert!(allowed.contains(&objects));
                allowed = [objects.clone(), objects.clone()];
                // A failed sync or a full disk leaves reads working.
                if fault != Fault::Halt {
                    assert_holds(&blobs.snapshot(), &objects);
                    assert_eq!(blobs.snapshot().count() as u64, objects.values().map(|it| it.2).sum::<u64>());
                }
                loop {
                    commit(&mut blobs, &mut allowed[1], &mut rng)?;
                    allowed[0] = allowed[1].clone();
                }
            };
            assert_eq!(work().unwrap_err().kind(), ErrorKind::Unavailable);
            disk = if rng.bool() { disk.after_kill() } else { disk.after_power_loss() };
        }
    });
}

#[test]
fn a_snapshot_keeps_its_blobs_and_then_their_space_is_used_again() {
    let mut rng = Rng::with_seed(0);
    let (disk, mut blobs) = create(0);
    let mut objects = Objects::new();
    for _ in 0..6 {
        let snapshot = blobs.snapshot();
        let kept = objects.clone();
        (0..10).try_for_each(|_| commit(&mut blobs, &mut objects, &mut rng)).unwrap();
        assert_holds(&snapshot, &kept);
    }
    assert!(disk.bytes().len() < 3_000_000, "{} bytes", disk.bytes().len());
    let missing = Extent::new(1, 100..101).read(&blobs.snapshot()).unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::Corrupt);
}

#[test]
fn a_refused_change_takes_no_space_and_small_commits_leave_few_records() {
    let (disk, mut blobs) = create(0);
    for _ in 0..10 {
        let refused = blobs.write(|writer| {
            writer.put_string(1, 0, &[0; 300_000])?;
            Err(Error::new(ErrorKind::Fenced, "refused"))
        });
        assert_eq!(refused.unwrap_err().kind(), ErrorKind::Fenced);
    }
    assert!(disk.bytes().len() < 400_000);
    (0..500).for_each(|_| blobs.write(|_| Ok(vec![0; 1000])).unwrap());
    Blobs::open(Volume::new(Arc::new(disk.clone())), false).unwrap();
    assert!(disk.bytes_read() < 30_000, "{} bytes", disk.bytes_read());
}

#[test]
fn a_torn_commit_does_not_come_back_when_a_retry_writes_what_it_lacked() {
    let bytes = [&b"the piece"[..], &[0; 100_000]].concat();
    let write = |disk: &FakeDisk, operations| {
        let (mut blobs, objects) = open(disk).unwrap();
        assert!(objects.is_empty());
        disk.fail_after(operations, Fault::Halt);
        let root = rmp_serde::to_vec(&Objects::from([(1, (0, 0, 0))])).unwrap();
        blobs.write(|writer| writer.put(1, 0, &bytes).map(|()| root)).unwrap_err();
        disk.after_kill()
    };
    // Growing the file, the piece, the record and the slot, but not the sync.
    let disk = write(&create(0).0, 4);
    assert!(!open(&disk.after_kill()).unwrap().1.is_empty());
    let disk = disk.after_kill();
    disk.damage(b"the piece");
    assert!(open(&write(&disk, 2)).unwrap().1.is_empty());
}
