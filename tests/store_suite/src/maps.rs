//! Shorthand for driving a map.

use std::ops::ControlFlow;
use std::sync::Arc;

use leister::store::{BackingMap, Changes, Fence, MapSpec, Record, Scan, Store, Write};
use leister::{Error, ErrorKind, Guarantee};

pub type Map = Arc<dyn BackingMap>;

pub fn counts() -> MapSpec {
    MapSpec::state("counts", Guarantee::Opaque)
}

/// Opens a map and fences it with epoch 1.
pub fn fenced(store: &dyn Store, spec: &MapSpec) -> Map {
    let map = store.open(spec).unwrap();
    map.raise_fence(Fence::new(1, 1)).unwrap();
    map
}

/// Puts of JSON keys and values, with txid 7.
pub fn puts(entries: &[(&str, &str)]) -> [Changes; 1] {
    let mut changes = Changes::new();
    entries
        .iter()
        .for_each(|(key, value)| changes.push(key.as_bytes(), Some(Record::new(7, value.as_bytes()))));
    [changes]
}

/// Writes through lane 0 under epoch 1.
pub fn put(map: &Map, sequence: u64, entries: &[(&str, &str)]) -> anyhow::Result<()> {
    map.write(&Write::new(1, 0, sequence, &puts(entries)))
}

pub fn get(map: &Map, key: &str) -> anyhow::Result<Option<String>> {
    let mut value = None;
    map.get(&[key.as_bytes()], &mut |_, record| {
        value = Some(String::from_utf8(record.value.to_vec())?);
        Ok(())
    })?;
    Ok(value)
}

/// Checks that `get` and `scan` both give exactly these entries.
#[track_caller]
pub fn assert_holds(map: &Map, entries: &[(&str, &str)]) {
    let mut scanned = Vec::new();
    let mut visit = |key: &[u8], record: Record<'_>| {
        scanned.push((String::from_utf8(key.to_vec())?, String::from_utf8(record.value.to_vec())?));
        Ok(ControlFlow::Continue(()))
    };
    map.scan(&Scan::all(), &mut visit).unwrap();
    let mut expected: Vec<_> =
        entries.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
    scanned.sort();
    expected.sort();
    assert_eq!(scanned, expected);
    for (key, value) in entries {
        assert_eq!(get(map, key).unwrap().as_deref(), Some(*value), "under {key}");
    }
}

/// Checks an error's kind, and that its message holds `words`.
#[track_caller]
pub fn assert_fails<T>(result: Result<T, impl Into<anyhow::Error>>, kind: ErrorKind, words: &str) -> Error {
    let Err(error) = result else { panic!("expected {kind:?} with {words:?}, but it succeeded") };
    let error = Error::from(error.into());
    assert!(
        error.kind() == kind && error.to_string().contains(words),
        "expected {kind:?} with {words:?}: {error:?}"
    );
    error
}
