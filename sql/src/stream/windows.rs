//! Windows that close as the watermark passes.

use std::time::Duration;

use leister::state::{Rows, Slot};
use leister::time::{TimedGroups, TimedStream, Timer, Timestamp, Windows};
use leister::{Emitter, Value};
use serde::{Deserialize, Serialize};

use super::aggregate::{key_of, outcome, result};
use super::builder::{Builder, untimed};
use super::distinct::{AddMarks, Distincts, Marks};
use super::nodes::with_window;
use crate::logical::WindowKind;
use crate::mistake::Result;
use crate::operators::{Aggregation, Input, Totals};
use crate::plan::{Aggregate, Grouping, Plan};
use crate::row::{Delta, Key, Row};

const OPEN: &str = "until the watermark passes the window's end";

/// A group's totals, with the start and end of their window.
type Closing = TimedStream<(Key, Totals, (i64, i64))>;

pub(super) fn duration(millis: i64) -> Duration {
    Duration::from_millis(millis.unsigned_abs())
}

/// For tuples that have their window's last millisecond as their time.
pub(super) fn instants() -> Windows {
    Windows::tumbling(duration(1))
}

/// Of `CUMULATE`, its steps.
fn windows_of(grouping: Grouping) -> Windows {
    match grouping {
        Grouping::Updating | Grouping::Instant => instants(),
        Grouping::Window(WindowKind::Session { gap }) => Windows::session(duration(gap)),
        Grouping::Window(WindowKind::Hop { size, slide, offset }) => {
            Windows::sliding(duration(size), duration(slide)).offset(duration(offset))
        }
        Grouping::Window(WindowKind::Cumulate { step, offset, .. }) => {
            Windows::tumbling(duration(step)).offset(duration(offset % step))
        }
    }
}

fn set(timer: &mut Timer, millis: i64) {
    timer.set(Timestamp::from_millis(millis));
}

/// The start and end of the longest window that holds a time.
fn period(kind: WindowKind, time: i64) -> (i64, i64) {
    kind.windows_of(time).next().unwrap_or_default()
}

impl Builder {
    pub(super) fn closing_aggregate(
        &mut self,
        node: &Plan,
        aggregate: &Aggregate,
    ) -> Result<TimedStream<Delta>> {
        let (keys, grouping, rows) = (aggregate.keys, aggregate.grouping, self.timed(node.input())?);
        let aggregation = Aggregation { calls: aggregate.calls.clone().into(), appends: true };
        let values = Distincts::of(&aggregation, keys)
            .map(|distincts| self.values_in_windows(node, rows.clone(), distincts, grouping));
        let inputs = rows.map(move |delta| (key_of(&delta, keys), Input::Row(delta)));
        let mut closing = self.totals_in("windows", node, inputs, windows_of(grouping), &aggregation);
        let parts = |closing: Closing| closing.map(|(key, totals, _)| (key, Input::Part(totals)));
        if let Grouping::Window(kind @ WindowKind::Cumulate { .. }) = grouping {
            closing = self.cumulate(
                node,
                values.into_iter().fold(parts(closing), TimedStream::union),
                kind,
                aggregation.clone(),
            )?;
        } else if let Some(values) = values {
            let size = if let Grouping::Window(WindowKind::Hop { size, .. }) = grouping { size } else { 1 };
            let whole =
                self.totals_in("closing", node, parts(closing).union(values), instants(), &aggregation);
            closing = whole.map(move |(key, totals, (_, end))| (key, totals, (end - size, end)));
        }
        let names = node.names.clone();
        Ok(self.settle_timed(closing.map(move |(key, totals, window)| {
            let row = result(&aggregation, &key, &totals);
            outcome(
                if grouping == Grouping::Instant { row } else { row.map(|row| with_window(&row, window)) },
                1,
                &key,
                &names,
            )
        })))
    }

    fn totals_in(
        &mut self,
        role: &'static str,
        node: &Plan,
        inputs: TimedStream<(Key, Input)>,
        windows: Windows,
        aggregation: &Aggregation,
    ) -> Closing {
        let (name, spec) = self.state(role, node, format!("a record for each group and pane, {OPEN}"));
        let windowed = inputs.group_by_key().window(&name, spec, windows, aggregation.clone());
        self.set_aside_keys(windowed.rejected);
        self.set_aside_late(windowed.late, node.input(), |(_, input)| {
            if let Input::Row(delta) = input { Some(delta) } else { None }
        });
        windowed
            .closed_timed
            .map(|it| (it.key, it.value, (it.window.start.as_millis(), it.window.end.as_millis())))
    }

    fn values_in_windows(
        &mut self,
        node: &Plan,
        rows: TimedStream<Delta>,
        distincts: Distincts,
        grouping: Grouping,
    ) -> TimedStream<(Key, Input)> {
        let values = distincts.clone();
        let (name, spec) = self.state(
            "distinct",
            node,
            format!("a record for each different value of each group and pane, {OPEN}"),
        );
        let windowed = rows.each(move |_, delta, out| values.emit(&delta, out)).group_by_key().window(
            &name,
            spec,
            windows_of(grouping),
            AddMarks,
        );
        self.set_aside_keys(windowed.rejected);
        // The same rows are late for the totals, which report them.
        self.set_aside_late(windowed.late, node, |_| None);
        let Grouping::Window(kind @ WindowKind::Cumulate { .. }) = grouping else {
            return windowed
                .closed_timed
                .filter_map(move |it| distincts.part(&it.key, &Marks::default(), &it.value));
        };
        let steps =
            self.sorted(node, windowed.closed_timed.map(|it| (it.key, it.value)).group_by_key(), |_| None);
        let (name, spec) =
            self.state("seen", node, format!("a record for each different value of each group, {OPEN}"));
        let (state, firsts) = steps.persistent_each_timed(
            &name,
            spec,
            move |key, slot, timer, marks, out| {
                out.emit_all(distincts.update(key, slot, &marks));
                set(timer, period(kind, timer.now().as_millis()).1);
            },
            |_, slot, _, _| drop(slot.remove()),
        );
        self.set_aside_keys(state.rejected_stream());
        firsts
    }

    fn sorted<T: Value>(
        &mut self,
        node: &Plan,
        groups: TimedGroups<Key, T>,
        row: fn((Key, T)) -> Option<Delta>,
    ) -> TimedGroups<Key, T> {
        let (name, spec) = self.state("waiting", node, "the rows that the watermark has not reached");
        let (sorted, late, rejected) = groups.in_order_with_rejects(&name, spec);
        self.set_aside_keys(rejected);
        self.set_aside_late(late, node.input(), row);
        sorted
    }

    /// Adds up the closed steps, and emits the totals at the end of each.
    fn cumulate(
        &mut self,
        node: &Plan,
        steps: TimedStream<(Key, Input)>,
        kind: WindowKind,
        aggregation: Aggregation,
    ) -> Result<Closing> {
        let WindowKind::Cumulate { size, step, .. } = kind else { return Err(untimed()) };
        // The end of the input fires timers only as far as a tuple could have been.
        let steps = self.sorted(node, steps.retime(0..=size, |time, _| time).group_by_key(), |_| None);
        let (name, spec) = self.state("cumulated", node, format!("a record for each group, {OPEN}"));
        let (state, closing) = steps.persistent_each_timed(
            &name,
            spec,
            move |_, slot: &mut Slot<'_, Key, Totals>, timer, input, _| {
                aggregation
                    .add(slot.get_or_default(), leister::aggregate::Combiner::init(&aggregation, &input));
                set(timer, timer.now().as_millis() + 1);
            },
            move |key, slot, timer, out| {
                let end = timer.now().as_millis();
                let (start, last) = period(kind, end - 1);
                let totals = if end == last { slot.remove() } else { slot.get().cloned() };
                out.emit_all(totals.map(|totals| (key.clone(), totals, (start, end))));
                if end < last {
                    set(timer, end + step);
                }
            },
        );
        self.set_aside_keys(state.rejected_stream());
        Ok(just_before(closing))
    }

    /// Holds each row until its session's end is known.
    pub(super) fn sessions(
        &mut self,
        node: &Plan,
        gap: i64,
        partition: &[usize],
    ) -> Result<TimedStream<Delta>> {
        #[derive(Serialize, Deserialize)]
        enum Event {
            Row(Row),
            End(i64, i64),
        }
        let partition = partition.to_vec();
        let groups = self.timed(node.input())?.group_by(move |delta| Key(delta.row.project(&partition)));
        let sorted = self.sorted(node, groups, |(_, delta)| Some(delta));
        let (name, spec) = self.state("sessions", node, "the start of each open session");
        let (starts, events) = sorted.persistent_each_timed(
            &name,
            spec,
            move |key, start: &mut Slot<'_, Key, i64>, timer, delta, out| {
                let now = timer.now().as_millis();
                if start.get().is_none() {
                    start.set(now);
                }
                set(timer, now + gap);
                out.emit((key.clone(), Event::Row(delta.row)));
            },
            |key, start, timer, out| {
                out.emit_all(
                    start.remove().map(|start| (key.clone(), Event::End(start, timer.now().as_millis()))),
                )
            },
        );
        self.set_aside_keys(starts.rejected_stream());
        let (name, spec) = self.state("members", node, "the rows of each open session");
        let step = |_: &Key, rows: &mut Rows<'_, usize, Row>, event, out: &mut Emitter<'_, Delta>| match event
        {
            Event::Row(row) => drop(rows.insert(&rows.len(), &row)),
            Event::End(start, end) => {
                out.emit_all(rows.iter().map(|(_, row)| Delta::new(with_window(&row, (start, end)), 1)));
                rows.remove_range(..);
            }
        };
        let (members, rows) = events.group_by_key().persistent_rows(&name, spec, step);
        self.set_aside_keys(members.rejected_stream());
        Ok(just_before(rows))
    }
}

/// A timer fires at a window's end, and its rows belong to its last millisecond.
fn just_before<T: Send + 'static>(rows: TimedStream<T>) -> TimedStream<T> {
    rows.retime(-1..=-1, |time, _| Timestamp::from_millis(time.as_millis() - 1))
}
