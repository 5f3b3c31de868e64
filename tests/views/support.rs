use leister::prelude::*;
use leister::{Key, Value};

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
