//! Converting the stored example of format 1.

use std::ops::ControlFlow;
use std::process::Command;
use std::sync::Arc;

use super::super::error::Result;
use super::super::fake_disk::{FakeDisk, Fault};
use super::super::format_1::convert;
use super::assert_is;
use super::workload::for_seeds;
use crate::store::{MapSpec, Scan, Store};
use crate::{ErrorKind, Guarantee};

fn example() -> Vec<u8> {
    let archive = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format/v1/embedded.tar.gz");
    Command::new("tar").args(["-xzOf", archive, "./data/leister.db"]).output().unwrap().stdout
}

fn converted(old: &FakeDisk, new: &FakeDisk) -> Result<()> {
    convert(Arc::new(old.clone()), Arc::new(new.clone()), "the fake disk")
}

/// Every fence, lane and record, after a power loss.
fn contents(disk: &FakeDisk) -> Vec<String> {
    let store = disk.after_power_loss().open(false).unwrap();
    let names: Vec<_> = store.0.database().version().unwrap().catalog.maps.keys().cloned().collect();
    let mut contents = Vec::new();
    for name in names {
        let spec = name.map_or(MapSpec::log(""), |name| MapSpec::state(&*name, Guarantee::Opaque));
        let map = store.open(&spec).unwrap();
        contents.push(format!("{spec:?} {:?} {:?}", map.fence().unwrap(), map.lanes().unwrap()));
        map.scan(&Scan::all(), &mut |key, record| {
            contents.push(format!("{key:?} {record:?}"));
            Ok(ControlFlow::Continue(()))
        })
        .unwrap();
    }
    contents
}

fn expected(example: &[u8]) -> Vec<String> {
    let new = FakeDisk::holding(Vec::new(), 0);
    converted(&FakeDisk::holding(example.to_vec(), 0), &new).unwrap();
    contents(&new)
}

#[test]
fn a_conversion_is_whole_or_fails_and_never_changes_the_old_file() {
    let example = example();
    let expected = expected(&example);
    assert!(expected.len() > 10);
    let old = FakeDisk::holding(example.clone(), 0);
    for fault in [Fault::Halt, Fault::Full, Fault::FailedSync] {
        for operations in 0.. {
            let new = FakeDisk::holding(Vec::new(), operations);
            new.fail_after(operations, fault);
            let Err(error) = converted(&old, &new) else {
                assert!(operations > 5 && contents(&new) == expected);
                break;
            };
            assert_is(ErrorKind::Unavailable, &error);
            assert!(error.to_string().contains("from format 1"), "{error}");
        }
    }
    assert!(old.bytes() == example);
}

#[test]
fn flipped_bits_in_the_old_file_give_the_right_data_or_an_error() {
    let example = example();
    let expected = expected(&example);
    for_seeds(24, |seed| {
        let old = FakeDisk::holding(example.clone(), seed);
        old.flip_a_bit();
        let new = FakeDisk::holding(Vec::new(), seed);
        match converted(&old, &new) {
            Ok(()) => assert!(contents(&new) == expected),
            Err(error) => assert_is(ErrorKind::Corrupt, &error),
        }
    });
}
