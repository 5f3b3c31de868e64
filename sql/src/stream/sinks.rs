//! Writes the tables.

use std::sync::Arc;

use leister::time::TimedStream;
use leister::{Change, Stream};
use leister_lake::fits_folder_name;

use super::builder::{Builder, stored_name};
use crate::mistake::{Mistake, Result};
use crate::operators::{Outcome, reject};
use crate::plan::{Node, Op, Plan, Top};
use crate::row::{Cell, Delta, Row};
use crate::table::{Feed, Table, Writing};

impl Builder {
    pub(crate) fn insert(&mut self, table: &Arc<Table>, plan: &Plan) -> Result<()> {
        let name = stored_name(&table.name.name);
        let writing = Writing { table: &table.name.spelled, name: &name, columns: table.layout() };
        table.connector.write(&writing, &mut Insert { builder: self, table, plan })
    }
}

struct Insert<'a> {
    builder: &'a mut Builder,
    table: &'a Arc<Table>,
    plan: &'a Plan,
}

impl Insert<'_> {
    /// Rejects the rows that the table cannot hold. `None` if it holds any.
    fn guard(&self) -> Option<impl Fn(Vec<Delta>) -> Vec<Outcome> + Send + Sync + use<>> {
        let table = self.table.clone();
        let all = 0..table.columns.len();
        let needed =
            Vec::from_iter(all.filter(|at| table.columns[*at].not_null || table.primary_key.contains(at)));
        if needed.is_empty() && table.partitioned_by.is_empty() {
            return None;
        }
        let names = Vec::from_iter(table.columns.iter().map(|column| column.name.spelled.clone()));
        let check = move |delta: Delta| {
            let is_long = |&&at: &&usize| matches!(delta.row.at(at).cell(), Cell::Text(text) if !fits_folder_name(&names[at], text));
            if let Some(&at) = needed.iter().find(|&&at| delta.row.at(at).is_null()) {
                reject(&delta, &names, &format!("`{}` cannot be NULL", names[at]))
            } else if let Some(&at) = table.partitioned_by.iter().find(is_long) {
                reject(&delta, &names, &format!("`{}` is too long for the name of a folder", names[at]))
            } else {
                Ok(Some(delta))
            }
        };
        Some(move |chunk: Vec<Delta>| chunk.into_iter().map(&check).collect())
    }

    fn checked(&mut self, rows: Stream<Delta>) -> Stream<Delta> {
        let Some(guard) = self.guard() else { return rows };
        let (rows, rejected) = rows.try_map_chunks(guard);
        self.builder.set_aside(rejected);
        rows
    }

    /// A copy at a time.
    fn changes_of(&mut self, plan: &Plan) -> Result<Stream<Change<Row>>> {
        let rows = self.builder.net(plan)?;
        let appends = plan.appends;
        Ok(self.checked(rows).flat_map(move |Delta { row, diff, .. }| {
            debug_assert!(diff > 0 || !appends, "a node that only appends took a row back");
            let change = if diff < 0 { Change::Retract(row) } else { Change::Insert(row) };
            std::iter::repeat_n(change, diff.unsigned_abs() as usize)
        }))
    }
}

fn copies(delta: Delta) -> impl Iterator<Item = Row> {
    std::iter::repeat_n(delta.row, delta.diff.unsigned_abs() as usize)
}

impl Feed for Insert<'_> {
    fn appends(&self) -> bool {
        self.plan.appends
    }

    fn rows(&mut self, otherwise: &str) -> Result<Stream<Row>> {
        if !self.plan.appends {
            let table = &self.table.name.spelled;
            let message = format!(
                "this query changes rows that it has given, and the table '{table}' only takes new ones"
            );
            return Err(Mistake::new(message).help(format_args!(
                "{otherwise}, or group by a window such as TUMBLE, which gives each row once"
            )));
        }
        let rows = self.builder.plain(self.plan)?;
        Ok(self.checked(rows).flat_map(copies))
    }

    fn timed_rows(&mut self) -> Result<Option<TimedStream<Row>>> {
        if self.plan.clock.is_none() {
            return Ok(None);
        }
        let mut rows = self.builder.timed(self.plan)?;
        if let Some(guard) = self.guard() {
            let (good, rejected) = rows.try_map_chunks(guard);
            self.builder.set_aside(rejected);
            rows = good;
        }
        Ok(Some(rows.flat_map(copies)))
    }

    fn changes(&mut self) -> Result<Stream<Change<Row>>> {
        self.changes_of(self.plan)
    }

    fn upserts(&mut self) -> Result<Stream<Change<Row>>> {
        let partition = self.table.primary_key.clone();
        let is_unique = self.plan.key.as_ref().is_some_and(|key| key.iter().all(|it| partition.contains(it)));
        if self.plan.appends || is_unique {
            return self.changes();
        }
        // Two rows may share a key. When one goes, the other must take its place.
        let first = Top { partition, order: Vec::new(), limit: 1, closes: false };
        self.changes_of(&Node::new(Op::Top(first), [self.plan.clone()])?)
    }

    fn discard(&mut self) -> Result<()> {
        let rows = self.builder.plain(self.plan)?;
        let _ = self.checked(rows).each::<()>(|_, _| {});
        Ok(())
    }
}
