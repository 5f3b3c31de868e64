//! Joins, results that flow on in time, and verbs within a batch, each beside its recomputation.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde::{Deserialize, Serialize};

use super::super::scenario::{Scenario, Tuple};
use super::recompute::{Read, sorted};
use super::{AFTER, BEFORE, DISORDER, Row};
use crate::Stream;
use crate::aggregate::{Count, Sum};
use crate::state::StateSpec;
use crate::time::{EventTime, TimedStream, Timestamp, Windows, Within};

const SHORT: i64 = 10;
const LONG: i64 = 30;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(in crate::simulation) enum Composed {
    OuterJoin,
    AsOf,
    /// A join per window, whose pairs are counted in longer windows.
    JoinThenWindow,
    RollUp,
    Unbounded,
    Cartesian,
    /// Two samples with one seed, which must be the same.
    Sample,
    /// Each tuple adds its id to a sum, and is taken off again by a correction.
    Refund,
}

fn ms(millis: i64) -> Duration {
    Duration::from_millis(millis as u64)
}

/// A total for the long window that starts at a time.
fn total(start: i64, total: u64) -> Row {
    Row::Pair(start as u64, Some(total))
}

impl Composed {
    pub(super) fn random(rng: &mut Rng) -> Self {
        use Composed::*;
        [OuterJoin, AsOf, JoinThenWindow, RollUp, Unbounded, Cartesian, Sample, Refund][rng.usize(..8)]
    }

    /// With `strict`, no lateness is allowed, so some tuples are late.
    pub(super) fn add(self, strict: bool, tuples: Stream<Tuple>, name: &str, spec: StateSpec) -> Stream<Row> {
        let side = |side| tuples.clone().filter(move |it| it.partition == side);
        let timed = || {
            let rule = EventTime::lateness(ms(if strict { 0 } else { DISORDER }));
            tuples.clone().event_time(rule, |tuple| Timestamp::from_millis(tuple.time)).0
        };
        let sides = || {
            let timed = timed();
            [0, 1].map(|side| {
                let own = timed.clone().filter(move |it| it.partition == side);
                own.group_by(Tuple::shared_key).map(|it| it.id)
            })
        };
        let late = |left: Stream<(u8, u64)>, right| left.merge(right).map(|(_, id)| Row::Late(id));
        // Nothing is late here, and an id of 0 is in no input.
        let sum_up = |counts: TimedStream<u64>| {
            let sums = counts.window(&format!("{name}_sums"), spec.clone(), Windows::tumbling(ms(LONG)), Sum);
            let totals = sums.closed.map(|it| total(it.window.start.as_millis(), it.value));
            totals.merge(sums.late.map(|_| Row::First(0)))
        };
        match self {
            Self::OuterJoin => {
                let [left, right] = sides();
                let joined = left.outer_join(name, spec, right, Within::interval(ms(BEFORE), ms(AFTER)));
                let pairs = joined.pairs.map(|(_, left, right)| Row::Pair(left.unwrap_or(0), right));
                pairs.merge(late(joined.late_left, joined.late_right))
            }
            Self::AsOf => {
                let [left, right] = sides();
                let joined = left.join_as_of(name, spec, right);
                let pairs = joined.pairs.map(|(_, left, right)| Row::Pair(left, right));
                pairs.merge(late(joined.late_left, joined.late_right))
            }
            Self::JoinThenWindow => {
                let [left, right] = sides();
                let joined =
                    left.join(name, spec.clone(), right, Within::window(Windows::tumbling(ms(SHORT))));
                sum_up(joined.pairs_timed.map(|_| 1)).merge(late(joined.late_left, joined.late_right))
            }
            Self::RollUp => {
                let groups = timed().group_by(Tuple::shared_key);
                let counts = groups.window(name, spec.clone(), Windows::tumbling(ms(SHORT)), Count);
                sum_up(counts.closed_timed.map(|it| it.value))
                    .merge(counts.late.map(|(_, it)| Row::Late(it.id)))
            }
            Self::Unbounded => {
                let [left, right] = [0, 1].map(|it| side(it).group_by(Tuple::shared_key).map(|it| it.id));
                left.persistent_join(name, spec, right).0.map(|(_, left, right)| Row::Pair(left, Some(right)))
            }
            Self::Cartesian => {
                side(0).cartesian(side(1)).map(|(left, right)| Row::Pair(left.id, Some(right.id)))
            }
            Self::Sample => {
                let sample = |tuples: Stream<Tuple>| tuples.map(|it| it.id).sample(0.5, 7);
                let again = sample(tuples.clone().shuffle()).map(|id| Row::Pair(id, None));
                sample(tuples).map(Row::First).merge(again)
            }
            Self::Refund => {
                let ids = tuples.map(|it| (it.shared_key(), it.id as i64));
                let sums = ids.clone().group_by_key().persistent_aggregate(name, spec, Sum);
                let sums = sums.correct_with(ids, |sum, id| Some(sum.unwrap_or(&0) - id));
                sums.new_values_stream().filter(|(_, sum)| *sum != 0).map(|(key, _)| Row::Rejected(key))
            }
        }
    }

    /// What it must give, besides the late tuples among its `rows`, which take no part in that.
    pub(super) fn expected(self, scenario: &Scenario, batches: &[Read], rows: &[Row]) -> Vec<Row> {
        let [lefts, rights] = scenario
            .input
            .each_ref()
            .map(|side| side.iter().filter(|tuple| !rows.contains(&Row::Late(tuple.id))).collect::<Vec<_>>());
        let pairs = |matches: &dyn Fn(&Tuple, &Tuple) -> bool| -> Vec<(&Tuple, &Tuple)> {
            let all = lefts.iter().flat_map(|&left| rights.iter().map(move |&right| (left, right)));
            all.filter(|(left, right)| left.shared_key() == right.shared_key() && matches(left, right))
                .collect()
        };
        let pair = |(left, right): &(&Tuple, &Tuple)| Row::Pair(left.id, Some(right.id));
        let totals = |times: Vec<i64>| {
            let mut counts = BTreeMap::<i64, u64>::new();
            times.into_iter().for_each(|time| *counts.entry(time / LONG * LONG).or_default() += 1);
            counts.into_iter().map(|(start, count)| total(start, count)).collect()
        };
        let mut expected: Vec<Row> = match self {
            Self::OuterJoin => {
                let pairs =
                    pairs(&|left, right| (left.time - BEFORE..=left.time + AFTER).contains(&right.time));
                let is_alone =
                    |it: &&&Tuple| pairs.iter().all(|pair| it.id != pair.0.id && it.id != pair.1.id);
                let lefts = lefts.iter().filter(is_alone).map(|left| Row::Pair(left.id, None));
                let rights = rights.iter().filter(is_alone).map(|right| Row::Pair(0, Some(right.id)));
                pairs.iter().map(pair).chain(lefts).chain(rights).collect()
            }
            Self::AsOf => {
                // A late version counts for the tuples that are joined after it has come.
                let counts = |left: &Tuple, right: &Tuple| {
                    (rights.iter().any(|it| it.id == right.id) || rows.contains(&pair(&(left, right))))
                        && left.shared_key() == right.shared_key()
                        && right.time <= left.time
                };
                let latest = |left| {
                    let versions = scenario.input[1].iter().filter(|right| counts(left, right));
                    versions.max_by_key(|right| (right.time, right.id)).map(|right| right.id)
                };
                lefts.iter().map(|left| Row::Pair(left.id, latest(left))).collect()
            }
            Self::JoinThenWindow => {
                let pairs = pairs(&|left, right| left.time / SHORT == right.time / SHORT);
                totals(pairs.iter().map(|pair| pair.0.time).collect())
            }
            Self::RollUp => totals(lefts.iter().chain(&rights).map(|tuple| tuple.time).collect()),
            Self::Unbounded => pairs(&|_, _| true).iter().map(pair).collect(),
            Self::Cartesian => {
                let of_batch = |batch: &Read| {
                    let (lefts, rights): (Vec<&Tuple>, Vec<&Tuple>) =
                        batch.tuples(scenario).into_iter().partition(|tuple| tuple.partition == 0);
                    let all = lefts.iter().flat_map(|left| rights.iter().map(|right| pair(&(left, right))));
                    all.collect::<Vec<_>>()
                };
                batches.iter().flat_map(of_batch).collect()
            }
            Self::Sample => {
                let is_kept =
                    |id: &u64| rows.contains(&Row::First(*id)) || rows.contains(&Row::Pair(*id, None));
                let kept = lefts.iter().chain(&rights).map(|tuple| tuple.id).filter(is_kept);
                kept.flat_map(|id| [Row::First(id), Row::Pair(id, None)]).collect()
            }
            Self::Refund => Vec::new(),
        };
        let all = scenario.input.iter().flatten();
        expected.extend(all.map(|tuple| Row::Late(tuple.id)).filter(|late| rows.contains(late)));
        sorted(expected)
    }
}
