//! Every kind of join, with every kind of bound.

use leister::prelude::*;
use leister::sink::CollectSink;
use leister::time::{TimedStream, Timestamp, Windows, Within};

use super::{Event, Run, SEEDS, sorted};
use crate::support::ms;

type Row = (i64, Option<Event>, Option<Event>);

#[derive(Clone, Copy, Debug)]
enum Bound {
    Interval(i64, i64),
    Until(i64),
    Window(i64),
}

/// For some tuples, it is before their own time.
fn carried_end(left: &Event) -> i64 {
    left.time + i64::from(left.id * 7 % 60) - 10
}

impl Bound {
    fn within(self) -> Within<Event> {
        match self {
            Self::Interval(before, after) => Within::interval(ms(before), ms(after)),
            Self::Until(before) => {
                Within::until(ms(before), |left| Timestamp::from_millis(carried_end(left)))
            }
            Self::Window(length) => Within::window(Windows::tumbling(ms(length))),
        }
    }

    /// The first and last time of a left tuple's partners.
    fn reach(self, left: &Event) -> (i64, i64) {
        match self {
            Self::Interval(before, after) => (left.time - before, left.time + after),
            Self::Until(before) => (left.time - before, carried_end(left)),
            Self::Window(length) => {
                let start = left.time - left.time.rem_euclid(length);
                (start, start + length - 1)
            }
        }
    }

    fn outer_join(self, events: &[Event]) -> Vec<Row> {
        let (lefts, rights): (Vec<Event>, Vec<Event>) = events.iter().partition(|event| event.id % 2 == 0);
        let meet = |left: &Event, right: &Event| {
            let (first, last) = self.reach(left);
            left.key == right.key && (first..=last).contains(&right.time)
        };
        let mut rows = Vec::new();
        for left in &lefts {
            let partners = rights.iter().filter(|right| meet(left, right));
            rows.extend(partners.map(|right| (left.time.max(right.time), Some(*left), Some(*right))));
            if !rights.iter().any(|right| meet(left, right)) {
                rows.push((self.reach(left).1.max(left.time), Some(*left), None));
            }
        }
        for right in rights.iter().filter(|right| !lefts.iter().any(|left| meet(left, right))) {
            let last = match self {
                Self::Interval(before, _) | Self::Until(before) => right.time + before,
                Self::Window(_) => self.reach(right).1,
            };
            rows.push((last, None, Some(*right)));
        }
        sorted(rows)
    }
}

fn rows<A, M>(pairs: TimedStream<(u8, A, M)>) -> Stream<Row>
where
    A: Into<Option<Event>> + Send + 'static,
    M: Into<Option<Event>> + Send + 'static,
{
    pairs.into_stream().map(|(time, (_, left, right))| (time.as_millis(), left.into(), right.into()))
}

#[test]
fn every_kind_and_bound_matches_a_recomputation() {
    for seed in 0..2 * SEEDS {
        let mut run = Run::new(seed, seed as i64 % 2 * 60);
        let (one, other) = (run.rng.i64(0..40), run.rng.i64(0..40));
        let bound =
            [Bound::Interval(one, other), Bound::Until(one), Bound::Window(one + 1)][seed as usize % 3];
        let sinks: [CollectSink<Row>; 4] = std::array::from_fn(|_| CollectSink::new());
        let late = CollectSink::new();
        let build = |topology: &Topology| {
            let events = run.events(topology);
            let side =
                |odd| events.clone().filter(move |event| event.id % 2 == odd).group_by(|event| event.key);
            let spec = || run.spec.clone();
            let inner = side(0).join("inner", spec(), side(1), bound.within());
            let left = side(0).left_join("left", spec(), side(1), bound.within());
            let right = side(0).right_join("right", spec(), side(1), bound.within());
            let outer = side(0).outer_join("outer", spec(), side(1), bound.within());
            rows(inner.pairs_timed).sink("inner", sinks[0].clone());
            rows(left.pairs_timed).sink("left", sinks[1].clone());
            rows(right.pairs_timed).sink("right", sinks[2].clone());
            rows(outer.pairs_timed).sink("outer", sinks[3].clone());
            outer.late_left.merge(outer.late_right).map(|(_, event)| event).sink("late", late.clone());
        };
        let events = run.drive(build, |_, (), _| {});
        let all = bound.outer_join(&run.without(events, &late.rows()));
        for (sink, (left, right)) in
            sinks.iter().zip([(false, false), (true, false), (false, true), (true, true)])
        {
            let kept = all.iter().filter(|row| (left || row.2.is_some()) && (right || row.1.is_some()));
            assert_eq!(sorted(sink.rows()), sorted(kept.copied()), "seed {seed}: {bound:?} {left} {right}");
        }
    }
}

#[test]
fn a_join_with_no_bound_pairs_all_that_has_come() {
    for seed in 0..SEEDS {
        let run = Run::new(seed, 60);
        let pairs = CollectSink::new();
        let build = |topology: &Topology| {
            let events = run.events(topology).into_stream().map(|(_, event)| event);
            let side =
                |odd| events.clone().filter(move |event| event.id % 2 == odd).group_by(|event| event.key);
            side(0).persistent_join("both", run.spec.clone(), side(1)).0.sink("pairs", pairs.clone());
        };
        run.drive(build, |_, (), events| {
            let all =
                events.iter().flat_map(|&left| events.iter().map(move |&right| (left.key, left, right)));
            let all =
                all.filter(|(key, left, right)| left.id % 2 == 0 && right.id % 2 == 1 && right.key == *key);
            assert_eq!(sorted(pairs.rows()), sorted(all), "seed {seed}");
        });
    }
}

#[test]
fn a_join_as_of_a_time_takes_the_last_version_to_arrive_of_the_latest_time() {
    for seed in 0..SEEDS {
        let run = Run::new(seed, 0);
        let pairs = CollectSink::new();
        let build = |topology: &Topology| {
            let events = run.events(topology);
            let side =
                |odd| events.clone().filter(move |event| event.id % 2 == odd).group_by(|event| event.key % 2);
            let joined = side(0).join_as_of("as_of", run.spec.clone(), side(1));
            joined.pairs.map(|(_, left, right)| (left, right)).sink("pairs", pairs.clone());
        };
        let events = run.drive(build, |_, (), _| {});
        let version = |left: Event| {
            events
                .iter()
                .copied()
                .rfind(|it| it.id % 2 == 1 && it.key % 2 == left.key % 2 && it.time <= left.time)
        };
        let expected = events.iter().filter(|event| event.id % 2 == 0).map(|&left| (left, version(left)));
        assert_eq!(sorted(pairs.rows()), sorted(expected), "seed {seed}");
    }
}
