//! The rows that each verb must give, worked out plainly from the batches that have committed.

use std::collections::BTreeMap;
use std::ops::Range;

use super::super::scenario::{Offsets, PARTITIONS, Scenario, Tuple};
use super::{AFTER, Action, BEFORE, DAY, Row, Shape, TTL};

/// What one batch read.
#[derive(Clone, Debug)]
pub(in crate::simulation) struct Read {
    pub offsets: Range<Offsets>,
    pub clock: i64,
    /// The spout said that the input ends here.
    pub ended: bool,
}

impl Read {
    pub(super) fn tuples<'a>(&self, scenario: &'a Scenario) -> Vec<&'a Tuple> {
        let Range { start, end } = &self.offsets;
        (0..PARTITIONS).flat_map(|it| &scenario.input[it][start[it]..end[it]]).collect()
    }
}

pub(super) fn ids<'a>(tuples: impl IntoIterator<Item = &'a Tuple>) -> Vec<u64> {
    sorted(tuples.into_iter().map(|tuple| tuple.id).collect())
}

pub(super) fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort_unstable();
    items
}

/// Every window of one key, with revision 0.
pub(super) fn windows(scenario: &Scenario, shape: Shape, key: u8) -> Vec<Row> {
    let mut tuples: Vec<Tuple> =
        scenario.input.concat().into_iter().filter(|tuple| tuple.shared_key() == key).collect();
    tuples.sort_unstable_by_key(|tuple| tuple.time);
    let row = |start, end, tuples: &[Tuple]| Row::Window { key, start, end, revision: 0, ids: ids(tuples) };
    let around = |tuples: &[Tuple], after| row(tuples[0].time, tuples[tuples.len() - 1].time + after, tuples);
    let aligned = |length: i64, slide: i64, offset: i64| {
        let mut by_start = BTreeMap::<i64, Vec<Tuple>>::new();
        for tuple in &tuples {
            let starts = (0..length / slide)
                .map(|back| ((tuple.time - offset).div_euclid(slide) - back) * slide + offset);
            starts.for_each(|start| by_start.entry(start).or_default().push(*tuple));
        }
        by_start.into_iter().map(|(start, tuples)| row(start, start + length, &tuples)).collect()
    };
    match shape {
        Shape::Sliding(length, slide) => aligned(length, slide, 0),
        Shape::Shifted(length, offset) => aligned(length, length, offset),
        Shape::Days => aligned(DAY, DAY, 0),
        Shape::Hours => aligned(DAY / 24, DAY / 24, 0),
        Shape::Weeks => aligned(7 * DAY, 7 * DAY, DAY),
        Shape::Session(gap) => {
            tuples.chunk_by(|a, b| b.time < a.time + gap).map(|it| around(it, gap)).collect()
        }
        Shape::Count(length, slide) => {
            let ends = (1..=tuples.len().div_ceil(slide)).map(|window| window * slide);
            ends.map(|end| around(&tuples[end.saturating_sub(length)..end.min(tuples.len())], 1)).collect()
        }
    }
}

pub(super) fn pairs(scenario: &Scenario) -> Vec<Row> {
    let [lefts, rights] = &scenario.input;
    let partners = |left: &Tuple| {
        let matches = |right: &&Tuple| {
            right.shared_key() == left.shared_key()
                && (left.time - BEFORE..=left.time + AFTER).contains(&right.time)
        };
        let rows: Vec<Row> =
            rights.iter().filter(matches).map(|right| Row::Pair(left.id, Some(right.id))).collect();
        if rows.is_empty() { vec![Row::Pair(left.id, None)] } else { rows }
    };
    lefts.iter().flat_map(partners).collect()
}

/// The timers of one key that fire, in order. The batch at `full` has no room for the key, unless a tuple reaches it.
pub(super) fn fired(scenario: &Scenario, batches: &[Read], key: u8, full: Option<usize>) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut value = Vec::<u64>::new();
    let mut timer = None;
    for (index, batch) in batches.iter().enumerate() {
        let mut tuples = batch.tuples(scenario);
        tuples.retain(|tuple| tuple.own_key() == key);
        for tuple in &tuples {
            match tuple.action() {
                Action::Remove => (value, timer) = (Vec::new(), None),
                Action::Overwrite => value = vec![tuple.id],
                _ => {}
            }
        }
        let mut fire = |value: &mut Vec<u64>, timer: &mut Option<i64>, through: i64| {
            if let Some(due) = timer.take_if(|due| *due <= through) {
                rows.push(Row::Fired(key, due, sorted(value.clone())));
                if value.len().is_multiple_of(2) {
                    value.clear();
                }
            }
        };
        if full != Some(index) || !tuples.is_empty() {
            fire(&mut value, &mut timer, batch.clock);
        }
        for tuple in tuples {
            timer = match tuple.action() {
                Action::Set(delay) => Some(batch.clock + delay),
                Action::Cancel => None,
                Action::Keep => timer,
                Action::Remove | Action::Overwrite => continue,
            };
            value.push(tuple.id);
        }
        if batch.ended {
            fire(&mut value, &mut timer, i64::MAX);
        }
    }
    rows
}

/// The changes of one key that has a `ttl`, in order. A batch's tuples are set aside together if one is poisoned.
pub(super) fn expiring(scenario: &Scenario, batches: &[Read], key: u8) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut live = None::<(Vec<u64>, i64)>;
    for batch in batches {
        let mut tuples = batch.tuples(scenario);
        tuples.retain(|tuple| tuple.own_key() == key);
        let expired = live.take_if(|(_, due)| *due <= batch.clock).is_some();
        if tuples.iter().any(|tuple| tuple.poisoned) {
            rows.push(Row::Rejected(key));
            tuples.clear();
        }
        if !tuples.is_empty() {
            let before = live.map_or(Vec::new(), |(ids, _)| ids);
            live = Some(([before, ids(tuples.iter().copied())].concat(), batch.clock + TTL));
        }
        if expired || !tuples.is_empty() {
            rows.push(Row::Changed(key, live.clone().map(|(ids, _)| ids)));
        }
    }
    rows
}

pub(super) fn firsts(scenario: &Scenario, batches: &[Read]) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut seen_until = [i64::MIN; PARTITIONS];
    for batch in batches {
        for tuple in batch.tuples(scenario) {
            let until = &mut seen_until[usize::from(tuple.own_key())];
            if *until <= batch.clock {
                *until = batch.clock + TTL;
                rows.push(Row::First(tuple.id));
            }
        }
    }
    rows
}

/// The changes of the list of all trails whose keys have this parity, in order.
#[cfg(feature = "views")]
pub(super) fn listed(scenario: &Scenario, batches: &[Read], parity: u8) -> Vec<Row> {
    let mut rows = Vec::new();
    let mut trails = BTreeMap::<u8, u64>::new();
    for batch in batches {
        let mut tuples = batch.tuples(scenario);
        tuples.retain(|tuple| tuple.key % 2 == parity);
        for tuple in &tuples {
            super::super::oracle::extend_trail(trails.entry(tuple.key).or_default(), **tuple);
        }
        if !tuples.is_empty() {
            rows.push(Row::Changed(parity, Some(sorted(trails.values().copied().collect()))));
        }
    }
    rows
}

pub(super) fn same(rows: Vec<Row>, expected: Vec<Row>) -> Result<(), String> {
    if rows == expected { Ok(()) } else { Err(format!("gave {rows:?}, and should have given {expected:?}")) }
}
