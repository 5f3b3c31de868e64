//! Timers in `persistent_each`.

use std::cell::Cell;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::state::Slot;
use leister::testing::{Driver, Fault, TestSpout, collect};
use leister::time::{TimedGroups, Timer, Timestamp, Windows};

use crate::support::{ms, timed};

/// Sets a key's timer so many milliseconds ahead, or cancels it with 0. Emits the keys and times that fire.
fn alarms(delays: TimedGroups<char, i64>) -> (MapState<char, ()>, Stream<(char, i64)>) {
    delays.persistent_each(
        "alarms",
        Opaque::memory(),
        |_, slot, timer, delay, _| {
            slot.set(());
            if delay == 0 { timer.cancel() } else { timer.set(timer.now() + ms(delay)) }
        },
        |&key, _, timer, out| out.emit((key, timer.now().as_millis())),
    )
}

#[test]
fn a_timer_fires_once_at_its_last_setting() {
    let input = TestSpout::<(char, i64)>::new();
    let fired = CollectSink::new();
    let (mut driver, ()) = Driver::start(|topology| {
        let delays = topology.new_stream("delays", input.clone()).processing_time();
        alarms(delays.group_by(|&(key, _)| key).map(|(_, delay)| delay)).1.sink("fired", fired.clone());
    })
    .unwrap();
    driver.feed(&input, [('a', 10), ('b', 30), ('c', 10)]).unwrap();
    driver.feed(&input, [('a', 40), ('b', 20), ('c', 0)]).unwrap();
    driver.advance(ms(19)).unwrap();
    assert_eq!(fired.rows(), []);
    driver.advance(ms(11)).unwrap();
    assert_eq!(fired.rows(), [('b', 20)]);
    driver.inject(Fault::CrashBeforeCommit);
    driver.advance(ms(100)).unwrap();
    assert_eq!(fired.rows(), [('b', 20), ('a', 40)]);
}

#[test]
fn a_timer_that_sets_itself_again_ends_with_the_input_however_that_is_cut() {
    for batches in [vec![vec![0, 25]], vec![vec![0], vec![25], vec![]]] {
        let ticks = collect(batches, |times| {
            let (times, _) = timed(times, 0).group_by(|_| ()).in_order("waiting", Opaque::memory());
            let again = |timer: &mut Timer| timer.set(timer.now() + ms(10));
            let (_, ticks) = times.persistent_each(
                "ticks",
                Opaque::memory(),
                move |_, slot, timer, _, _| slot.set(()).unwrap_or_else(|| again(timer)),
                move |_, _, timer, out| {
                    out.emit(timer.now().as_millis());
                    again(timer);
                },
            );
            ticks
        });
        assert_eq!(ticks.unwrap(), [10, 20, 30]);
    }
}

#[test]
fn misused_timers_are_errors() {
    let unordered = collect([[1]], |times| alarms(timed(times, 0).group_by(|_| 'a')).1);
    let with_ttl = collect([[1]], |delays| {
        let (state, fired) = alarms(delays.processing_time().group_by(|_| 'a'));
        state.ttl(ms(5));
        fired
    });
    let without_value = collect([[1]], |tuples| {
        let forgetful =
            |_: &_, _: &mut Slot<'_, _, ()>, timer: &mut Timer, _, _: &mut leister::Emitter<'_, _>| {
                timer.set(timer.now());
            };
        let groups = tuples.processing_time().group_by(|_| 'a');
        groups.persistent_each("alarms", Opaque::memory(), forgetful, |_, _, _, _| ()).1
    });
    for (outcome, cause) in [(unordered, "`in_order`"), (with_ttl, "`ttl`"), (without_value, "has no value")]
    {
        let error = outcome.unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_timer_fires_after_a_correction_has_removed_its_key() {
    let input = TestSpout::<(char, i64)>::new();
    let fixes = TestSpout::new();
    let fired = CollectSink::new();
    let (mut driver, ()) = Driver::start(|topology| {
        let delays = topology.new_stream("delays", input.clone()).processing_time();
        let (state, alarms) = alarms(delays.group_by(|&(key, _)| key).map(|(_, delay)| delay));
        state.correct_from(topology.new_stream("fixes", fixes.clone()));
        alarms.sink("fired", fired.clone());
    })
    .unwrap();
    driver.feed(&input, [('a', 100)]).unwrap();
    driver.feed(&fixes, [('a', None)]).unwrap();
    driver.advance(ms(110)).unwrap();
    driver.feed(&input, [('a', 100)]).unwrap();
    driver.advance(ms(1000)).unwrap();
    assert_eq!(fired.rows(), [('a', 210)]);
}

/// Counts its living copies, to show what the engine holds on to.
#[derive(PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
#[serde(from = "u32", into = "u32")]
struct Counted(u32);

thread_local!(static COPIES: Cell<usize> = const { Cell::new(0) });

impl From<u32> for Counted {
    fn from(number: u32) -> Self {
        COPIES.set(COPIES.get() + 1);
        Self(number)
    }
}

impl From<Counted> for u32 {
    fn from(counted: Counted) -> Self {
        counted.0
    }
}

impl Clone for Counted {
    fn clone(&self) -> Self {
        self.0.into()
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        COPIES.set(COPIES.get() - 1);
    }
}

#[test]
fn cancelled_timers_and_closed_count_windows_leave_nothing_behind() {
    let input = TestSpout::<u32>::new();
    let fired = CollectSink::new();
    let (mut driver, ()) = Driver::start(|topology| {
        let keyed =
            topology.new_stream("in", input.clone()).processing_time().group_by(|it| Counted::from(it % 5));
        let _ = keyed.clone().window("pairs", Opaque::memory(), Windows::count(2), Count);
        let (_, alarms) = keyed.persistent_each(
            "alarms",
            Opaque::memory(),
            |_, slot, timer, _, _| {
                slot.set(());
                if timer.get().is_some() { timer.cancel() } else { timer.set(timer.now() + ms(1000)) }
            },
            |key, _, _, out| out.emit(key.0),
        );
        alarms.sink("fired", fired.clone());
    })
    .unwrap();
    for _ in 0..30 {
        driver.feed(&input, 0..1000).unwrap();
    }
    assert!(COPIES.get() < 3000, "{} keys are held", COPIES.get());
    driver.feed(&input, [3]).unwrap();
    driver.advance(ms(1000)).unwrap();
    assert_eq!(fired.rows(), [3]);
}

#[test]
fn a_timer_at_the_end_of_time_feeds_a_window() {
    let counts = collect([[0]], |times| {
        let (times, _) = timed(times, 0).group_by(|_| ()).in_order("waiting", Opaque::memory());
        let (_, fired) = times.persistent_each_timed(
            "last",
            Opaque::memory(),
            |_, slot, timer, _, _| {
                slot.set(());
                timer.set(Timestamp::from_millis(i64::MAX));
            },
            |_, _, _, out| out.emit('x'),
        );
        let counts = fired.window("counts", Opaque::memory(), Windows::tumbling(ms(10)), Count);
        counts.closed.map(|closed| closed.value)
    });
    assert_eq!(counts.unwrap(), [1]);
}
