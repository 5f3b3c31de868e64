//! Windows across crashes, restarts and the end of the input.

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, Fault, TestSpout, collect_with};
use leister::time::{TimedStream, Timestamp, Windows};
use leister::{Error, ErrorKind, store::MemoryStore};

use crate::support::{Counting, ms, prompt, span, tens, timed};

#[test]
fn a_window_over_three_batches_and_a_crash_closes_once_with_all_of_them() {
    let job = Counting::new(1);
    let (mut driver, open) = job.start(prompt(), tens());
    driver.feed(&job.inputs[0], [1]).unwrap();
    driver.inject(Fault::CrashAfterCommit);
    driver.feed(&job.inputs[0], [2, 3]).unwrap();
    assert_eq!(driver.call(&open, ()).unwrap(), [(0, 3)]);
    driver.inject(Fault::CrashBeforeCommit);
    driver.feed(&job.inputs[0], [4, 10]).unwrap();
    assert_eq!(job.closed.rows(), [(0, 4, 0)]);
    assert_eq!(driver.call(&open, ()).unwrap(), [(10, 1)]);
}

#[test]
fn a_tuple_of_a_closed_window_is_still_late_after_a_restart() {
    for windows in [tens(), Windows::session(ms(10))] {
        let job = Counting::new(1);
        let (mut driver, _) = job.start(prompt(), windows);
        driver.feed(&job.inputs[0], [0, 15]).unwrap();
        driver.restart().unwrap();
        driver.feed(&job.inputs[0], [2]).unwrap();
        assert_eq!((job.closed.rows(), job.late.rows()), (vec![(0, 1, 0)], vec![2]));
    }
}

#[test]
fn a_replay_does_not_add_its_tuples_to_a_count_window_again() {
    for spec in [Opaque::with_log, Transactional::with_log] {
        let input = TestSpout::new();
        let counts = CollectSink::new();
        let (mut driver, ()) = Driver::start_with(Driver::config().general_path(true), |topology| {
            let tuples = topology.new_stream("in", input.clone()).processing_time();
            let threes = tuples.window("threes", spec(), Windows::count(3), Count);
            threes.closed.map(|closed| closed.value).sink("counts", counts.clone());
        })
        .unwrap();
        for batch in [vec!['a', 'b', 'c'], vec!['d', 'e']] {
            driver.inject(Fault::ErrorBeforeCommit);
            driver.feed(&input, batch).unwrap();
            assert_eq!(counts.rows(), [3]);
        }
    }
}

#[test]
fn a_stop_or_a_silence_keeps_a_window_open_and_the_end_of_the_input_closes_it() {
    let job = Counting::new(1);
    let store = MemoryStore::new();
    let start = || {
        let build = |topology: &Topology| job.build(topology, Some(prompt()), tens());
        Driver::start_with(Driver::config().store(store.clone()), build).unwrap()
    };
    let (mut driver, _) = start();
    driver.feed(&job.inputs[0], [1]).unwrap();
    driver.advance(ms(1_000_000)).unwrap();
    driver.shutdown().unwrap();
    assert_eq!(job.closed.rows(), []);

    let (mut driver, open) = start();
    assert_eq!(driver.call(&open, ()).unwrap(), [(0, 1)]);
    job.inputs[0].close();
    driver.run().unwrap();
    assert_eq!(job.closed.rows(), [(0, 1, 0)]);
    assert_eq!(driver.call(&open, ()).unwrap(), []);
}

/// What each of several bounded runs over a growing input emits.
fn runs<U>(inputs: &[&[i64]], build: impl Fn(TimedStream<i64>) -> Stream<U>) -> Vec<Vec<U>>
where
    U: leister::Value,
{
    let store = MemoryStore::new();
    let run = |count| {
        let batches = inputs[..count].iter().map(|times| times.to_vec());
        collect_with(Config::new().workers(1).store(store.clone()), batches, |times| build(timed(times, 0)))
            .unwrap()
    };
    (1..=inputs.len()).map(run).collect()
}

/// Windows as `Ok((start, count))`, and late times as `Err`.
fn counts(timed: TimedStream<i64>, windows: Windows) -> Stream<Result<(i64, u64), i64>> {
    let counts = timed.group_by(|time| time % 2).window("counts", Opaque::with_log(), windows, Count);
    let closed = counts.closed.map(|closed| Ok((span(closed.window).0, closed.value)));
    closed.merge(counts.late.map(|(_, time)| Err(time)))
}

fn sorted_runs(inputs: &[&[i64]], windows: Windows) -> Vec<Vec<Result<(i64, u64), i64>>> {
    let mut rows = runs(inputs, |timed| counts(timed, windows.clone()));
    rows.iter_mut().for_each(|rows| rows.sort());
    rows
}

#[test]
fn after_the_end_of_an_input_only_tuples_of_closed_windows_are_late() {
    let input: [&[i64]; 3] = [&[2], &[4, 10], &[]];
    assert_eq!(sorted_runs(&input, tens()), [vec![Ok((0, 1))], vec![Ok((10, 1)), Err(4)], vec![]]);
    assert_eq!(sorted_runs(&input, tens().retention(ms(50)))[1], [Ok((0, 2)), Ok((10, 1))]);

    let sliding = sorted_runs(&[&[2], &[6]], Windows::sliding(ms(10), ms(5)));
    assert_eq!(sliding, [vec![Ok((-5, 1)), Ok((0, 1))], vec![Ok((5, 1)), Err(6)]]);

    // The odd key had no session, so none of its tuples is late.
    let sessions = sorted_runs(&[&[2], &[3, 4, 12], &[]], Windows::session(ms(10)));
    assert_eq!(sessions, [vec![Ok((2, 1))], vec![Ok((3, 1)), Ok((12, 1)), Err(4)], vec![]]);
}

/// The closed windows of a bounded run that does not read its late tuples.
fn run_unwatched(store: &MemoryStore, resumable: bool, times: &[i64]) -> Result<Vec<(i64, u64)>, Error> {
    collect_with(Config::new().workers(1).store(store.clone()), times.iter().map(|&time| [time]), |times| {
        let (timed, _) = times.event_time(prompt(), |&time| Timestamp::from_millis(time));
        let timed = if resumable { timed.resumable() } else { timed };
        let closed = timed.window("counts", Opaque::with_log(), tens(), Count).closed;
        closed.map(|closed| (span(closed.window).0, closed.value))
    })
}

#[test]
fn a_tuple_that_only_an_earlier_end_made_late_is_not_dropped_unread() {
    let store = MemoryStore::new();
    assert_eq!(run_unwatched(&store, false, &[12]).unwrap(), [(10, 1)]);
    assert_eq!(run_unwatched(&store, false, &[12, 3]).unwrap(), []);
    let error = run_unwatched(&store, false, &[12, 3, 14]).unwrap_err();
    assert!(error.to_string().contains("`resumable`"), "{error}");
}

#[test]
fn a_resumable_job_keeps_its_windows_open_from_run_to_run() {
    let store = MemoryStore::new();
    assert_eq!(run_unwatched(&store, true, &[2, 12]).unwrap(), [(0, 1)]);
    assert_eq!(run_unwatched(&store, true, &[2, 12, 14, 20]).unwrap(), [(10, 2)]);
}

#[test]
fn a_resumable_job_keeps_its_count_windows_open_too() {
    let store = MemoryStore::new();
    let run = |tuples: u32| {
        collect_with(Config::new().store(store.clone()), (0..tuples).map(|tuple| [tuple]), |all| {
            let counts = all.processing_time().resumable().window(
                "threes",
                Opaque::with_log(),
                Windows::count(3),
                Count,
            );
            counts.closed.map(|closed| closed.value)
        })
    };
    assert_eq!([2, 4].map(|tuples| run(tuples).unwrap()), [vec![], vec![3]]);
}

#[test]
fn a_partner_for_a_tuple_that_an_earlier_run_emitted_alone_is_late() {
    let rows = runs(&[&[1], &[2]], |timed| {
        let left = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
        let right = timed.filter(|time| time % 2 == 0).group_by(|_| ());
        let joined = left.left_join_within("waiting", Opaque::with_log(), right, ms(0), ms(5));
        joined
            .pairs
            .map(|((), left, right)| Ok((left, right)))
            .merge(joined.late_right.map(|((), right)| Err(right)))
    });
    assert_eq!(rows, [[Ok((1, None))], [Err(2)]]);
}

#[test]
fn stored_windows_are_not_read_as_windows_of_another_length() {
    let job = Counting::new(1);
    let (mut driver, _) = job.start(prompt(), tens());
    driver.feed(&job.inputs[0], [1]).unwrap();
    let longer = |topology: &Topology| job.build(topology, Some(prompt()), Windows::tumbling(ms(20)));
    let error = driver.restart_with(Driver::config(), longer).and_then(|_| driver.run()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Mismatch);
    assert!(error.to_string().contains("stored as windows of 10 ms"), "{error}");
}
