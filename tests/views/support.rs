use leister::prelude::*;
use leister::{Change, Key, Value};

/// A state whose keys are set, or removed with `None`.
pub fn table<K: Key, V: Value>(name: &str, writes: Stream<(K, Option<V>)>) -> MapState<K, V> {
    let (state, _): (_, Stream<()>) =
        writes.group_by_key().persistent_each(name, Opaque::with_log(), |_, slot, value, _| {
            match value {
                Some(value) => slot.set(value),
                None => slot.remove(),
            };
        });
    state
}

pub fn sorted<T: Ord>(mut rows: Vec<T>) -> Vec<T> {
    rows.sort();
    rows
}

/// The rows that the changes leave, in order. None may be retracted before it is inserted.
pub fn apply<T: Ord + std::fmt::Debug>(changes: Vec<Change<T>>) -> Vec<T> {
    let mut rows = Vec::new();
    for change in changes {
        let place = rows.binary_search(change.row());
        match change {
            Change::Insert(row) => rows.insert(place.unwrap_or_else(|place| place), row),
            Change::Retract(row) => {
                drop(rows.remove(place.unwrap_or_else(|_| panic!("{row:?} is not there"))))
            }
        }
    }
    rows
}

#[track_caller]
pub fn assert_refused<T>(result: Result<T, leister::Error>, words: &str) {
    let Err(error) = result else { panic!("expected an error with `{words}`") };
    assert!(error.to_string().contains(words), "{error}");
}
