//! Checks the verbs that get late tuples.
//!
//! Which tuples are late depends on the batches. So those that a verb reports are taken as given, if a watermark could
//! have made them so, and its results must follow from the rest.

use std::collections::BTreeMap;

use super::super::scenario::Tuple;
use super::super::tally::Case;
use super::super::world::World;
use super::recompute::{ids, same, sorted};
use super::{Hasty, Row, SHORT, TTL, WITHIN};
use crate::store::Codec;

pub(super) fn check(world: &World, verb: Hasty, rows: &[Row]) -> Result<(), String> {
    // How far behind the watermark a tuple must be.
    let behind = if matches!(verb, Hasty::Sessions { .. } | Hasty::Dedup) { SHORT } else { 1 };
    let mut accepted = Vec::new();
    for (tuple, latest) in world.scenario.input.iter().flat_map(|partition| with_latest(partition)) {
        match rows.iter().filter(|row| **row == Row::Late(tuple.id)).count() {
            0 => accepted.push(tuple),
            1 if tuple.time + behind <= latest => world.note(Case::LateTuple),
            _ => return Err(format!("found {tuple:?} late: {rows:?}")),
        }
    }
    if verb == Hasty::Dedup {
        return world.scenario.input.iter().try_for_each(|partition| firsts(world, partition, rows));
    }
    accepted.sort_unstable_by_key(|tuple| tuple.time);
    for key in 0..2 {
        let mut own: Vec<Row> = rows.iter().filter(|row| row.key() == Some(key)).cloned().collect();
        let rejected = own.extract_if(.., |row| *row == Row::Rejected(key)).count() > 0;
        let mut tuples: Vec<Tuple> = accepted.iter().copied().filter(|it| it.shared_key() == key).collect();
        if rejected && !tuples.iter().any(|tuple| tuple.poisoned) {
            return Err(format!("rejected key {key} for no reason: {rows:?}"));
        }
        match verb {
            Hasty::Pattern { absence } => {
                own.iter().for_each(|_| world.note(Case::PatternMatched));
                // JSON hides the poison in rows, so there it gets past `in_order`, and costs the key its attempts.
                let loses_attempts = rejected && world.scenario.codec == Codec::Json;
                tuples.retain(|tuple| !tuple.poisoned || world.scenario.codec == Codec::Json);
                let possible = matches(key, &tuples, absence);
                let expected = if loses_attempts {
                    own.iter().filter(|row| possible.contains(row)).cloned().collect()
                } else {
                    possible
                };
                same(own, disjoint(expected))?;
            }
            Hasty::Sessions { .. } => sessions(world, &tuples, &own, rejected)?,
            _ => expiring(world, &tuples, &own, rejected)?,
        }
    }
    Ok(())
}

/// Each tuple with the latest time before it, beyond which the watermark cannot be when it comes.
fn with_latest(partition: &[Tuple]) -> impl Iterator<Item = (Tuple, i64)> {
    partition
        .iter()
        .scan(i64::MIN, |latest, &tuple| Some((tuple, std::mem::replace(latest, tuple.time.max(*latest)))))
}

fn firsts(world: &World, partition: &[Tuple], rows: &[Row]) -> Result<(), String> {
    let mut ends = BTreeMap::new();
    for (tuple, latest) in with_latest(partition) {
        let end = ends.entry(tuple.repeated_id()).or_insert(i64::MIN);
        let is_repeat = tuple.time < *end;
        let may_be_new = !is_repeat || *end <= latest;
        let passed = rows.iter().filter(|row| **row == Row::First(tuple.id)).count();
        let is_right = match passed + usize::from(rows.contains(&Row::Late(tuple.id))) {
            0 => is_repeat,
            count => count == 1 && may_be_new,
        };
        if !is_right {
            return Err(format!("was wrong about {tuple:?}: {rows:?}"));
        }
        if passed > 0 {
            if is_repeat {
                world.note(Case::IdForgotten);
            }
            *end = tuple.time + SHORT;
        }
    }
    Ok(())
}

/// All matches, also those that overlap.
fn matches(key: u8, tuples: &[Tuple], absence: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    for (index, first) in tuples.iter().enumerate().filter(|(_, tuple)| tuple.opens()) {
        let mut rest = tuples[index + 1..].iter().take_while(|tuple| tuple.time < first.time + WITHIN);
        if absence {
            if rest.all(Tuple::opens) {
                rows.push(Row::Matched(key, first.time + WITHIN, vec![first.id]));
            }
        } else if let Some(second) = rest.find(|tuple| tuple.opens())
            && let Some(last) = rest.find(|tuple| !tuple.opens())
        {
            rows.push(Row::Matched(key, last.time, vec![first.id, second.id, last.id]));
        }
    }
    rows
}

/// Leaves out each match that shares a tuple with an earlier one.
fn disjoint(mut matches: Vec<Row>) -> Vec<Row> {
    let mut used = Vec::<u64>::new();
    matches.retain(|row| {
        let Row::Matched(_, _, ids) = row else { return false };
        let is_free = ids.iter().all(|id| !used.contains(id));
        if is_free {
            used.extend(ids);
        }
        is_free
    });
    matches
}

/// Each tuple is in one session, which is one run of its tuples. A session overlaps another only if one had closed.
fn sessions(world: &World, tuples: &[Tuple], rows: &[Row], rejected: bool) -> Result<(), String> {
    let mut all = Vec::<u64>::new();
    let mut previous_end = i64::MIN;
    for row in rows {
        let Row::Window { start, end, revision, ref ids, .. } = *row else { continue };
        let times: Vec<i64> = tuples.iter().filter(|it| ids.contains(&it.id)).map(|it| it.time).collect();
        let is_run = times.chunk_by(|a, b| *b < a + SHORT).count() == 1 && times.len() == ids.len();
        if !is_run
            || (start, end, revision) != (times[0], times[times.len() - 1] + SHORT, 0)
            || end <= previous_end
        {
            return Err(format!("gave a wrong session, {row:?}: {rows:?}"));
        }
        if start < previous_end {
            world.note(Case::SessionsOverlap);
        }
        previous_end = end;
        all.extend(ids);
    }
    let all = sorted(all);
    if all.windows(2).any(|pair| pair[0] == pair[1]) || !rejected && all != ids(tuples) {
        return Err(format!("lost a tuple, or counted one twice: {rows:?}"));
    }
    Ok(())
}

/// Each value is the beginning of a run of tuples less than the `ttl` apart, and gets further than the one before.
fn expiring(world: &World, tuples: &[Tuple], rows: &[Row], rejected: bool) -> Result<(), String> {
    let runs = tuples.chunk_by(|a, b| b.time < a.time + TTL);
    let values: Vec<Vec<u64>> =
        runs.flat_map(|run| (1..=run.len()).map(|count| ids(&run[..count]))).collect();
    let mut coming = values.iter();
    for row in rows {
        let is_right = match row {
            Row::Changed(_, Some(ids)) if rejected => ids.windows(2).all(|pair| pair[0] != pair[1]),
            Row::Changed(_, Some(ids)) => coming.any(|value| value == ids),
            _ => {
                world.note(Case::ExpiredInEventTime);
                true
            }
        };
        if !is_right {
            return Err(format!("gave a wrong value, {row:?}: {rows:?}"));
        }
    }
    let Some(last) = tuples.last().filter(|_| !rejected) else { return Ok(()) };
    let may_expire = world.scenario.input.iter().flatten().any(|tuple| tuple.time >= last.time + TTL);
    match rows.last() {
        Some(Row::Changed(_, Some(ids))) if values.last() == Some(ids) => Ok(()),
        None | Some(Row::Changed(_, None)) if may_expire => Ok(()),
        _ => Err(format!("ended with a wrong value: {rows:?}")),
    }
}
