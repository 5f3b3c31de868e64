//! `GROUP BY` whose results are kept current.

use leister::Stream;
use leister::state::{Rows, Slot};

use super::builder::Builder;
use super::distinct::{AddMarks, Distincts, Marks};
use crate::mistake::Result;
use crate::operators::{Aggregation, Input, Outcome, Totals, reject};
use crate::plan::{Aggregate, Function, Plan};
use crate::row::{Delta, Key, Row, Sorted};

pub(super) fn key_of(delta: &Delta, keys: usize) -> Key {
    Key(Row::new(delta.row.cells().split(keys).0.0))
}

/// The key and then the results.
pub(super) fn result(aggregation: &Aggregation, key: &Key, totals: &Totals) -> Result<Row, String> {
    let mut written = Ok(());
    let row = Row::build(|out| {
        out.extend_from_slice(key.0.bytes());
        written = aggregation.write(totals, out);
    });
    written.map(|()| row)
}

pub(super) fn outcome(result: Result<Row, String>, diff: i64, key: &Key, names: &[String]) -> Outcome {
    result.map_or_else(
        |cause| reject(&Delta::new(key.0.clone(), diff), names, &cause),
        |row| Ok(Some(Delta::new(row, diff))),
    )
}

impl Builder {
    pub(super) fn updating_aggregate(&mut self, node: &Plan, aggregate: &Aggregate) -> Result<Stream<Delta>> {
        let (keys, rows) = (aggregate.keys, self.plain(node.input())?);
        let aggregation =
            Aggregation { calls: aggregate.calls.clone().into(), appends: node.input().appends };
        let mut parts = Vec::new();
        if let Some(distincts) = Distincts::of(&aggregation, keys) {
            parts.push(self.distinct_values(node, rows.clone(), distincts));
        }
        if !aggregation.appends
            && aggregate.calls.iter().any(|call| matches!(call.function, Function::Extreme(_)))
        {
            parts.push(self.leaders(node, rows.clone(), aggregation.clone(), keys));
        }
        // Without keys there is a result even for no rows.
        if keys == 0 {
            parts.push(self.unit().map(|_| (Key::default(), Input::Part(Totals::default()))));
        }
        let inputs = parts
            .into_iter()
            .fold(rows.map(move |delta| (key_of(&delta, keys), Input::Row(delta))), Stream::union);
        let batches = inputs.group_by_key().aggregate(aggregation.clone()).group_by_key();
        let ((name, spec), names) =
            (self.state("groups", node, "a record for each group"), node.names.clone());
        let (state, outcomes) =
            batches.persistent_each(&name, spec, move |key, slot: &mut Slot<'_, Key, Totals>, part, out| {
                let old = slot.get().map(|totals| result(&aggregation, key, totals));
                let totals = slot.get_or_default();
                aggregation.add(totals, part);
                let new = (totals.rows > 0 || keys == 0).then(|| result(&aggregation, key, totals));
                if totals.rows == 0 && keys > 0 {
                    slot.remove();
                }
                if old != new {
                    out.emit_all(old.map(|old| outcome(old, -1, key, &names)));
                    out.emit_all(new.map(|new| outcome(new, 1, key, &names)));
                }
            });
        self.set_aside_keys(state.rejected_stream());
        Ok(self.settle(outcomes))
    }

    fn distinct_values(
        &mut self,
        node: &Plan,
        rows: Stream<Delta>,
        distincts: Distincts,
    ) -> Stream<(Key, Input)> {
        let values = distincts.clone();
        let batches =
            rows.each(move |delta, out| values.emit(&delta, out)).group_by_key().aggregate(AddMarks);
        let (name, spec) = self.state("distinct", node, "a record for each different value of each group");
        let (state, parts) =
            batches.group_by_key().persistent_each(&name, spec, move |key, slot, marks: Marks, out| {
                out.emit_all(distincts.update(key, slot, &marks));
            });
        self.set_aside_keys(state.rejected_stream());
        parts
    }

    /// When the least value goes, the next must be found. So each is kept, in order.
    fn leaders(
        &mut self,
        node: &Plan,
        rows: Stream<Delta>,
        aggregation: Aggregation,
        keys: usize,
    ) -> Stream<(Key, Input)> {
        let (name, spec) = self.state("values", node, "each different value of each group's MIN and MAX");
        let groups = rows.group_by(move |delta| key_of(delta, keys));
        let (state, parts) = groups.persistent_rows(
            &name,
            spec,
            move |key, values: &mut Rows<'_, Sorted, i64>, delta, out| {
                for (index, call) in
                    aggregation.calls.iter().enumerate().filter(|(_, call)| call.takes(&delta.row))
                {
                    let Function::Extreme(order) = &call.function else { continue };
                    let (prefix, arguments) =
                        ((index as u16).to_be_bytes(), delta.row.project(&call.arguments));
                    let value = Sorted::new(&arguments, |out| {
                        out.extend(prefix);
                        order
                            .iter()
                            .zip(arguments.cells().raw())
                            .for_each(|(direction, cell)| direction.write(cell, out));
                    });
                    let leader = |values: &mut Rows<'_, Sorted, i64>| {
                        values.range(Sorted::beginning_with(&prefix)).next().map(|it| it.0)
                    };
                    let old = leader(values);
                    value.add_to(values, delta.diff);
                    let new =
                        if old.as_ref().is_some_and(|old| *old < value) { continue } else { leader(values) };
                    if old != new {
                        let change = aggregation
                            .of_new_leader(index, [old, new].map(|it| it.as_ref().map(Sorted::row)));
                        out.emit((key.clone(), Input::Part(change)));
                    }
                }
            },
        );
        self.set_aside_keys(state.rejected_stream());
        parts
    }
}
