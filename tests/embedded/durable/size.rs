use leister::store::{Changes, EmbeddedStore, Record, Store, Write};

use super::{commit, last_commit, specs};

#[test]
fn compacting_gives_back_the_space_of_old_values_and_deleted_maps() {
    let dir = tempfile::tempdir().unwrap();
    let size = || dir.path().join("leister.db").metadata().unwrap().len();
    let store = EmbeddedStore::open(&dir).unwrap();
    // Enough keys for a filter of several parts.
    let keys = 60_000;
    (1..=3).for_each(|txid| commit(&store, txid, keys, 8));
    let one_commit = u64::from(keys) * 16;
    assert!(size() > 3 * one_commit);

    store.compact().unwrap();
    assert!(size() < one_commit * 3 / 2, "{} bytes", size());
    assert_eq!(last_commit(&store, keys), 3);
    let wanted = (0..keys + 1000).step_by(13).map(u32::to_le_bytes).collect::<Vec<_>>();
    let mut found = 0;
    let map = store.open(&specs()[1]).unwrap();
    map.get(&wanted.iter().map(|key| &key[..]).collect::<Vec<_>>(), &mut |_, _| {
        found += 1;
        Ok(())
    })
    .unwrap();
    assert_eq!(found, keys.div_ceil(13));

    store.delete(&specs()[1]).unwrap();
    store.compact().unwrap();
    assert!(size() < one_commit / 4, "{} bytes", size());
}

#[test]
fn keys_that_come_and_go_do_not_fill_the_disk() {
    let dir = tempfile::tempdir().unwrap();
    let map = EmbeddedStore::open(&dir).unwrap().open(&specs()[1]).unwrap();
    let keys = |txid: u64| (0..500).map(move |key| format!("{txid:0100}{key:0100}"));
    for txid in 1..=200 {
        let mut changes = Changes::new();
        keys(txid - 1).for_each(|key| changes.push(key.as_bytes(), None));
        keys(txid).for_each(|key| changes.push(key.as_bytes(), Some(Record::new(txid, b"1"))));
        map.write(&Write::new(0, 0, txid - 1, &[changes])).unwrap();
    }
    let size = dir.path().join("leister.db").metadata().unwrap().len();
    assert!(size < 20_000_000, "{size} bytes, of 40 MB written");
}

#[test]
fn a_map_that_is_seldom_folded_does_not_keep_the_space_of_a_busy_one() {
    let dir = tempfile::tempdir().unwrap();
    let store = EmbeddedStore::open(&dir).unwrap();
    (1..=1500).for_each(|txid| commit(&store, txid, 20, 1000));
    let size = dir.path().join("leister.db").metadata().unwrap().len();
    assert!(size < 12_000_000, "{size} bytes, of 30 MB written");
}
