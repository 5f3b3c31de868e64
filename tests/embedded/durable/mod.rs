//! The embedded store on real files.

mod backup;
mod conversion;
mod folder;
mod kill;
mod size;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::ops::ControlFlow;
use std::path::Path;

use leister::Guarantee;
use leister::store::{Changes, EmbeddedStore, MapSpec, Record, Scan, Store, Write};
use leister::testing::check_store;

fn specs() -> [MapSpec; 2] {
    [MapSpec::log("job"), MapSpec::state("counts", Guarantee::Opaque)]
}

/// Commit `txid` sets one key of the log, and `keys` keys of the state, to its txid.
fn commit(store: &EmbeddedStore, txid: u64, keys: u32, value_size: usize) {
    let value = txid.to_le_bytes().repeat(value_size / 8);
    let lists = [1, keys].map(|keys| {
        let mut changes = Changes::new();
        (0..keys).for_each(|key| changes.push(&key.to_le_bytes(), Some(Record::new(txid, &value))));
        [changes]
    });
    let specs = specs();
    store.transact(&[0, 1].map(|map| (&specs[map], Write::new(0, 0, txid - 1, &lists[map])))).unwrap();
}

/// The last commit, after checking that both maps hold all of it and nothing else.
fn last_commit(store: &EmbeddedStore, keys: u32) -> u64 {
    let maps = specs().map(|spec| store.open(&spec.read_only()).unwrap());
    let txid = maps[0].lanes().unwrap()[0].sequence;
    for (map, keys) in maps.iter().zip([1, keys]) {
        let mut visited = 0;
        map.scan(&Scan::all(), &mut |_, record| {
            assert_eq!(record.value[..8], txid.to_le_bytes());
            visited += 1;
            Ok(ControlFlow::Continue(()))
        })
        .unwrap();
        assert_eq!((visited, map.lanes().unwrap()[0].sequence), (keys, txid));
    }
    txid
}

fn files(dir: &Path) -> BTreeMap<OsString, Vec<u8>> {
    let entries = fs::read_dir(dir).unwrap().map(Result::unwrap);
    entries.map(|entry| (entry.file_name(), fs::read(entry.path()).unwrap())).collect()
}

#[test]
fn the_embedded_store_conforms() {
    let dir = tempfile::tempdir().unwrap();
    check_store(|| EmbeddedStore::open(&dir)).unwrap();
}

#[test]
fn a_page_has_the_size_that_was_asked_for_and_a_bad_position_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    crate::memory::assert_pages_are_exact(&EmbeddedStore::open(&dir).unwrap());
}

#[test]
fn the_name_of_the_log_is_ignored() {
    let dir = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(&dir).unwrap();
    commit(&store, 1, 1, 8);
    assert_eq!(store.open(&MapSpec::log("another")).unwrap().lanes().unwrap()[0].sequence, 1);
}

#[test]
fn an_entry_over_the_limit_is_refused_as_input() {
    let dir = tempfile::tempdir().unwrap();
    let map = EmbeddedStore::open(&dir).unwrap().open(&specs()[1]).unwrap();
    let value = vec![0; 256 << 20];
    map.check(b"", &value).unwrap();
    assert_eq!(leister::Error::from(map.check(b"k", &value).unwrap_err()).kind(), leister::ErrorKind::Input);
}
