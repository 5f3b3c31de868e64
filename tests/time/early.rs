//! The results so far of windows that are open.

use leister::prelude::*;
use leister::testing::collect;
use leister::time::Windows;

use crate::support::{ms, span, tens, timed};

fn early(windows: Windows, batches: &[&[i64]]) -> Vec<((i64, i64), u64)> {
    let batches = batches.iter().map(|batch| batch.to_vec()).chain([vec![]]);
    let rows = collect(batches, |times| {
        let mut groups = timed(times, 0).group_by(|_| ());
        if format!("{windows:?}").contains("Count") {
            groups = groups.in_order("waiting", Opaque::memory()).0;
        }
        groups.window("counts", Opaque::memory(), windows, Count).early.map(|it| (span(it.window), it.so_far))
    });
    rows.unwrap()
}

#[test]
fn each_batch_shows_the_windows_that_it_adds_to_and_leaves_open() {
    assert_eq!(early(tens().retention(ms(50)), &[&[1, 2], &[3, 11], &[4]]), [((0, 10), 2), ((10, 20), 1)]);
    assert_eq!(
        early(Windows::sliding(ms(10), ms(5)), &[&[1], &[2, 6]]),
        [((-5, 5), 1), ((0, 10), 1), ((0, 10), 3), ((5, 15), 1)]
    );
    assert_eq!(
        early(Windows::session(ms(10)), &[&[0], &[4], &[5, 30]]),
        [((0, 10), 1), ((0, 14), 2), ((30, 40), 1)]
    );
    assert_eq!(early(Windows::count(3), &[&[0, 1], &[2], &[3, 4, 5, 6]]), [((0, 2), 2), ((6, 7), 1)]);
}

#[test]
fn a_roll_up_gets_only_final_rows_while_early_ones_are_read() {
    let rows = collect([[1], [2], [11], [12]], |times| {
        let tens = timed(times, 0).window("tens", Opaque::memory(), tens(), Count);
        let counts = tens.closed_timed.map(|closed| closed.value);
        let all = counts.window("all", Opaque::memory(), Windows::tumbling(ms(100)), Sum);
        all.closed.map(|closed| Some(closed.value)).merge(tens.early.map(|_| None))
    })
    .unwrap();
    assert!(rows.contains(&None));
    assert_eq!(rows.into_iter().flatten().collect::<Vec<_>>(), [4]);
}
