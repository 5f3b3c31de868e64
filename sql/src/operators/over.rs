//! `OVER`: keeps a partition's rows in order with their results, and works out again those that a change reaches.

use std::collections::BTreeSet;
use std::ops::Bound::{Excluded, Included, Unbounded};

use leister::Emitter;
use leister::state::Rows;
use serde::{Deserialize, Serialize};

use super::calc::{Outcome, reject};
use super::frames::{Position, Sliding, frame_of};
use super::totals::{Aggregation, Totals};
use crate::plan::{Bound, Over, OverCall};
use crate::row::{Cell, Delta, Row, Sorted};

/// Each copy of a row is an entry. Its key has the row, and then the copy's number.
pub(crate) type Partition<'a> = Rows<'a, Sorted, Entry>;

const COPY_BYTES: usize = 9;

/// The result that was emitted, unless it is new or was rejected, and what carries on from it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Entry(Option<Row>, Carry);

/// Through a row: its number, rank and dense rank, and the totals of each frame that starts with the partition.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Carry([i64; 3], Vec<Totals>);

/// How far from a row some frame reaches, in one direction.
#[derive(Clone, Copy, Default)]
struct Reach {
    rows: usize,
    distance: Option<i64>,
    all: bool,
}

pub(crate) struct Recomputer {
    over: Over,
    /// Peers stand in the order of their arrival. The input then only appends.
    by_arrival: bool,
    /// For each call; one without calls if it is no aggregate.
    aggregations: Vec<Aggregation>,
    back: Reach,
    ahead: Reach,
    /// A change reaches all later rows.
    carries: bool,
    names: Vec<String>,
}

fn row_of(key: &Sorted) -> Row {
    Row::new(&key.cells().0[..key.cells().0.len().saturating_sub(COPY_BYTES)])
}

impl Recomputer {
    pub(crate) fn new(over: &Over, by_arrival: bool, names: &[String]) -> Self {
        let (mut back, mut ahead, mut carries) = (Reach::default(), Reach::default(), false);
        for frame in over.calls.iter().map(OverCall::frame) {
            carries |= frame.start == Bound::Unbounded;
            ahead.all |= frame.end == Bound::Unbounded;
            for bound in [frame.start, frame.end] {
                for (reach, sign) in [(&mut back, -1), (&mut ahead, 1)] {
                    match bound {
                        Bound::Rows(offset) => reach.rows = reach.rows.max((sign * offset).max(0) as usize),
                        Bound::Range(distance) => {
                            reach.distance = reach.distance.max(Some((sign * distance).max(0)))
                        }
                        Bound::Unbounded => {}
                    }
                }
            }
        }
        let aggregation = |call: &OverCall| {
            let calls = if let OverCall::Aggregate(call, _) = call { vec![call.clone()] } else { Vec::new() };
            Aggregation { calls: calls.into(), appends: true }
        };
        let aggregations = over.calls.iter().map(aggregation).collect();
        Self { over: over.clone(), by_arrival, aggregations, back, ahead, carries, names: names.to_vec() }
    }

    fn position<'a>(&self, key: &'a Sorted) -> Position<'a> {
        Position::new(
            if self.by_arrival { key.order_before_arrival() } else { key.order() },
            self.over.order.first().map(|&(column, direction)| (key.cells().at(column).cell(), direction)),
        )
    }

    pub(crate) fn apply(
        &self,
        rows: &mut Partition<'_>,
        mut changes: Vec<Delta>,
        out: &mut Emitter<'_, Outcome>,
    ) {
        let mut changed = BTreeSet::new();
        changes.sort_by_key(|change| change.diff < 0);
        for Delta { row, diff, .. } in changes {
            let order = &self.over.order;
            let sorted =
                if self.by_arrival { Sorted::by_arrival(&row, order, rows) } else { Sorted::by(&row, order) };
            let copy = |number: u64| {
                let row = Row::concat(&[row.bytes(), Row::of([Cell::Bytes(&number.to_be_bytes())]).bytes()]);
                Sorted::new(&row, |out| out.extend_from_slice(sorted.order()))
            };
            for _ in 0..diff.abs() {
                let last =
                    rows.range(Sorted::beginning_with(&[sorted.order(), row.bytes()].concat())).next_back();
                if diff > 0 {
                    let number = last
                        .and_then(|(key, _)| key.cells().0.last_chunk().copied())
                        .map_or(0, |it| u64::from_be_bytes(it) + 1);
                    rows.insert(&copy(number), &Entry::default());
                    changed.insert(copy(number));
                } else if let Some((key, Entry(result, _))) = last {
                    rows.remove(&key);
                    out.emit_all(
                        result.map(|result| {
                            Ok(Some(Delta::new(Row::concat(&[row.bytes(), result.bytes()]), -1)))
                        }),
                    );
                    changed.insert(key);
                }
            }
        }
        while let Some(first) = changed.pop_first() {
            self.recompute(rows, first, &mut changed, out);
        }
        if self.over.in_time {
            self.forget(rows);
        }
    }

    /// Takes from `source` until `taken` has the rows within reach of `anchor`, which stands before `taken[from]`, and
    /// one more. Returns where the former end.
    fn extend(
        &self,
        taken: &mut Vec<(Sorted, Entry)>,
        source: &mut dyn Iterator<Item = (Sorted, Entry)>,
        (anchor, from): (&Sorted, usize),
        (reach, sign): (Reach, i64),
    ) -> usize {
        for at in from.. {
            if at == taken.len() {
                taken.extend(source.next());
            }
            let Some((key, _)) = taken.get(at) else { break };
            let is_near =
                |distance| self.position(key).compare(self.position(anchor), sign * distance) as i64 != sign;
            if !(reach.all || at - from < reach.rows || reach.distance.is_some_and(is_near)) {
                return at;
            }
        }
        taken.len()
    }

    /// Deals with one change, and with the later ones that lie near it.
    fn recompute(
        &self,
        rows: &mut Partition<'_>,
        first: Sorted,
        changed: &mut BTreeSet<Sorted>,
        out: &mut Emitter<'_, Outcome>,
    ) {
        let last_of = |taken: &[(Sorted, Entry)], end: usize, or: &Sorted| {
            taken[..end].last().map_or(or, |it| &it.0).clone()
        };
        let mut before = Vec::new();
        let source = &mut rows.range((Unbounded, Excluded(first.clone()))).rev();
        let earlier = self.extend(&mut before, source, (&first, 0), (self.ahead, -1));
        let anchor = last_of(&before, earlier, &first);
        self.extend(&mut before, source, (&anchor, earlier), (self.back, -1));

        let (mut after, mut last) = (Vec::new(), first.clone());
        let source = &mut rows.range((Included(first), Unbounded));
        after.extend(source.next());
        let later = loop {
            let from = after.partition_point(|(key, _)| *key <= last);
            let later =
                self.extend(&mut after, source, (&last, from), (Reach { all: self.carries, ..self.back }, 1));
            let anchor = last_of(&after, later, &last);
            let end = self.extend(&mut after, source, (&anchor, later), (self.ahead, 1));
            let is_loaded = |key: &Sorted| after.get(end).is_none_or(|(beyond, _)| key <= beyond);
            let near = std::iter::from_fn(|| {
                changed.first().is_some_and(is_loaded).then(|| changed.pop_first()).flatten()
            });
            match near.last() {
                Some(key) => last = key,
                None => break later,
            }
        };
        let (unchanged, reached) = (before.len(), before.len() - earlier..before.len() + later);
        before.reverse();
        before.append(&mut after);
        self.emit(rows, &before, unchanged, reached, out);
    }

    /// The first `unchanged` entries carry on what they did. Those in `reached` may have other results.
    fn emit(
        &self,
        rows: &mut Partition<'_>,
        entries: &[(Sorted, Entry)],
        unchanged: usize,
        reached: std::ops::Range<usize>,
        out: &mut Emitter<'_, Outcome>,
    ) {
        let inputs = Vec::from_iter(entries.iter().map(|(key, _)| row_of(key)));
        let positions = Vec::from_iter(entries.iter().map(|(key, _)| self.position(key)));
        let mut carries = Vec::from_iter(entries[..unchanged].iter().map(|(_, entry)| entry.1.clone()));
        for at in unchanged..entries.len() {
            let is_peer = at > 0 && positions[at].order == positions[at - 1].order;
            carries.push(self.carry(carries.last().cloned().unwrap_or_default(), &inputs[at], is_peer));
        }
        let mut sliding =
            Vec::from_iter(self.aggregations.iter().map(|aggregation| Sliding::new(aggregation, &inputs)));
        for at in reached {
            let mut written = Ok(());
            let result = Row::build(|out| {
                written = self.over.calls.iter().enumerate().try_for_each(|(index, call)| {
                    let frame = frame_of(call.frame(), at, &positions);
                    match *call {
                        OverCall::RowNumber => Cell::Int(carries[at].0[0]).write(out),
                        OverCall::Rank { dense } => {
                            Cell::Int(carries[at].0[1 + usize::from(dense)]).write(out)
                        }
                        OverCall::Shift { column, default, .. } => {
                            out.extend_from_slice(
                                inputs[frame]
                                    .first()
                                    .map_or(inputs[at].at(default), |row| row.at(column))
                                    .bytes(),
                            );
                        }
                        OverCall::Aggregate(_, bounds) if bounds.start == Bound::Unbounded => {
                            let carried = carries[..frame.end].last().and_then(|carry| carry.1.get(index));
                            self.aggregations[index].write(carried.unwrap_or(&Totals::default()), out)?;
                        }
                        OverCall::Aggregate(..) => {
                            self.aggregations[index].write(&sliding[index].totals(frame), out)?
                        }
                    }
                    Ok::<_, String>(())
                });
            });
            let (key, Entry(old, _)) = &entries[at];
            let new = written.is_ok().then_some(result);
            if *old != new {
                let change = |result: &Row, diff| {
                    Ok(Some(Delta::new(Row::concat(&[inputs[at].bytes(), result.bytes()]), diff)))
                };
                out.emit_all(
                    old.iter().map(|old| change(old, -1)).chain(new.iter().map(|new| change(new, 1))),
                );
            }
            if let Err(cause) = written {
                out.emit(reject(&Delta::new(inputs[at].clone(), 1), &self.names, &cause));
            }
            if *old != new || self.carries && at >= unchanged {
                rows.insert(key, &Entry(new, carries[at].clone()));
            }
        }
    }

    fn carry(&self, Carry([number, rank, dense], mut totals): Carry, row: &Row, is_peer: bool) -> Carry {
        if !self.carries {
            return Carry::default();
        }
        totals.resize(self.aggregations.len(), Totals::default());
        for ((call, aggregation), totals) in self.over.calls.iter().zip(&self.aggregations).zip(&mut totals) {
            if call.frame().start == Bound::Unbounded {
                aggregation.add(totals, aggregation.of_row(row, 1));
            }
        }
        Carry([number + 1, if is_peer { rank } else { number + 1 }, dense + i64::from(!is_peer)], totals)
    }

    /// Where rows come in order, only those that the next one can reach are kept.
    fn forget(&self, rows: &mut Partition<'_>) {
        let mut kept = Vec::new();
        let mut source = rows.iter().rev();
        let Some((last, _)) = source.next() else { return };
        let end = self.extend(&mut kept, &mut source, (&last, 0), (self.back, -1));
        drop(source);
        if let Some((earliest, _)) = kept.into_iter().nth(end) {
            rows.remove_range(..earliest);
        }
    }
}
