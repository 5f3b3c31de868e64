//! Sums that do not fit, in every kind of window.

use leister::prelude::*;
use leister::testing::collect;
use leister::time::{Windowed, Windows};
use leister::{ErrorKind, Rejected};

use crate::support::{ms, prompt, tens};

type Amount = (i64, char, u128);

/// Key `a` overflows: within a pane, and in the last kind only when two panes are joined.
fn cases() -> [(Windows, [Amount; 3]); 5] {
    let close = [(1, 'a', u128::MAX), (2, 'a', 1), (3, 'b', 7)];
    let apart = [(1, 'a', u128::MAX), (6, 'a', 1), (7, 'b', 7)];
    let kinds = [tens(), Windows::session(ms(10)), Windows::count(2), Windows::sliding_count(2, 1)];
    let [a, b, c, d] = kinds.map(|windows| (windows, close));
    [a, b, c, d, (Windows::sliding(ms(10), ms(5)), apart)]
}

fn sums(amounts: Stream<Amount>, windows: Windows) -> Windowed<char, u128, u128> {
    let (timed, _) = amounts.event_time(prompt(), |amount| leister::time::Timestamp::from_millis(amount.0));
    let (ordered, _) =
        timed.group_by(|amount| amount.1).map(|amount| amount.2).in_order("waiting", Opaque::memory());
    ordered.window("sums", Opaque::memory(), windows, Sum)
}

#[test]
fn an_overflow_is_set_aside_and_the_other_keys_go_on() {
    for (windows, amounts) in cases() {
        let rows = collect([amounts], |amounts| {
            let sums = sums(amounts, windows.clone());
            let rejected = sums.rejected.map(|Rejected { tuple, .. }| (tuple, None));
            sums.closed.map(|closed| (closed.key, Some(closed.value))).merge(rejected)
        })
        .unwrap();
        assert!(rows.contains(&('a', None)) && rows.contains(&('b', Some(7))), "{windows:?}: {rows:?}");
        assert!(!rows.contains(&('b', None)) && !rows.contains(&('a', Some(0))), "{windows:?}: {rows:?}");
    }
}

#[test]
fn an_overflow_that_nobody_reads_stops_the_job_with_the_remedy() {
    for (windows, amounts) in cases() {
        let error = collect([amounts], |amounts| sums(amounts, windows).closed).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Input, "{error}");
        assert!(error.to_string().contains("rejected stream"), "{error}");
    }
}

#[test]
fn a_sliding_total_that_fits_is_emitted_although_its_later_panes_alone_would_not() {
    for offset in 0..4 {
        let amounts = [(1, -10), (2, i64::MAX), (3, 5)].map(|(time, amount)| (time + offset, amount));
        let rows = collect([amounts], |amounts| {
            let (timed, _) =
                amounts.event_time(prompt(), |amount| leister::time::Timestamp::from_millis(amount.0));
            let sums = timed.map(|amount| amount.1).window(
                "sums",
                Opaque::memory(),
                Windows::sliding(ms(3), ms(1)),
                Sum,
            );
            sums.closed.map(|closed| Some(closed.value)).merge(sums.rejected.map(|_| None))
        })
        .unwrap();
        assert!(rows.contains(&Some(i64::MAX - 5)), "{rows:?}");
        assert_eq!(rows.iter().filter(|row| row.is_none()).count(), 1, "{rows:?}");
    }
}
