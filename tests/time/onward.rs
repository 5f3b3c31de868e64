//! When the results of one timed verb reach the next, and what may not follow them.

use leister::ErrorKind;
use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, TestSpout, collect};
use leister::time::{TimedStream, Windows, Within};

use crate::support::{ms, span, tens, timed};

type Step = fn(TimedStream<i64>) -> TimedStream<()>;

/// Each gives one result for one tuple, at most 9 ms later.
const STEPS: [(&str, Step); 6] = [
    ("window", |times| times.window("first", Opaque::memory(), tens(), Count).closed_timed.map(drop)),
    ("session", |times| {
        times.window("first", Opaque::memory(), Windows::session(ms(3)), Count).closed_timed.map(drop)
    }),
    ("join", |times| {
        let none = times.clone().filter(|_| false).group_by(|_| ());
        let within = Within::interval(ms(0), ms(3));
        times.group_by(|_| ()).left_join("first", Opaque::memory(), none, within).pairs_timed.map(drop)
    }),
    ("as of", |times| {
        let side = times.group_by(|_| ());
        side.clone().join_as_of("first", Opaque::memory(), side).pairs_timed.map(drop)
    }),
    ("timer", |times| {
        let (sorted, ..) = times.group_by(|&time| time).in_order_by("waiting", Opaque::memory(), |_| ());
        let (_, fired) = sorted.persistent_each_timed(
            "first",
            Opaque::memory(),
            |_, slot, timer, _, _| {
                slot.set(());
                timer.set(timer.now() + ms(3));
            },
            |_, slot, _, out| out.emit_all(slot.remove()),
        );
        fired
    }),
    ("count", |times| {
        let (sorted, _) = times.group_by(|&time| time).in_order("waiting", Opaque::memory());
        sorted.window("first", Opaque::memory(), Windows::count(2), Count).closed_timed.map(drop)
    }),
];

fn count_in_tens(results: TimedStream<()>, closed: &CollectSink<(i64, u64)>) {
    let counts = results.window("second", Opaque::memory(), tens(), Count);
    counts.closed.map(|count| (span(count.window).0, count.value)).sink("closed", closed.clone());
}

#[test]
fn a_second_window_closes_in_the_batch_that_takes_the_input_to_its_end() {
    for (name, step) in &STEPS[..5] {
        let (input, closed) = (TestSpout::new(), CollectSink::new());
        let build = |topology: &Topology| {
            count_in_tens(step(timed(topology.new_stream("in", input.clone()), 0)), &closed);
        };
        let (mut driver, ()) = Driver::start(build).unwrap();
        driver.feed(&input, [1]).unwrap();
        input.push([10]);
        driver.step().unwrap();
        assert_eq!(closed.rows(), [(0, 1)], "{name}");
    }
}

#[test]
fn what_waits_behind_an_input_that_has_ended_is_not_overtaken() {
    for (name, step) in STEPS {
        let (short, long, closed) = (TestSpout::new(), TestSpout::new(), CollectSink::new());
        let build = |topology: &Topology| {
            let results = step(timed(topology.new_stream("short", short.clone()), 0));
            let others = timed(topology.new_stream("long", long.clone()), 0).map(drop);
            count_in_tens(results.merge(others), &closed);
        };
        let (mut driver, ()) = Driver::start(build).unwrap();
        short.push([1]);
        short.close();
        driver.feed(&long, [2]).unwrap();
        driver.feed(&long, [100]).unwrap();
        long.close();
        driver.run().unwrap();
        assert_eq!(closed.rows(), [(0, 2), (100, 1)], "{name}");
    }
}

#[test]
fn the_end_of_the_input_closes_results_that_the_clock_put_beyond_every_tuple() {
    for (name, step) in [STEPS[1], STEPS[4]] {
        let (input, closed) = (TestSpout::new(), CollectSink::new());
        let build = |topology: &Topology| {
            count_in_tens(step(topology.new_stream("in", input.clone()).processing_time()), &closed);
        };
        let (mut driver, ()) = Driver::start(build).unwrap();
        driver.advance(ms(9)).unwrap();
        driver.feed(&input, [0]).unwrap();
        driver.advance(ms(5)).unwrap();
        input.close();
        driver.run().unwrap();
        assert_eq!(closed.rows(), [(10, 1)], "{name}");
    }
}

#[test]
fn the_clock_alone_closes_a_second_window() {
    for (name, step) in &STEPS[..5] {
        let (input, closed) = (TestSpout::new(), CollectSink::new());
        let build = |topology: &Topology| {
            count_in_tens(step(topology.new_stream("in", input.clone()).processing_time()), &closed);
        };
        let (mut driver, ()) = Driver::start(build).unwrap();
        driver.feed(&input, [0]).unwrap();
        driver.advance(ms(9)).unwrap();
        assert_eq!(closed.rows(), [], "{name}");
        driver.advance(ms(1)).unwrap();
        assert_eq!(closed.rows(), [(0, 1)], "{name}");
    }
}

#[test]
fn a_resumable_input_leaves_the_second_window_open_too() {
    for (name, step) in &STEPS[..5] {
        let rows = collect([[1, 11, 18]], |times| {
            let counts = step(timed(times, 0).resumable()).window("second", Opaque::memory(), tens(), Count);
            counts.closed.map(|count| (span(count.window).0, count.value))
        });
        assert_eq!(rows.unwrap(), [(0, 1)], "{name}");
    }
}

#[test]
fn equal_times_go_by_the_tie_across_batches_and_restarts() {
    let (input, rows) = (TestSpout::<(i64, String, u8)>::new(), CollectSink::new());
    let build = |topology: &Topology| {
        let rule = crate::support::prompt();
        let tuples = topology.new_stream("in", input.clone());
        let (tuples, _) = tuples.event_time(rule, |tuple| leister::time::Timestamp::from_millis(tuple.0));
        let (sorted, ..) =
            tuples.group_by(|_| ()).in_order_by("waiting", Opaque::memory(), |it| it.1.clone());
        sorted.into_stream().map(|((), _, tuple)| tuple.2).sink("rows", rows.clone());
    };
    let (mut driver, ()) = Driver::start(build).unwrap();
    for (time, tie, place) in [(5, "b", 4), (5, "a\0", 3), (5, "a", 1), (5, "a", 2), (5, "", 0), (6, "", 5)] {
        assert_eq!(rows.rows(), [0_u8; 0]);
        driver.feed(&input, [(time, tie.to_owned(), place)]).unwrap();
        driver.restart().unwrap();
    }
    assert_eq!(rows.rows(), [0, 1, 2, 3, 4]);
}

#[test]
fn a_late_version_is_reported_and_counts_for_what_follows() {
    let rows = collect([[10], [5], [12]], |times| {
        let times = timed(times, 0);
        let table = times.clone().filter(|time| time % 2 == 1).group_by(|_| ());
        let joined =
            times.filter(|time| time % 2 == 0).group_by(|_| ()).join_as_of("j", Opaque::memory(), table);
        let late = joined.late_right.map(|((), version)| (version, None));
        joined.pairs.map(|((), time, version)| (time, version)).merge(late)
    });
    assert_eq!(rows.unwrap(), [(5, None), (10, Some(5)), (12, Some(5))]);
}

#[test]
fn corrected_windows_cannot_feed_another() {
    for windows in [tens(), Windows::session(ms(3))] {
        let error = collect([[1]], |times| {
            let first = timed(times, 0).window("first", Opaque::memory(), windows.retention(ms(5)), Count);
            first.closed_timed.window("second", Opaque::memory(), tens(), Count).closed
        });
        let error = error.map(drop).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Topology);
        let message = error.to_string();
        assert!(message.contains("\"second\" at tests") && message.contains("longer lateness"), "{message}");
    }
}

#[test]
fn senseless_bounds_are_refused_with_the_line_that_asks_for_them() {
    let overlap = "a join takes tumbling or calendar windows";
    for (within, cause) in [
        (Within::window(Windows::sliding(ms(10), ms(5))), overlap),
        (Within::window(Windows::session(ms(10))), overlap),
        (Within::window(Windows::count(2)), overlap),
        (Within::window(tens().retention(ms(1))), overlap),
        (Within::window(Windows::tumbling(ms(0))), "the length is 0ns"),
        (Within::interval(std::time::Duration::MAX, ms(0)), "100 years"),
    ] {
        let error = collect([[1]], |times| {
            let side = timed(times, 0).group_by(|_| ());
            side.clone().outer_join("both", Opaque::memory(), side, within).pairs
        });
        let message = error.unwrap_err().to_string();
        assert!(message.contains(cause) && message.contains("`outer_join` \"both\" at tests"), "{message}");
    }
}

#[test]
fn a_carried_bound_may_be_any_time() {
    for (end, partner) in [(i64::MIN, None), (i64::MAX, Some(2))] {
        let rows = collect([[1], [2]], |times| {
            let times = timed(times, 0);
            let side = |time| times.clone().filter(move |&it| it == time).group_by(|_| ());
            let within = Within::until(ms(0), move |_| leister::time::Timestamp::from_millis(end));
            side(1).left_join("j", Opaque::memory(), side(2), within).pairs
        });
        assert_eq!(rows.unwrap(), [((), 1, partner)]);
    }
}
