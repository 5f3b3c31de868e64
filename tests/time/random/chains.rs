//! Timed results that feed another timed verb. Only the first verb may find a tuple late.

use std::collections::BTreeMap;

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::time::{TimedStream, Windows, Within};

use super::{Event, KEYS, Run, SEEDS, of_key, sorted};
use crate::support::{ms, span};

/// A result's time, and a number that stands for the rest of it.
type Row = (i64, u64);

/// Feeds what `first` makes of the events to every kind of state that has a watermark. `first` also gives its late tuples,
/// and `expect` gets the others.
fn check(
    first: impl Fn(&Run, TimedStream<Event>) -> (TimedStream<u64>, Stream<Event>),
    expect: impl Fn(&[Event]) -> Vec<Row>,
) {
    let mut lost = 0;
    for seed in 0..SEEDS {
        let run = Run::new(seed, seed as i64 % 2 * 60);
        let (late, late_later) = (CollectSink::new(), CollectSink::new());
        let (hours, ordered, alone) = (CollectSink::new(), CollectSink::new(), CollectSink::new());
        let build = |topology: &Topology| {
            let (results, missed) = first(&run, run.events(topology));
            missed.sink("late", late.clone());
            let sums = results.clone().window("hours", run.spec.clone(), Windows::tumbling(ms(30)), Sum);
            sums.closed.map(|sum| (span(sum.window).0, sum.value)).sink("hours", hours.clone());
            let (in_order, unsorted) = results.clone().group_by(|_| ()).in_order("sorted", run.spec.clone());
            in_order
                .into_stream()
                .map(|((), time, row)| (time.as_millis(), row))
                .sink("all", ordered.clone());
            let none = results.clone().filter(|_| false).group_by(|_| ());
            let at_once = Within::interval(ms(0), ms(0));
            let joined = results.group_by(|_| ()).left_join("alone", run.spec.clone(), none, at_once);
            let rows = joined.pairs_timed.into_stream().map(|(time, ((), row, _))| (time.as_millis(), row));
            rows.sink("alone", alone.clone());
            sums.late.merge(unsorted).merge(joined.late_left).sink("late_later", late_later.clone());
        };
        let events = run.drive(build, |_, (), _| {});
        lost += late.rows().len();
        let rows = sorted(expect(&run.without(events, &late.rows())));
        assert_eq!(late_later.rows(), [], "seed {seed}");
        assert!(ordered.rows().is_sorted_by_key(|row| row.0), "seed {seed}");
        assert_eq!(sorted(ordered.rows()), rows, "seed {seed}");
        assert_eq!(sorted(alone.rows()), rows, "seed {seed}");
        let sums = sum_by(rows.iter().map(|&(time, row)| (time - time.rem_euclid(30), row)));
        assert_eq!(sorted(hours.rows()), sums, "seed {seed}");
    }
    assert!(lost > 0, "no tuple was late");
}

fn sum_by<K: Ord>(rows: impl Iterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = BTreeMap::new();
    rows.for_each(|(key, number)| *sums.entry(key).or_default() += number);
    sums.into_iter().collect()
}

fn by_key(events: &[Event], rows: impl Fn(&[Event]) -> Vec<Row>) -> Vec<Row> {
    (0..KEYS).flat_map(|key| rows(&of_key(events, key))).collect()
}

#[test]
fn minutes_roll_up_into_hours() {
    check(
        |run, events| {
            let groups = events.group_by(|event| event.key);
            let minutes = groups.window("minutes", run.spec.clone(), Windows::tumbling(ms(5)), Count);
            (minutes.closed_timed.map(|minute| minute.value), minutes.late.map(|(_, event)| event))
        },
        |events| by_key(events, |events| sum_by(events.iter().map(|it| (it.time.div_euclid(5) * 5 + 4, 1)))),
    );
}

#[test]
fn sliding_windows_flow_on() {
    check(
        |run, events| {
            let (groups, late) = events.group_by(|event| event.key).in_order("waiting", run.spec.clone());
            let counts = groups.window("counts", run.spec.clone(), Windows::sliding(ms(70), ms(35)), Count);
            (counts.closed_timed.map(|count| count.value), late.merge(counts.late).map(|(_, event)| event))
        },
        |events| {
            let ends = |event: &Event| [34, 69].map(|last| (event.time.div_euclid(35) * 35 + last, 1));
            by_key(events, |events| sum_by(events.iter().flat_map(ends)))
        },
    );
}

#[test]
fn sessions_flow_on() {
    check(
        |run, events| {
            // A late tuple can start a session beside one that has closed, so those are kept out.
            let (groups, late) = events.group_by(|event| event.key).in_order("waiting", run.spec.clone());
            let visits = groups.window("visits", run.spec.clone(), Windows::session(ms(9)), Count);
            (visits.closed_timed.map(|visit| visit.value), late.merge(visits.late).map(|(_, event)| event))
        },
        |events| {
            let row = |visit: &[Event]| (visit[visit.len() - 1].time + 8, visit.len() as u64);
            by_key(events, |events| events.chunk_by(|a, b| b.time - a.time < 9).map(row).collect())
        },
    );
}

#[test]
fn timers_flow_on() {
    check(
        |run, events| {
            let groups = events.group_by(|event| event.key);
            let (groups, late, _) = groups.in_order_by("waiting", run.spec.clone(), |event| event.id);
            let (_, emitted) = groups.persistent_each_timed(
                "silences",
                run.spec.clone(),
                |_, last, timer, event, out| {
                    last.set(u64::from(event.id));
                    timer.set(timer.now() + ms(40));
                    out.emit(1000);
                },
                |_, last, _, out| out.emit_all(last.remove()),
            );
            (emitted, late.map(|(_, event)| event))
        },
        |events| {
            by_key(events, |events| {
                let runs = events.chunk_by(|a, b| b.time - a.time < 40).map(|run| run[run.len() - 1]);
                let silences = runs.map(|last| (last.time + 40, last.id.into()));
                silences.chain(events.iter().map(|event| (event.time, 1000))).collect()
            })
        },
    );
}

#[test]
fn joins_chain() {
    let third = |rest| move |event: &Event| event.id % 3 == rest;
    let number = |first: Event, second: Option<Event>, third: Option<Event>| {
        let id = |event: Option<Event>| event.map_or(999, |event| u64::from(event.id));
        id(Some(first)) * 1_000_000 + id(second) * 1000 + id(third)
    };
    check(
        |run, events| {
            let side = |rest| events.clone().filter(third(rest)).group_by(|event| event.key);
            let spec = || run.spec.clone();
            let two = side(0).left_join("two", spec(), side(1), Within::interval(ms(10), ms(25)));
            let pairs = two.pairs_timed.map(|(key, first, second)| (key, (first, second))).group_by_key();
            let three = pairs.left_join("three", spec(), side(2), Within::interval(ms(20), ms(15)));
            let impossible = three.late_left.map(|(key, _)| (key, Event { time: 0, id: u32::MAX, key }));
            let late = two.late_left.merge(two.late_right).merge(three.late_right).merge(impossible);
            let rows = three.pairs_timed.map(move |(_, (first, second), third)| number(first, second, third));
            (rows, late.map(|(_, event)| event))
        },
        |events| {
            by_key(events, |events| {
                let partners = |time: i64, rest, before: i64, after: i64| {
                    let near = |event: &Event| (time - before..=time + after).contains(&event.time);
                    let found = events.iter().copied().filter(third(rest)).filter(near);
                    let found: Vec<_> = found.map(|event| (event.time.max(time), Some(event))).collect();
                    if found.is_empty() { vec![(time + after, None)] } else { found }
                };
                let mut rows = Vec::new();
                for first in events.iter().copied().filter(third(0)) {
                    for (time, second) in partners(first.time, 1, 10, 25) {
                        let last = partners(time, 2, 20, 15).into_iter();
                        rows.extend(last.map(|(time, third)| (time, number(first, second, third))));
                    }
                }
                rows
            })
        },
    );
}

#[test]
fn a_join_as_of_a_time_flows_on() {
    let is_version = |event: &Event| event.id.is_multiple_of(3);
    let number = |event: Event, version: Option<Event>| {
        u64::from(event.id * 1000 + version.map_or(999, |version| version.id))
    };
    check(
        |run, events| {
            let table = events.clone().filter(is_version).group_by(|event| event.key);
            // What a late version changes depends on when it comes, so those are kept out.
            let (table, late, _) = table.in_order_by("versions", run.spec.clone(), |event| event.id);
            let stream = events.filter(move |event| !is_version(event)).group_by(|event| event.key);
            let joined = stream.join_as_of("as_of", run.spec.clone(), table);
            let late = late.merge(joined.late_left).merge(joined.late_right).map(|(_, event)| event);
            (joined.pairs_timed.map(move |(_, event, version)| number(event, version)), late)
        },
        |events| {
            by_key(events, |events| {
                let version = |time| events.iter().copied().rfind(|it| is_version(it) && it.time <= time);
                let stream = events.iter().filter(|event| !is_version(event));
                stream.map(|&event| (event.time, number(event, version(event.time)))).collect()
            })
        },
    );
}

#[test]
fn an_enriched_stream_is_windowed() {
    check(
        |run, events| {
            let rows = FixedBatchSpout::new(1, (0..KEYS).map(|key| (key, Some(u64::from(key) + 1))));
            let rows = events.clone().into_stream().topology().new_stream("weights", rows);
            let table = rows.persistent_upsert("weights", Opaque::with_log());
            let weighed = events.state_query_by(table.load_first(), |event| event.key);
            let total =
                fold(0, |total: &mut u64, (_, weight): (Event, Option<u64>)| *total += weight.unwrap());
            let sums = weighed.window("sums", run.spec.clone(), Windows::tumbling(ms(5)), total);
            (sums.closed_timed.map(|sum| sum.value), sums.late.map(|((), (event, _))| event))
        },
        |events| sum_by(events.iter().map(|it| (it.time.div_euclid(5) * 5 + 4, u64::from(it.key) + 1))),
    );
}
