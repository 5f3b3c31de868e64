//! Joins.

use std::sync::Arc;

use leister::Stream;
use leister::state::Slot;
use leister::time::{Joined, TimedGroups, TimedStream, Timestamp, Within};

use super::builder::{Builder, untimed};
use super::nodes::Gather;
use super::sources::time_in;
use super::windows::duration;
use crate::mistake::Result;
use crate::operators::{Calc, JoinRows, Joiner};
use crate::plan::expr::columns;
use crate::plan::{Join, JoinKind, Plan, Reach};
use crate::row::{Cell, Delta, Key, Row};

type Keys = [(usize, usize)];

fn key_columns(keys: &Keys, side: usize) -> Vec<usize> {
    keys.iter().map(|&(left, right)| [left, right][side]).collect()
}

fn joiner(node: &Plan, kind: JoinKind) -> Joiner {
    let widths = [0, 1].map(|side| node.inputs[side].width());
    Joiner { kind, widths, appends: node.inputs.iter().all(|input| input.appends), condition: None }
}

fn condition(node: &Plan, join: &Join) -> Result<Option<Calc>> {
    let types = Vec::from_iter(node.inputs.iter().flat_map(|input| input.types.iter().cloned()));
    let calc = || Calc::new(&join.conditions, &columns(0..types.len()), &types, &node.input_names());
    (!join.conditions.is_empty()).then(calc).transpose()
}

/// A row, its partner or NULLs, and whether it has one.
fn with_version(joiner: &Joiner, row: &Row, version: Option<&Row>) -> Row {
    Row::concat(&[joiner.pair(Some(row), version).bytes(), Row::of([Cell::Bool(version.is_some())]).bytes()])
}

impl Builder {
    pub(super) fn join(&mut self, node: &Plan, join: &Join) -> Result<Stream<Delta>> {
        let mut joiner = Joiner { condition: condition(node, join)?, ..joiner(node, join.kind) };
        // An inner join's condition is tried on whole chunks of pairs.
        let afterwards = joiner.condition.take_if(|_| join.kind == JoinKind::Pairs([false, false]));
        let (joiner, nulls_match) = (Arc::new(joiner), join.nulls_match);
        let mut unmatched = Vec::new();
        let mut keyed = |side: usize| -> Result<_> {
            let (rows, columns) = (self.net(&node.inputs[side])?, key_columns(&join.keys, side));
            let rows = rows.map(move |delta| (Key(delta.row.project(&columns)), (side, delta)));
            // A NULL key meets nothing, and would be the busiest of all.
            if !nulls_match && joiner.alone(side, &Row::default(), false).is_some() {
                let joiner = joiner.clone();
                unmatched.push(rows.clone().filter_map(move |(key, (_, delta))| {
                    Some(Delta::new(
                        key.has_null().then(|| joiner.alone(side, &delta.row, false))??,
                        delta.diff,
                    ))
                }));
            }
            Ok(rows.filter(move |(key, _)| nulls_match || !key.has_null()))
        };
        let both = keyed(0)?.union(keyed(1)?).group_by_key();
        let (name, spec) = self.state("join", node, "every row of both sides");
        let (state, outcomes) =
            both.persistent_rows(&name, spec, move |_, rows: &mut JoinRows<'_>, (side, delta), out| {
                joiner.apply(rows, side, delta, out);
            });
        self.set_aside_keys(state.rejected_stream());
        let mut rows = self.settle(outcomes);
        if let Some(condition) = afterwards {
            let rejected;
            (rows, rejected) = rows.try_map_chunks(move |chunk| condition.apply(chunk));
            self.set_aside(rejected);
        }
        Ok(unmatched.into_iter().fold(rows, Stream::union))
    }

    /// A key with a NULL gets its side appended, and so meets nothing.
    fn timed_sides(
        &mut self,
        node: &Plan,
        keys: &Keys,
        nulls_match: bool,
    ) -> Result<[TimedGroups<Key, Row>; 2]> {
        let mut keyed = |side: usize| -> Result<_> {
            let columns = key_columns(keys, side);
            let pairs = self.timed(&node.inputs[side])?.map(move |Delta { row, .. }| {
                let key = Key(row.project(&columns));
                let apart = || Key(Row::concat(&[key.0.bytes(), Row::of([Cell::Int(side as i64)]).bytes()]));
                (if key.has_null() && !nulls_match { apart() } else { key }, row)
            });
            Ok(pairs.group_by_key())
        };
        Ok([keyed(0)?, keyed(1)?])
    }

    fn pairs_of<M: Send + 'static, A: Send + 'static>(
        &mut self,
        node: &Plan,
        joined: Joined<Key, Row, Row, M, A>,
    ) -> TimedStream<(Option<Row>, Option<Row>)>
    where
        Option<Row>: From<M> + From<A>,
    {
        self.set_aside_keys(joined.rejected);
        for (late, side) in [joined.late_left, joined.late_right].into_iter().zip(&node.inputs) {
            self.set_aside_late(late, side, |(_, row)| Some(Delta::new(row, 1)));
        }
        joined.pairs_timed.map(|(_, left, right)| (left.into(), right.into()))
    }

    pub(super) fn interval_join(&mut self, node: &Plan, join: &Join) -> Result<TimedStream<Delta>> {
        let Reach { before, after, until } = join.reach.ok_or_else(untimed)?;
        let within = match until {
            None => Within::interval(duration(before), duration(after)),
            Some(end) => Within::until(duration(before), move |row: &Row| {
                Timestamp::from_millis(time_in(row, end).as_millis().saturating_add(after))
            }),
        };
        let [left, right] = self.timed_sides(node, &join.keys, join.nulls_match)?;
        let (name, spec) =
            self.state("join", node, "each row, until the watermark has passed all that it could meet");
        macro_rules! by {
            ($verb:ident) => {
                self.pairs_of(node, left.$verb(&name, spec, right, within))
            };
        }
        let pairs = match join.kind {
            JoinKind::Pairs([false, false]) => by!(join),
            JoinKind::Pairs([false, true]) => by!(right_join),
            JoinKind::Pairs([true, true]) => by!(outer_join),
            _ => by!(left_join),
        };
        let joiner = joiner(node, join.kind);
        let rows = pairs.filter_map(move |(left, right)| {
            let row = if joiner.kind == JoinKind::Anti {
                left.filter(|_| right.is_none())?
            } else {
                joiner.pair(left.as_ref(), right.as_ref())
            };
            Some(Delta::new(row, 1))
        });
        let Some(condition) = condition(node, join)? else { return Ok(rows) };
        let (rows, rejected) = rows.try_map_chunks(move |chunk| condition.apply(chunk));
        self.set_aside(rejected);
        Ok(rows)
    }

    pub(super) fn join_as_of(&mut self, node: &Plan, keys: &Keys) -> Result<TimedStream<Delta>> {
        let [rows, versions] = self.timed_sides(node, keys, false)?;
        let (name, spec) =
            self.state("versions", node, "each key's latest version, and what the watermark has not passed");
        let joiner = joiner(node, JoinKind::Pairs([true, false]));
        let pairs = self.pairs_of(node, rows.join_as_of(&name, spec, versions));
        Ok(pairs.filter_map(move |(row, version)| {
            Some(Delta::new(with_version(&joiner, &row?, version.as_ref()), 1))
        }))
    }

    pub(super) fn lookup(&mut self, node: &Plan, keys: &Keys) -> Result<TimedStream<Delta>> {
        let [ours, theirs] = [0, 1].map(|side| key_columns(keys, side));
        let table = self.net(&node.inputs[1])?.map(move |delta| (Key(delta.row.project(&theirs)), delta));
        let (name, spec) = self.state("lookup", node, "the rows of the table that is looked in");
        let table = table.filter(|(key, _)| !key.has_null()).group_by_key();
        let (table, _) = table.aggregate(Gather).group_by_key().persistent_each::<_, ()>(
            &name,
            spec,
            |_, slot: &mut Slot<'_, Key, Vec<(Row, i64)>>, changes: Vec<Delta>, _| {
                let rows = slot.get_or_default();
                rows.extend(changes.into_iter().map(|delta| (delta.row, delta.diff)));
                // The stable sort merges the changes into the rows that are in order already.
                rows.sort();
                rows.dedup_by(|later, kept| {
                    let is_same = later.0 == kept.0;
                    if is_same {
                        kept.1 += later.1;
                    }
                    is_same
                });
                rows.retain(|&(_, copies)| copies != 0);
                if rows.is_empty() {
                    slot.remove();
                }
            },
        );
        self.set_aside_keys(table.load_first().rejected_stream());
        let joiner = joiner(node, JoinKind::Pairs([true, false]));
        let found =
            self.timed(node.input())?.state_query_by(&table, move |delta| Key(delta.row.project(&ours)));
        Ok(found.each(move |_, (delta, rows), out| {
            let pair = |version: Option<&Row>| Delta::new(with_version(&joiner, &delta.row, version), 1);
            match &rows {
                Some(rows) => {
                    out.emit_all(rows.iter().flat_map(|(row, copies)| (0..*copies).map(|_| pair(Some(row)))))
                }
                None => out.emit(pair(None)),
            }
        }))
    }
}
