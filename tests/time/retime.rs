//! Other times for timed tuples, and the watermark that follows them.

use std::ops::RangeInclusive;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout, collect};
use leister::time::{TimedStream, Timestamp};

use crate::support::{span, tens, timed};

fn moved(times: TimedStream<i64>, range: RangeInclusive<i64>, by: i64) -> TimedStream<i64> {
    times.retime(range, move |_, time| Timestamp::from_millis(time + by))
}

/// Gives the start and count of each window, and each late tuple with a count of 0.
fn counts(times: TimedStream<i64>) -> Stream<(i64, u64)> {
    let counts = times.window("counts", Opaque::memory(), tens(), Count);
    let late = counts.late.map(|((), time)| (time, 0));
    counts.closed.map(|closed| (span(closed.window).0, closed.value)).union(late)
}

#[test]
fn the_watermark_moves_by_the_start_of_the_range() {
    // The window from 0 to 10 closes at this time of the input, and not before.
    for (range, by, closes_at) in [(-5..=0, -5, 15), (-5..=5, 0, 15), (3..=7, 3, 7), (0..=50, 0, 10)] {
        let (input, closed) = (TestSpout::new(), CollectSink::new());
        let (mut driver, ()) = Driver::start(|topology| {
            let times = timed(topology.new_stream("times", input.clone()), 0);
            counts(moved(times, range.clone(), by)).sink("closed", closed.clone());
        })
        .unwrap();
        driver.feed(&input, [5, closes_at - 1]).unwrap();
        driver.inject(Fault::CrashAfterCommit);
        driver.feed(&input, [closes_at - 1]).unwrap();
        assert_eq!(closed.rows(), [], "{range:?}");
        driver.feed(&input, [closes_at]).unwrap();
        assert_eq!(closed.rows(), [(0, if closes_at - 1 + by < 10 { 3 } else { 1 })], "{range:?}");
    }
}

#[test]
fn a_time_is_kept_within_the_range_and_the_end_of_the_input_closes_its_window() {
    let rows = |by| collect([[25], [26]], move |times| counts(moved(timed(times, 0), -10..=40, by))).unwrap();
    assert_eq!(rows(-1000), [(10, 2)]);
    assert_eq!(rows(1000), [(60, 2)]);
}

#[test]
fn a_union_waits_for_the_branch_that_is_moved_back_the_most() {
    let rows = collect([[20], [31], [32]], |times| {
        let times = timed(times, 0);
        counts(times.clone().union(moved(times, -20..=-20, -20)))
    });
    let mut rows = rows.unwrap();
    rows.sort();
    assert_eq!(rows, [(0, 1), (10, 2), (20, 1), (30, 2)]);
}

#[test]
fn a_range_that_is_empty_or_too_wide_is_refused() {
    for range in [RangeInclusive::new(1, 0), i64::MIN..=0, 0..=i64::MAX] {
        let error =
            collect([[1]], move |times| counts(moved(timed(times, 0), range.clone(), 0))).unwrap_err();
        assert!(error.to_string().contains("`retime` takes a range that is not empty"), "{error}");
    }
}
