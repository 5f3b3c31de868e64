use std::ops::ControlFlow;

use leister::store::{Changes, Cursor, Fence, MapSpec, MemoryStore, Record, Scan, Store, Write};
use leister::testing::check_store;
use leister::{ErrorKind, Guarantee};

fn scan_order(keys: impl Iterator<Item = u32>) -> Vec<Vec<u8>> {
    let map = MemoryStore::new().open(&MapSpec::state("counts", Guarantee::Opaque)).unwrap();
    let mut changes = Changes::new();
    keys.for_each(|key| changes.push(&key.to_le_bytes(), Some(Record::new(1, b""))));
    map.write(&Write::new(0, 0, 0, &[changes])).unwrap();
    let mut order = Vec::new();
    map.scan(&Scan::all(), &mut |key, _| {
        order.push(key.to_vec());
        Ok(ControlFlow::Continue(()))
    })
    .unwrap();
    order
}

#[test]
fn the_memory_store_conforms_twice_over() {
    let store = MemoryStore::new();
    check_store(|| anyhow::Ok(store.clone())).unwrap();
    check_store(|| anyhow::Ok(store.clone())).unwrap();
}

pub fn assert_pages_are_exact(store: &dyn Store) {
    let map = store.open(&MapSpec::state("counts", Guarantee::Opaque)).unwrap();
    let mut changes = Changes::new();
    (0..25_u8).for_each(|key| changes.push(&[key], Some(Record::new(1, b""))));
    map.write(&Write::new(0, 0, 0, &[changes])).unwrap();
    let page = |cursor: &mut Cursor| {
        let mut size = 0;
        let outcome = map.scan_page(&Scan::all(), cursor, 10, &mut |_, _| {
            size += 1;
            Ok(())
        });
        outcome.map(|()| (size, cursor.done)).map_err(|error| leister::Error::from(error).kind())
    };
    assert_eq!(page(&mut Cursor::at(b"bad".into())), Err(ErrorKind::Failed));
    let mut cursor = Cursor::default();
    let pages = [(); 4].map(|()| page(&mut cursor).unwrap());
    assert_eq!(pages, [(10, false), (10, false), (5, true), (0, true)]);
}

#[test]
fn a_page_has_the_size_that_was_asked_for_and_a_bad_position_is_refused() {
    assert_pages_are_exact(&MemoryStore::new());
}

#[test]
fn only_clones_share_a_location() {
    let store = MemoryStore::new();
    assert_eq!(store.location(), store.clone().location());
    assert_ne!(store.location(), MemoryStore::new().location());
}

#[test]
fn scan_order_does_not_depend_on_write_order() {
    assert_eq!(scan_order(0..10_000), scan_order((0..10_000).rev()));
}

#[test]
fn the_suite_leaves_a_store_that_is_in_use_alone() {
    let store = MemoryStore::new();
    let log = store.open(&MapSpec::log("billing")).unwrap();
    log.raise_fence(Fence::new(1, 1)).unwrap();
    assert_eq!(check_store(|| anyhow::Ok(store.clone())).unwrap_err().kind(), ErrorKind::Config);
    assert_eq!(log.fence().unwrap().epoch, 1);
}
