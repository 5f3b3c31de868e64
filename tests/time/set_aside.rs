//! Records that the store refuses, and tuples that do not fit, in a job that reads its rejected stream.

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::testing::{Driver, TestSpout};
use leister::time::{Timestamp, Windows};

use crate::support::{ms, prompt, span, tens};

/// A time, and a number for key `k`. Without a number, the tuple only moves the time on.
type Input = (i64, Option<f64>);

/// A sum that keeps a NaN as `Some(None)`, which no store gives back.
struct Fragile;

impl Combiner<f64> for Fragile {
    type Value = Option<Option<f64>>;

    fn zero(&self) -> Self::Value {
        Some(Some(0.0))
    }

    fn init(&self, number: &f64) -> Self::Value {
        Some(Some(*number).filter(|number| !number.is_nan()))
    }

    fn combine(&self, total: &mut Self::Value, part: Self::Value) {
        *total = Some(total.flatten().zip(part.flatten()).map(|(a, b)| a + b));
    }
}

/// A window's start, revision and value.
type Row<V> = (i64, u32, V);

/// The rows, and the causes of rejections.
fn run<C: Combiner<f64>>(
    windows: Windows,
    combiner: fn() -> C,
    batches: &[&[Input]],
) -> (Vec<Row<C::Value>>, Vec<String>) {
    let input = TestSpout::<Input>::new();
    let rows = CollectSink::new();
    let causes = CollectSink::new();
    let (mut driver, ()) = Driver::start(|topology| {
        let (timed, _) = topology
            .new_stream("in", input.clone())
            .event_time(prompt(), |input| Timestamp::from_millis(input.0));
        let mut numbers = timed.filter_map(|input| input.1).group_by(|_| 'k');
        if format!("{windows:?}").contains("Count") {
            numbers = numbers.in_order("waiting", Opaque::with_log()).0;
        }
        let sums = numbers.window("sums", Opaque::with_log(), windows.clone(), combiner());
        sums.closed.map(|it| (span(it.window).0, it.revision, it.value)).sink("rows", rows.clone());
        sums.rejected.map(|rejected| rejected.cause).sink("causes", causes.clone());
    })
    .unwrap();
    for batch in batches.iter().chain([&&[(1000, None)][..]]) {
        driver.feed(&input, batch.iter().copied()).unwrap();
    }
    (rows.rows(), causes.rows())
}

const NAN: Option<f64> = Some(f64::NAN);

#[track_caller]
fn gives(windows: Windows, batches: &[&[Input]], expected: &[(i64, u32, f64)]) {
    let (rows, causes) = run(windows, || Fragile, batches);
    let rows: Vec<_> =
        rows.into_iter().map(|(start, revision, sum)| (start, revision, sum.flatten().unwrap())).collect();
    assert_eq!(rows, expected);
    assert!(causes.len() == 1 && causes[0].contains("would read back as `None`"), "{causes:?}");
}

#[test]
fn a_correction_outlasts_a_refusal_in_the_first_batch_as_in_any_other() {
    let (input, fixes) = (TestSpout::<f64>::new(), TestSpout::<(char, f64)>::new());
    let rejected = CollectSink::new();
    let (mut driver, sums) = Driver::start(|topology| {
        let numbers = topology.new_stream("in", input.clone()).group_by(|_| 'k');
        let sums = numbers.persistent_aggregate("sums", Opaque::with_log(), Fragile);
        sums.correct_with(topology.new_stream("fixes", fixes.clone()), |_, sum| Some(Some(Some(sum))));
        sums.rejected_stream().map(|rejected| rejected.tuple).sink("rejected", rejected.clone());
        sums
    })
    .unwrap();
    for sum in [7.0, 8.0] {
        fixes.push([('k', sum)]);
        driver.feed(&input, [f64::NAN]).unwrap();
        assert_eq!(driver.get(&sums, 'k').unwrap(), Some(Some(Some(sum))));
    }
    assert_eq!(rejected.rows(), ['k', 'k']);
}

#[test]
fn a_tumbling_window_comes_once_after_a_refusal() {
    gives(tens(), &[&[(1, NAN)], &[(2, Some(1.0))]], &[(0, 0, 1.0)]);
    gives(tens(), &[&[(1, Some(1.0))], &[(2, NAN), (15, None)]], &[(0, 0, 1.0)]);
}

#[test]
fn a_sliding_window_counts_a_pane_once_after_a_refusal() {
    let batches: &[&[Input]] = &[&[(1, NAN)], &[(2, Some(1.0)), (12, Some(2.0))]];
    gives(Windows::sliding(ms(20), ms(10)), batches, &[(-10, 0, 1.0), (0, 0, 3.0), (10, 0, 2.0)]);
}

#[test]
fn a_refused_correction_gives_no_row() {
    let batches: &[&[Input]] = &[&[(1, Some(1.0)), (15, None)], &[(2, NAN)], &[(3, Some(2.0))]];
    gives(tens().retention(ms(100)), batches, &[(0, 0, 1.0), (0, 1, 3.0)]);
}

#[test]
fn a_refused_session_takes_no_other_with_it_and_brings_none_back() {
    let batches: &[&[Input]] = &[&[(0, Some(1.0))], &[(1, Some(2.0)), (30, Some(4.0)), (50, NAN)]];
    gives(Windows::session(ms(10)), batches, &[(0, 0, 3.0), (30, 0, 4.0)]);
}

#[test]
fn count_windows_share_no_tuple_after_a_refusal() {
    let batches: &[&[Input]] =
        &[&[(0, Some(1.0))], &[(1, Some(2.0)), (2, NAN)], &[(3, Some(4.0)), (4, Some(8.0))]];
    gives(Windows::count(2), batches, &[(0, 0, 3.0), (3, 0, 12.0)]);
}

#[test]
fn a_window_that_gets_only_a_nan_has_no_row_and_the_cause_says_why() {
    for windows in [tens(), Windows::sliding(ms(20), ms(10)), Windows::session(ms(10)), Windows::count(1)] {
        for (number, cause) in [(f64::NAN, "NaN is not a finite"), (f64::INFINITY, "inf is not a finite")] {
            let (rows, causes) = run(windows.clone(), || Sum, &[&[(1, Some(number))]]);
            assert_eq!(rows, [], "{windows:?}");
            assert!(
                causes.len() == 1 && causes[0].contains(cause) && !causes[0].contains("null"),
                "{causes:?}"
            );
        }
    }
}

#[test]
fn a_nan_neither_joins_sessions_nor_fills_a_count_window() {
    let batches: &[&[Input]] = &[&[(0, Some(1.0)), (8, NAN), (16, Some(2.0))]];
    assert_eq!(run(Windows::session(ms(10)), || Sum, batches).0, [(0, 0, 1.0), (16, 0, 2.0)]);
    assert_eq!(run(Windows::count(2), || Sum, batches).0, [(0, 0, 3.0)]);
}

#[test]
fn a_timer_that_has_fired_does_not_come_back_with_a_refusal() {
    let input = TestSpout::<Option<u8>>::new();
    let fired = CollectSink::new();
    let keys = CollectSink::new();
    let (mut driver, ()) = Driver::start(|topology| {
        let (state, times) =
            topology.new_stream("in", input.clone()).processing_time().group_by(|_| 'k').persistent_each(
                "timers",
                Opaque::with_log(),
                |_, slot, timer, value, _| {
                    slot.set(Some(value));
                    timer.set(timer.now() + ms(10));
                },
                |_, slot, timer, out| {
                    slot.set(Some(None));
                    out.emit(timer.now().as_millis());
                },
            );
        times.sink("fired", fired.clone());
        state.rejected_stream().map(|rejected| rejected.tuple).sink("keys", keys.clone());
    })
    .unwrap();
    driver.feed(&input, [Some(1)]).unwrap();
    driver.advance(ms(10)).unwrap();
    driver.feed(&input, [None]).unwrap();
    driver.advance(ms(100)).unwrap();
    assert_eq!((fired.rows(), keys.rows()), (vec![10], vec!['k', 'k']));
}
