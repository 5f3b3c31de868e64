//! Reads the tables.

use std::sync::Arc;

use leister::spout::FixedBatchSpout;
use leister::time::{TimedStream, Timestamp};
use leister::{Change, Rejected, RowChange, Stream};

use super::builder::{Builder, Built, Owner, Placement, stored_name, untimed};
use crate::mistake::Result;
use crate::operators::{Calc, reject};
use crate::plan::expr::{self, Path};
use crate::plan::{Op, Plan};
use crate::row::{Cell, Delta, Row};
use crate::table::{DEAD_LETTERS, Reading, Source, Table, in_sql_terms};

impl Builder {
    /// Notes which columns and fields of its tables a plan reads.
    pub(super) fn select_columns(&mut self, plan: &Plan, reading: u32) {
        let mut seen = std::collections::HashSet::new();
        let mut open = vec![(plan, None::<Vec<Path>>)];
        while let Some((node, paths)) = open.pop() {
            match &node.op {
                Op::Scan(table) => {
                    self.takes_dead_letters |= table.name.name == DEAD_LETTERS;
                    let paths =
                        paths.unwrap_or_else(|| (0..node.width()).map(|column| vec![column]).collect());
                    self.selections
                        .entry((reading, table.name.name.clone()))
                        .or_insert_with(|| table.always_read())
                        .extend(paths);
                }
                _ if !seen.insert(node.id) => {}
                Op::Calc { conditions, outputs } => {
                    let paths = conditions
                        .iter()
                        .chain(outputs)
                        .flat_map(|it| expr::paths_of(it, &node.input().types));
                    open.push((node.input(), Some(paths.collect())));
                }
                _ => open.extend(node.inputs.iter().map(|input| (input, None))),
            }
        }
    }

    /// One row, in the first batch of the outputs that begin together.
    pub(super) fn unit(&mut self) -> Stream<Delta> {
        let since = self.owner.placement.since;
        let key = (format!("unit {since}"), 0, false);
        if let Some(Built::Plain(unit)) = self.built.get(&key) {
            return unit.clone();
        }
        let name = format!("one-row-{since}");
        self.spouts.push(name.clone());
        let unit = self.topology.new_stream(&name, FixedBatchSpout::new(1, [Delta::new(Row::default(), 1)]));
        self.built.insert(key, Built::Plain(unit.clone()));
        unit
    }

    /// A table's rows, with NULL for what nothing reads.
    fn decoded(&mut self, node: &Plan, table: &Arc<Table>) -> Result<Stream<Delta>> {
        let reading = self.owner.placement.reading;
        let number =
            if table.connector.reads_again() && table.name.name != DEAD_LETTERS { reading } else { 0 };
        let key = (format!("table {number} {}", table.name.name), 0, false);
        if let Some(Built::Plain(rows)) = self.built.get(&key) {
            return Ok(rows.clone());
        }
        let rows = if table.name.name == DEAD_LETTERS {
            self.dead_letters()
        } else {
            let mut selection = table.always_read();
            let shares = |of: u32| of == reading || !table.connector.reads_again();
            let readers =
                self.selections.iter().filter(|((of, name), _)| *name == table.name.name && shares(*of));
            readers.for_each(|(_, more)| selection.extend(more.paths().cloned()));
            if !table.connector.appends() {
                // Its rows are stored, and a later view may read any column.
                selection.extend([Vec::new()]);
            }
            let name = stored_name(&table.name.name)
                + &if number == 0 { String::new() } else { format!("-{number}") };
            self.spouts.push(name.clone());
            let reading = Reading {
                table: &table.name.spelled,
                name: &name,
                columns: table.layout(),
                selection: &selection,
                topology: &self.topology,
                mode: self.mode,
            };
            let (rows, rejected) = match table.connector.read(&reading)? {
                Source::Rows(rows) => rows,
                Source::Changes((changes, rejected)) => {
                    (self.replicate(node, table, number, changes), rejected)
                }
            };
            self.rejected.push(rejected.map(|mut rejected| {
                rejected.cause = in_sql_terms(&rejected.cause);
                rejected
            }));
            rows
        };
        self.built.insert(key, Built::Plain(rows.clone()));
        Ok(rows)
    }

    /// Keeps the rows of a table that changes, to take each back whole. The state is the table's, and no output's.
    fn replicate(
        &mut self,
        node: &Plan,
        table: &Table,
        reading: u32,
        changes: Stream<RowChange<Delta>>,
    ) -> Stream<Delta> {
        let placement = Placement { version: reading, ..Placement::default() };
        let owner = std::mem::replace(
            &mut self.owner,
            Owner { name: table.name.name.clone(), placement, ..Owner::default() },
        );
        let (name, spec) = self.state("table", node, "each row of the table");
        self.owner = owner;
        let changes = changes.map(|change| match change {
            RowChange::Insert { key, row } | RowChange::Update { key, row, .. } => {
                RowChange::Insert { key, row: row.row }
            }
            RowChange::Delete { key, .. } => RowChange::Delete { key, old: None },
            RowChange::Truncate => RowChange::Truncate,
        });
        changes.into_table(&name, spec).map(|change| match change {
            Change::Insert(row) => Delta::new(row, 1),
            Change::Retract(row) => Delta::new(row, -1),
        })
    }

    /// The outputs that read them are built last. What those reject stops the job.
    fn dead_letters(&mut self) -> Stream<Delta> {
        self.takes_dead_letters = false;
        let none = self.unit().filter_map(|_| None);
        self.rejected.drain(..).fold(none, Stream::union).map(
            |Rejected { tuple, cause, source, line, .. }| {
                let line = line.map_or(Cell::Null, |line| Cell::Int(line as i64));
                let cells = [
                    source.as_deref().map_or(Cell::Null, Cell::Text),
                    line,
                    Cell::Text(&cause),
                    Cell::Text(&tuple),
                ];
                Delta::new(Row::of(cells), 1)
            },
        )
    }

    /// With the time appended, if that is computed and wanted.
    pub(super) fn scan(&mut self, node: &Plan, table: &Arc<Table>, with_time: bool) -> Result<Stream<Delta>> {
        let rows = self.decoded(node, table)?;
        let Some((watermark, time)) =
            table.watermark.as_ref().and_then(|it| Some((it, it.computed.clone()?)))
        else {
            return Ok(rows);
        };
        let selection = self.selections.get(&(self.owner.placement.reading, table.name.name.clone()));
        if !with_time && !selection.is_some_and(|selection| selection.has(&[watermark.column])) {
            return Ok(rows);
        }
        let outputs = Vec::from_iter(expr::columns(0..watermark.column).into_iter().chain([time]));
        let calc = Calc::new(&[], &outputs, &node.types[..watermark.column], &node.names)?;
        let (rows, rejected) = rows.try_map_chunks(move |chunk| calc.apply(chunk));
        self.rejected.push(rejected);
        Ok(rows)
    }

    pub(super) fn scan_timed(&mut self, node: &Plan, table: &Arc<Table>) -> Result<TimedStream<Delta>> {
        let (column, rule) = table.watermark.as_ref().map(|it| (it.column, it.rule)).ok_or_else(untimed)?;
        let (rows, rejected) =
            self.scan(node, table, true)?.event_time(rule, move |delta| time_in(&delta.row, column));
        let names = node.names.clone();
        self.rejected.push(rejected.filter_map(move |Rejected { tuple, cause, .. }| {
            let cause = if tuple.row.at(column).is_null() {
                format!("its time, {}, is NULL", names[column])
            } else {
                cause
            };
            reject(&tuple, &names, &cause).err()
        }));
        Ok(if self.mode.resumable { rows.resumable() } else { rows })
    }
}

/// NULL is before all times.
pub(super) fn time_in(row: &Row, column: usize) -> Timestamp {
    Timestamp::from_millis(if let Cell::Timestamp(millis) = row.at(column).cell() {
        millis
    } else {
        i64::MIN / 2
    })
}
