//! What moves a watermark, what holds it, and what happens behind it.

use std::cell::RefCell;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::Driver;
use leister::time::{EventTime, Timestamp, Windows};

use crate::support::{Counting, ms, prompt, tens, timed};

#[test]
fn a_tuple_exactly_as_late_as_allowed_still_counts() {
    let job = Counting::new(1);
    let (mut driver, _) = job.start(EventTime::lateness(ms(5)), tens());
    for time in [14, 9, 15, 9] {
        driver.feed(&job.inputs[0], [time]).unwrap();
    }
    assert_eq!((job.closed.rows(), job.late.rows()), (vec![(0, 1, 0)], vec![9]));
}

#[test]
fn a_quiet_partition_holds_windows_open_until_the_idle_time_out() {
    let job = Counting::new(2);
    let (mut driver, _) = job.start(prompt().idle_after(ms(100)), tens());
    driver.feed(&job.inputs[1], [1]).unwrap();
    driver.advance(ms(50)).unwrap();
    driver.feed(&job.inputs[0], [2, 25]).unwrap();
    driver.restart().unwrap();
    driver.advance(ms(49)).unwrap();
    assert_eq!(job.closed.rows(), []);
    driver.advance(ms(1)).unwrap();
    assert_eq!(job.closed.rows(), [(0, 2, 0)]);
}

#[test]
fn a_partition_that_has_given_nothing_holds_windows_open_until_it_ends() {
    let job = Counting::new(2);
    let (mut driver, _) = job.start(prompt(), tens());
    driver.feed(&job.inputs[0], [2, 25]).unwrap();
    assert_eq!(job.closed.rows(), []);
    job.inputs[1].close();
    driver.feed(&job.inputs[0], [26]).unwrap();
    assert_eq!(job.closed.rows(), [(0, 1, 0)]);
}

#[test]
fn while_every_partition_is_idle_event_time_goes_on_with_the_clock() {
    let job = Counting::new(1);
    let (mut driver, _) = job.start(prompt().idle_after(ms(100)), Windows::tumbling(ms(1000)));
    driver.feed(&job.inputs[0], [5400]).unwrap();
    driver.advance(ms(599)).unwrap();
    assert_eq!(job.closed.rows(), []);
    driver.advance(ms(1)).unwrap();
    assert_eq!(job.closed.rows(), [(5000, 1, 0)]);
}

#[test]
fn the_end_of_the_last_busy_partition_does_not_make_event_time_jump() {
    let job = Counting::new(2);
    let (mut driver, _) = job.start(prompt().idle_after(ms(100)), Windows::tumbling(ms(1000)));
    driver.run().unwrap();
    driver.advance(ms(100_000)).unwrap();
    driver.feed(&job.inputs[0], [500_400]).unwrap();
    job.inputs[0].close();
    driver.advance(ms(599)).unwrap();
    assert_eq!(job.closed.rows(), []);
    driver.advance(ms(1)).unwrap();
    assert_eq!(job.closed.rows(), [(500_000, 1, 0)]);
}

#[test]
fn an_idle_partition_stays_idle_through_a_restart() {
    let job = Counting::new(2);
    let (mut driver, _) = job.start(prompt().idle_after(ms(100)), tens());
    driver.feed(&job.inputs[1], [1]).unwrap();
    driver.advance(ms(100)).unwrap();
    driver.restart().unwrap();
    driver.feed(&job.inputs[0], [1000, 1010]).unwrap();
    assert_eq!(job.closed.rows(), [(0, 1, 0), (1000, 1, 0)]);
}

#[test]
fn downtime_is_not_idleness_for_a_push_spout() {
    let closed = CollectSink::new();
    let pusher = RefCell::new(None);
    let (mut driver, ()) = Driver::start(|topology| {
        let (spout, sender) = PushSpout::bounded(8);
        pusher.replace(Some(sender));
        let times = topology.new_stream("in", spout);
        let (timed, _) = times.event_time(prompt().idle_after(ms(100)), |&time| Timestamp::from_millis(time));
        let counts = timed.window("counts", Opaque::with_log(), tens(), Count);
        counts.closed.map(|closed| closed.value).sink("closed", closed.clone());
    })
    .unwrap();
    let send = |time: i64| drop(pusher.borrow().as_ref().unwrap().send(time));
    send(1);
    driver.run().unwrap();
    driver.restart().unwrap();
    driver.advance(ms(60_000)).unwrap();
    send(2);
    driver.run().unwrap();
    assert_eq!(closed.rows(), [0; 0]);
    driver.advance(ms(100)).unwrap();
    assert_eq!(closed.rows(), [2]);
}

#[test]
fn a_time_far_ahead_is_set_aside_under_a_bound_and_makes_others_late_without_one() {
    const DAY: i64 = 86_400_000;
    for (rule, rejected, late) in
        [(prompt().max_ahead(ms(60_000)), vec![DAY], vec![]), (prompt(), vec![], vec![2])]
    {
        let job = Counting::new(1);
        let (mut driver, _) = job.start(rule, tens());
        driver.feed(&job.inputs[0], [1, DAY]).unwrap();
        driver.feed(&job.inputs[0], [2]).unwrap();
        assert_eq!((job.rejected.rows(), job.late.rows()), (rejected, late));
    }
}

#[test]
fn late_tuples_are_counted_even_if_nothing_reads_them() {
    let topology = Topology::new("late");
    let times = topology.new_stream("times", FixedBatchSpout::from_batches([[15, 16], [1, 2]]));
    let _ = timed(times, 0).window("counts", Opaque::memory(), tens(), Count);
    let running = topology.start(Config::new().workers(4)).unwrap();
    running.client().drained().wait().unwrap();
    assert_eq!(running.client().metrics().late, 2);
}

#[test]
fn corrections_are_numbered_and_end_with_the_retention() {
    for windows in [tens(), Windows::session(ms(10))] {
        let job = Counting::new(1);
        let (mut driver, open) = job.start(prompt(), windows.retention(ms(50)));
        for batch in [vec![0, 30], vec![0, 0], vec![0]] {
            driver.feed(&job.inputs[0], batch).unwrap();
            driver.restart().unwrap();
        }
        assert_eq!(driver.call(&open, ()).unwrap(), [(30, 1)]);
        driver.feed(&job.inputs[0], [60]).unwrap();
        driver.feed(&job.inputs[0], [0]).unwrap();
        assert_eq!(job.closed.rows(), [(0, 1, 0), (0, 3, 1), (0, 4, 2), (30, 1, 0)]);
        assert_eq!(job.late.rows(), [0]);
    }
}

#[test]
fn the_clock_alone_closes_windows_in_processing_time() {
    for (windows, start, closes) in [(tens(), 0, 10), (Windows::session(ms(10)), 3, 13)] {
        let job = Counting::new(1);
        let (mut driver, _) = job.try_start(None, windows).unwrap();
        driver.advance(ms(3)).unwrap();
        driver.feed(&job.inputs[0], [777, 888]).unwrap();
        driver.restart().unwrap();
        driver.advance(ms(closes - 4)).unwrap();
        assert_eq!(job.closed.rows(), []);
        let txid = driver.advance(ms(1)).unwrap();
        assert_eq!(job.closed.rows(), [(start, 2, 0)]);
        assert_eq!(driver.advance(ms(1000)).unwrap(), txid, "with nothing open, no batch is needed");
    }
}
