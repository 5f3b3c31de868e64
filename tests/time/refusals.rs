//! What is refused at start, and which tuples are.

use std::time::Duration;

use leister::ErrorKind;
use leister::prelude::*;
use leister::testing::collect;
use leister::time::Windows;

use crate::support::{Counting, ms, prompt, tens, timed};

#[test]
fn senseless_windows_are_refused_with_the_line_that_asks_for_them() {
    for (windows, cause) in [
        (Windows::tumbling(ms(0)), "the length is 0ns"),
        (Windows::tumbling(Duration::from_micros(1500)), "whole milliseconds"),
        (Windows::tumbling(Duration::MAX), "100 years"),
        (Windows::sliding(ms(10), ms(0)), "the slide is 0ns"),
        (Windows::sliding(ms(10), ms(11)), "the slide is longer than the window"),
        (Windows::sliding(ms(100_001), ms(1)), "over 100000 slides"),
        (Windows::session(ms(0)), "the gap is 0ns"),
        (Windows::count(0), "from 1 to 2^60 tuples"),
        (Windows::count(u64::MAX), "from 1 to 2^60 tuples"),
        (Windows::sliding_count(2, u64::MAX), "the slide is longer than the window"),
        (Windows::count(2).retention(ms(1)), "remove the retention"),
        (Windows::count(2), "put `in_order` before it"),
        (Windows::days("Europe/Atlantis"), "`Europe/Atlantis` is no time zone"),
    ] {
        let error = Counting::new(1).try_start(Some(prompt()), windows).map(drop).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Topology);
        let message = error.to_string();
        assert!(message.contains(cause) && message.contains("`window` \"counts\" at tests"), "{message}");
    }
}

#[test]
fn event_time_is_refused_once_partitions_are_mixed() {
    let mixers: [fn(Stream<i64>) -> Stream<i64>; 3] = [
        |times| times.shuffle(),
        |times| times.group_by(|&time| time).into_stream().map(|(time, _)| time),
        |times| times.partition_aggregate(Count).map(|count| count as i64),
    ];
    for mix in mixers {
        let error = collect([[1]], |times| timed(mix(times), 0).into_stream()).unwrap_err();
        assert!(error.to_string().contains("put `event_time` before it"), "{error}");
    }
}

#[test]
fn a_time_off_the_calendar_rejects_that_tuple_alone() {
    let job = Counting::new(1);
    let (mut driver, open) = job.start(prompt(), tens());
    driver.feed(&job.inputs[0], [i64::MIN, 1, i64::MAX]).unwrap();
    assert_eq!(job.rejected.rows(), [i64::MIN, i64::MAX]);
    assert_eq!(driver.call(&open, ()).unwrap(), [(0, 1)]);

    let error = collect([[i64::MAX]], |times| timed(times, 0).into_stream()).unwrap_err();
    assert!(error.to_string().contains("read the rejected stream of `event_time`"), "{error}");
}

#[test]
fn the_first_and_last_times_fit_the_longest_windows() {
    let century = Duration::from_hours(100 * 366 * 24);
    for windows in
        [Windows::tumbling(century), Windows::session(century), Windows::months("Pacific/Kiritimati")]
    {
        let job = Counting::new(1);
        let (mut driver, _) = job.start(prompt(), windows.retention(century));
        job.inputs[0].push([-62_135_596_800_000, 221_845_391_999_999]);
        job.inputs[0].close();
        driver.run().unwrap();
        assert_eq!(job.closed.rows().len(), 2);
    }
}

#[test]
fn a_zero_ttl_is_refused() {
    let error = collect([[1]], |ids| ids.dedup("seen", Opaque::memory(), ms(0), |&id| id)).unwrap_err();
    assert!(error.to_string().contains("the `ttl` is 0ns"), "{error}");
}
