//! Turns each node into verbs, once. A node is given times only if something after it needs them.

use std::sync::Arc;

use leister::aggregate::{Combiner, Sum};
use leister::time::{TimedStream, Timestamp};
use leister::{Emitter, Stream};

use super::builder::{Builder, Built, untimed};
use super::sources::time_in;
use crate::logical::WindowKind;
use crate::mistake::Result;
use crate::operators::{Calc, Outcome, reject};
use crate::plan::{Grouping, Op, Plan};
use crate::row::{Cell, Cells, Delta, Raw, Row};

impl Builder {
    pub(crate) fn plain(&mut self, node: &Plan) -> Result<Stream<Delta>> {
        Ok(match self.build(node, false)? {
            Built::Plain(rows) => rows,
            Built::Timed(rows) => rows.into_stream().map(|(_, delta)| delta),
        })
    }

    pub(crate) fn timed(&mut self, node: &Plan) -> Result<TimedStream<Delta>> {
        match self.build(node, true)? {
            Built::Timed(rows) => Ok(rows),
            Built::Plain(_) => Err(untimed()),
        }
    }

    /// Each batch's net changes.
    pub(crate) fn net(&mut self, node: &Plan) -> Result<Stream<Delta>> {
        let rows = self.plain(node)?;
        if node.appends {
            #[cfg(debug_assertions)]
            let rows = rows.peek(|delta| assert!(delta.diff > 0, "a node that only appends took a row back"));
            return Ok(rows);
        }
        let sums = rows.map(|delta| (delta.row, delta.diff)).group_by_key().aggregate(Sum);
        Ok(sums.filter_map(|(row, diff)| (diff != 0).then(|| Delta::new(row, diff))))
    }

    fn build(&mut self, node: &Plan, timed: bool) -> Result<Built> {
        let timed = timed || follows_watermark(node);
        let whose = match node.op {
            Op::Scan(_) => format!("reading {}", self.owner.placement.reading),
            _ => format!("output {}", self.owner.name),
        };
        let key = (whose, node.id, timed);
        if let Some(built) = self.built.get(&key) {
            return Ok(built.clone());
        }
        let built = match &node.op {
            Op::View(name) => {
                let shared =
                    self.owners.get(name).filter(|view| view.placement.since == self.owner.placement.since);
                let owner = shared.cloned().map(|view| std::mem::replace(&mut self.owner, view));
                let built = self.build(node.input(), timed);
                self.owner = owner.unwrap_or_else(|| self.owner.clone());
                built?
            }
            _ if timed => Built::Timed(self.build_timed(node)?),
            _ => Built::Plain(self.build_plain(node)?),
        };
        self.built.insert(key, built.clone());
        Ok(built)
    }

    fn build_plain(&mut self, node: &Plan) -> Result<Stream<Delta>> {
        Ok(match &node.op {
            Op::Scan(table) => self.scan(node, table, false)?,
            Op::Unit => self.unit(),
            Op::Calc { .. } => {
                let calc = calc_of(node)?;
                let (rows, rejected) =
                    self.plain(node.input())?.try_map_chunks(move |chunk| calc.apply(chunk));
                self.set_aside(rejected);
                rows
            }
            Op::Union => {
                let inputs: Vec<_> =
                    node.inputs.iter().map(|input| self.plain(input)).collect::<Result<_>>()?;
                in_pairs(inputs, Stream::union)?
            }
            &Op::Unnest { column, keep_empty } => {
                self.plain(node.input())?.each(move |delta, out| unnest(&delta, column, keep_empty, out))
            }
            &Op::Windows { kind, time, .. } => {
                let names = node.input().names.clone();
                let (rows, rejected) = self.plain(node.input())?.try_map_chunks(move |chunk| {
                    Vec::from_iter(chunk.into_iter().map(|delta| fit_for_windows(delta, time, &names)))
                });
                self.set_aside(rejected);
                rows.each(move |delta, out| in_windows(&delta, kind, time, out))
            }
            Op::Aggregate(aggregate) => self.updating_aggregate(node, aggregate)?,
            Op::Top(top) => self.top(node, top)?,
            Op::Over(over) => self.over(node, over)?,
            Op::Join(join) => self.join(node, join)?,
            Op::View(_) | Op::Proctime | Op::Retime { .. } | Op::AsOf { .. } => return Err(untimed()),
        })
    }

    fn build_timed(&mut self, node: &Plan) -> Result<TimedStream<Delta>> {
        Ok(match &node.op {
            Op::Scan(table) => self.scan_timed(node, table)?,
            Op::Calc { .. } => {
                let calc = calc_of(node)?;
                let (rows, rejected) =
                    self.timed(node.input())?.try_map_chunks(move |chunk| calc.apply(chunk));
                self.set_aside(rejected);
                rows
            }
            Op::Proctime => {
                let rows = self.plain(node.input())?.processing_time();
                let rows = if self.mode.resumable { rows.resumable() } else { rows };
                rows.each(move |now, delta, out| {
                    let row = Row::concat(&[
                        delta.row.bytes(),
                        Row::of([Cell::Timestamp(now.as_millis())]).bytes(),
                    ]);
                    // A timed tuple is one copy.
                    (0..delta.diff)
                        .for_each(|_| out.emit(Delta { row: row.clone(), diff: 1, ..delta.clone() }));
                })
            }
            &Op::Retime { column, minus } => {
                let old = node.input().times[column].ok_or_else(untimed)?;
                self.timed(node.input())?.retime(old.least - minus..=old.most - minus, move |_, delta| {
                    Timestamp::from_millis(time_in(&delta.row, column).as_millis() - minus)
                })
            }
            Op::Union => {
                let inputs: Vec<_> =
                    node.inputs.iter().map(|input| self.timed(input)).collect::<Result<_>>()?;
                in_pairs(inputs, TimedStream::union)?
            }
            &Op::Unnest { column, keep_empty } => {
                self.timed(node.input())?.each(move |_, delta, out| unnest(&delta, column, keep_empty, out))
            }
            Op::Windows { kind: WindowKind::Session { gap }, partition, .. } => {
                self.sessions(node, *gap, partition)?
            }
            &Op::Windows {
                kind: kind @ (WindowKind::Hop { size, .. } | WindowKind::Cumulate { size, .. }),
                time,
                ..
            } => {
                let last = node.width() - 1;
                let rows =
                    self.timed(node.input())?.each(move |_, delta, out| in_windows(&delta, kind, time, out));
                rows.retime(0..=size - 1, move |_, delta| time_in(&delta.row, last))
            }
            Op::Aggregate(aggregate) => self.closing_aggregate(node, aggregate)?,
            Op::Top(top) if top.closes => self.closing_top(node, top)?,
            Op::Top(top) => self.firsts(node, top)?,
            Op::Join(join) => self.interval_join(node, join)?,
            Op::AsOf { keys, is_lookup: true } => self.lookup(node, keys)?,
            Op::AsOf { keys, .. } => self.join_as_of(node, keys)?,
            Op::View(_) | Op::Unit | Op::Over(_) => return Err(untimed()),
        })
    }
}

/// As a balanced tree, so that no row passes through many unions.
fn in_pairs<S>(mut streams: Vec<S>, union: fn(S, S) -> S) -> Result<S> {
    if streams.len() <= 1 {
        return streams.pop().ok_or_else(untimed);
    }
    let later = streams.split_off(streams.len() / 2);
    Ok(union(in_pairs(streams, union)?, in_pairs(later, union)?))
}

/// Whether it works only with times.
fn follows_watermark(node: &Plan) -> bool {
    match &node.op {
        Op::Proctime
        | Op::Retime { .. }
        | Op::AsOf { .. }
        | Op::Windows { kind: WindowKind::Session { .. }, .. } => true,
        Op::Aggregate(aggregate) => aggregate.grouping != Grouping::Updating,
        Op::Top(top) => top.closes,
        Op::Join(join) => join.reach.is_some(),
        _ => false,
    }
}

pub(super) fn calc_of(node: &Plan) -> Result<Arc<Calc>> {
    let (Op::Calc { conditions, outputs }, input) = (&node.op, node.input()) else { return Err(untimed()) };
    Calc::new(conditions, outputs, &input.types, &input.names).map(Arc::new)
}

fn unnest(delta: &Delta, column: usize, keep_empty: bool, out: &mut Emitter<'_, Delta>) {
    let (before, rest) = delta.row.cells().split(column);
    let (items, after) = (Cells(rest.at(0).payload()), rest.split(1).1);
    let null = (keep_empty && items.0.is_empty()).then_some(Raw::NULL);
    for item in items.raw().chain(null) {
        out.emit(Delta { row: Row::concat(&[before.0, item.bytes(), after.0]), ..delta.clone() });
    }
}

/// Rejects a time whose windows could overflow. One with a watermark has been checked as it was read.
fn fit_for_windows(delta: Delta, time: usize, names: &[String]) -> Outcome {
    let is_far =
        matches!(delta.row.at(time).cell(), Cell::Timestamp(millis) if millis.unsigned_abs() > (1 << 62));
    if is_far { reject(&delta, names, "its time is too far from 1970 for a window") } else { Ok(Some(delta)) }
}

/// A row without a time is in none.
fn in_windows(delta: &Delta, kind: WindowKind, time: usize, out: &mut Emitter<'_, Delta>) {
    if let Cell::Timestamp(time) = delta.row.at(time).cell() {
        out.emit_all(
            kind.windows_of(time)
                .map(|window| Delta { row: with_window(&delta.row, window), ..delta.clone() }),
        );
    }
}

pub(super) fn with_window(row: &Row, (start, end): (i64, i64)) -> Row {
    Row::concat(&[row.bytes(), Row::of([start, end, end - 1].map(Cell::Timestamp)).bytes()])
}

/// All of a key's changes in a batch or window.
pub(super) struct Gather;

impl Combiner<Delta> for Gather {
    type Value = Vec<Delta>;

    fn zero(&self) -> Vec<Delta> {
        Vec::new()
    }

    fn init(&self, delta: &Delta) -> Vec<Delta> {
        vec![Delta::new(delta.row.clone(), delta.diff)]
    }

    fn combine(&self, all: &mut Vec<Delta>, mut more: Vec<Delta>) {
        all.append(&mut more);
    }
}
