//! Conditional writes to one map or several, in one transaction.
//!
//! It takes three round trips: lock and check, change, commit.

use leister_core::ErrorKind;
use leister_core::remote::{check_size, check_writable, chunks, describe};
use leister_core::store::{Fence, MapSpec, Record, Write};
use tokio_postgres::SimpleQueryRow;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::sql::{Raw, Sql};
use crate::client::{Failure, Statement};
use crate::schema::{LANES, MAPS, Schema};

/// Statements are kept small, so that a large batch meets neither a time-out nor the limit on a message.
pub(super) const ROWS_PER_STATEMENT: usize = 16_384;
const BYTES_PER_STATEMENT: usize = 16 << 20;

const MAX_NOTE: usize = 512 << 20;

/// One map's part in a transaction.
pub(super) struct Part<'a> {
    pub spec: &'a MapSpec,
    pub sql: &'a Sql,
    pub write: &'a Write<'a>,
}

pub(super) fn apply(schema: &Schema, mut parts: Vec<Part<'_>>) -> Result<(), Failure> {
    parts.sort_by_key(|part| schema.lock(&part.sql.id));
    let mut locks = String::new();
    let mut checks = String::new();
    let mut plans = Vec::new();
    for Part { spec, sql, write } in &parts {
        check_writable(spec)?;
        check_size("batch's undo record", write.note.map_or(0, <[u8]>::len), MAX_NOTE)?;
        let id = &sql.id;
        let lane = write.lane;
        locks += &schema.lock(id).shared();
        locks += &schema.lock(&format!("{id}:{lane}")).exclusive();
        checks += &format!(
            "SELECT epoch, run, (SELECT sequence FROM {} WHERE map = '{id}' AND lane = {lane})
             FROM (SELECT) one LEFT JOIN {} ON map = '{id}';",
            schema.table(LANES),
            schema.table(MAPS)
        );
        plans.push(Plan::of(write));
    }

    let (session, rows) = schema.pool.begin(&(locks + &checks)).map_err(explain)?;
    let mut statements = Vec::new();
    for ((Part { spec, sql, write }, plan), row) in parts.iter().zip(&plans).rev().zip(rows.iter().rev()) {
        let fence = Fence::new(number(row, 0)?, number(row, 1)?);
        let sequence = number(row, 2)?;
        let checked = write.check(fence, sequence);
        checked.map_err(|error| if parts.len() > 1 { error.at(describe(spec)) } else { error })?;
        if fence.epoch == 0 {
            statements.push(Statement::new(&sql.save_fence).bind(0_i64, Type::INT8).bind(0_i64, Type::INT8));
        }
        plan.push_statements(sql, write, &mut statements);
    }
    session.pipeline(statements).map_err(explain)?;
    session.commit()
}

/// After `Failed`, recovery opens the map again, and sees how its table has changed.
fn explain(failure: Failure) -> Failure {
    if failure.is_missing_table() {
        return Failure::new(ErrorKind::Failed, failure.at("a table has been dropped"));
    }
    if failure.is(&SqlState::UNTRANSLATABLE_CHARACTER) {
        return Failure::new(
            ErrorKind::Failed,
            failure.at("an index, constraint or trigger met a NUL character"),
        );
    }
    if failure.kind() == ErrorKind::Input && failure.is_reply() {
        return failure
            .advise("if an index, constraint or trigger on the state's table refuses this, drop it");
    }
    failure
}

fn number(row: &SimpleQueryRow, column: usize) -> Result<u64, Failure> {
    let text = row.try_get(column)?.unwrap_or("0");
    text.parse::<i64>().map(|number| number as u64).map_err(|error| Failure::new(ErrorKind::Corrupt, error))
}

/// The last change of each key. An upsert may not touch a row twice, and is faster in the index's order.
struct Plan<'a> {
    puts: Vec<(&'a [u8], Record<'a>)>,
    removals: Vec<Raw<'a>>,
}

impl<'a> Plan<'a> {
    fn of(write: &Write<'a>) -> Self {
        let mut changes: Vec<_> = write.iter().collect();
        changes.sort_by_key(|(key, _)| *key);
        let mut plan = Self { puts: Vec::with_capacity(changes.len()), removals: Vec::new() };
        for last in changes.chunk_by(|a, b| a.0 == b.0).filter_map(<[_]>::last) {
            match *last {
                (key, Some(record)) => plan.puts.push((key, record)),
                (key, None) => plan.removals.push(Raw(key)),
            }
        }
        plan
    }

    fn push_statements(&'a self, sql: &'a Sql, write: &Write<'a>, out: &mut Vec<Statement<'a>>) {
        let changes_anything = !self.puts.is_empty() || !self.removals.is_empty();
        out.push(
            Statement::new(&sql.save_lane)
                .bind(i64::from(write.lane), Type::INT8)
                .bind(changes_anything.then_some(!self.puts.is_empty()), Type::BOOL)
                .bind(write.note, Type::BYTEA),
        );
        for keys in self.removals.chunks(ROWS_PER_STATEMENT) {
            out.push(Statement::new(&sql.remove).bind(keys, sql.array.clone()));
        }
        let size = |(key, record): &(&[u8], Record<'_>)| {
            key.len() + record.value.len() + record.previous.map_or(0, <[u8]>::len)
        };
        for rows in chunks(&self.puts, ROWS_PER_STATEMENT, BYTES_PER_STATEMENT, size) {
            out.push(
                Statement::new(&sql.put)
                    .bind(column(rows, |key, _| Raw(key)), sql.array.clone())
                    .bind(column(rows, |_, record| Raw(record.value)), sql.array.clone())
                    .bind(column(rows, |_, record| record.txid as i64), Type::INT8_ARRAY)
                    .bind(column(rows, |_, record| record.previous.map(Raw)), sql.array.clone())
                    .bind(column(rows, |_, record| record.due), Type::INT8_ARRAY),
            );
        }
    }
}

fn column<'a, T>(rows: &[(&'a [u8], Record<'a>)], cell: impl Fn(&'a [u8], Record<'a>) -> T) -> Vec<T> {
    rows.iter().map(|&(key, record)| cell(key, record)).collect()
}
