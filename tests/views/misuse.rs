use std::sync::atomic::{AtomicU64, Ordering};

use leister::ErrorKind;
use leister::prelude::*;
use leister::testing::collect;
use leister::view::View;
use leister::{Error, Value};

use crate::support::table;

/// The values that a view of the written keys takes.
fn values<V: Value + Sync, K: leister::Key, W: Value + PartialEq>(
    batches: Vec<Vec<(u8, V)>>,
    name: &str,
    view: impl FnOnce(View<u8, V>) -> View<K, W>,
) -> Result<Vec<W>, Error> {
    collect(batches, |writes| {
        let state = table("state", writes.map(|(key, value)| (key, Some(value))));
        view(state.view()).materialize(name).new_values_stream().map(|(_, value)| value)
    })
}

fn assert_says(error: Error, kind: ErrorKind, parts: &[&str]) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(parts.iter().all(|part| error.to_string().contains(part)), "{error}");
}

#[test]
fn a_top_of_nothing_is_refused() {
    let error = values(vec![vec![(1, 1)]], "view", |view| view.top(0, |_, value| *value)).unwrap_err();
    assert_says(error, ErrorKind::Topology, &["`top` at tests/views/misuse.rs", "at least 1"]);
}

#[test]
fn a_states_name_is_refused() {
    let error = values(vec![vec![(1, 1)]], "state", |view| view).unwrap_err();
    assert_says(error, ErrorKind::Topology, &["`materialize` \"state\"", "already in use"]);
}

#[test]
fn a_sum_that_overflows_names_its_key() {
    let sum = |view: View<u8, u64>| view.regroup(|_, value| ('k', value)).sum();
    let error = values(vec![vec![(1, u64::MAX), (2, 1)]], "view", sum).unwrap_err();
    assert_says(error, ErrorKind::Input, &["`sum` at tests/views/misuse.rs", "key \"k\" overflows `u64`"]);
}

#[test]
fn a_sum_may_overflow_on_the_way_to_a_total_that_fits() {
    let batches =
        vec![vec![(1, i128::MAX), (2, i128::MAX), (3, i128::MIN)], vec![(1, 0), (2, 0)], vec![(3, 0)]];
    let sums = values(batches, "view", |view| view.regroup(|_, value| ((), value)).sum());
    assert_eq!(sums.unwrap(), [i128::MAX - 1, i128::MIN, 0]);
}

#[test]
fn a_filter_that_changes_its_mind_fails_the_batch() {
    let calls = AtomicU64::new(0);
    let fickle = |view: View<u8, u8>| view.filter(move |_, _| calls.fetch_add(1, Ordering::Relaxed) > 0);
    let error = values(vec![vec![(1, 1)], vec![(1, 2)]], "view", fickle).unwrap_err();
    assert_says(error, ErrorKind::Topology, &["`materialize` \"view\"", "its arguments alone"]);
}

#[test]
fn a_state_cannot_be_corrected_from_its_own_view() {
    let result = collect([[(1_u8, Some(1_u8))]], |writes| {
        let state = table("state", writes.clone());
        let view = state.view().materialize("view");
        state.correct_from(writes.map(|(key, _)| key).state_query(&view, MapGet));
        view.changes_stream()
    });
    assert_says(result.unwrap_err(), ErrorKind::Topology, &["does not come from the state"]);
}
