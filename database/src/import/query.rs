//! The SQL of an import.

use leister_core::Error;
use leister_core::remote::config_error;

use super::position::{Key, Position, Range};
use crate::cells;
use crate::connection::{Connection, Dialect};
use crate::layout::{Layout, Wanted, find_column, no_column};
use crate::table::{Column, Kind, Table};

/// The most rows of one query, so that none keeps a snapshot for long.
pub(super) const PAGE_ROWS: usize = 100_000;
/// A range is not worth looking for its end if it has fewer rows.
const MIN_RANGE_ROWS: u64 = 10_000;

/// A table, as an import reads it.
pub(super) struct Source {
    pub table: Table,
    pub layout: Layout,
    dialect: Dialect,
    pub by_key: Order,
    /// By the rising column, and then by key.
    pub by_rising: Option<Order>,
}

pub(super) struct Order {
    columns: Vec<Column>,
    /// Where they are in a fetched row.
    pub places: Vec<usize>,
}

impl Order {
    pub fn first(&self) -> &Column {
        &self.columns[0]
    }

    fn sql(&self) -> String {
        self.columns.iter().map(|column| column.sql.as_str()).collect::<Vec<_>>().join(", ")
    }
}

impl Source {
    pub fn new(table: Table, dialect: Dialect, wanted: Wanted, rising: Option<&str>) -> Result<Self, Error> {
        wanted.check(&table)?;
        let rising = rising.map(|name| find_rising(&table, name)).transpose()?;
        let rest = table.key.iter().copied().filter(|&index| Some(index) != rising);
        let needed: Vec<usize> = rising.into_iter().chain(rest).collect();
        let layout = wanted.layout(&table.name, &table.columns, &needed);
        let order = |indexes: &[usize]| Order {
            columns: indexes.iter().map(|&index| table.columns[index].clone()).collect(),
            places: layout.places(indexes),
        };
        let (by_key, by_rising) = (order(&table.key), rising.map(|_| order(&needed)));
        Ok(Self { table, layout, dialect, by_key, by_rising })
    }

    pub fn rising(&self) -> Option<&Column> {
        self.by_rising.as_ref().map(Order::first)
    }

    /// The next page of the rows that meet `condition`.
    pub fn page(&self, order: &Order, after: Option<&Key>, condition: &str) -> String {
        let after = self.after(order, after);
        let (columns, table, order) = (self.layout.sql(), &self.table.sql, order.sql());
        format!(
            "SELECT {columns} FROM {table} WHERE {after} AND {condition} ORDER BY {order} LIMIT {PAGE_ROWS}"
        )
    }

    /// The condition for the rows of a range. Those above `settled` are read later, by the rising column.
    pub fn in_range(&self, range: &Range, settled: Option<&str>) -> String {
        let through = range.through.as_ref().map(|key| self.compare(&self.by_key.columns, key, "<", "<="));
        let is_settled = self.rising().map(|rising| match settled {
            Some(value) => format!("({} OR {} IS NULL)", self.rising_is(rising, "<=", value), rising.sql),
            None => format!("{} IS NULL", rising.sql),
        });
        [through, is_settled].map(|condition| condition.unwrap_or_else(|| "TRUE".into())).join(" AND ")
    }

    /// The condition for the rows that follow a position, up to a value.
    pub fn newer(&self, rising: &Column, position: &Position, through: Option<&str>) -> String {
        let above = match (position.after.as_ref().and_then(|key| key.first()), &position.settled) {
            (Some(value), _) => self.rising_is(rising, ">=", value),
            (None, Some(value)) => self.rising_is(rising, ">", value),
            (None, None) => "TRUE".into(),
        };
        match through {
            Some(value) => format!("{above} AND {}", self.rising_is(rising, "<=", value)),
            // One row that is dated ahead must not hide all that are written until then.
            None if rising.kind == Kind::Instant => {
                format!("{above} AND {} <= CURRENT_TIMESTAMP(6)", rising.sql)
            }
            None => above,
        }
    }

    /// The highest value of the rising column among the rows that follow a position.
    pub fn highest(
        &self,
        connection: &mut dyn Connection,
        rising: &Column,
        position: &Position,
    ) -> Result<Option<String>, Error> {
        let newer = self.newer(rising, position, None);
        let sql = format!("SELECT MAX({}) FROM {} WHERE {newer}", rising.sql, self.table.sql);
        Ok(first_row(connection, &sql)?.and_then(|mut row| row.pop()))
    }

    /// Cuts the table into at most so many ranges, which leave no key out.
    pub fn split(&self, connection: &mut dyn Connection, count: usize) -> Result<Vec<Range>, Error> {
        let (first, table) = (self.by_key.first(), &self.table.sql);
        let mut ends: Vec<Key> = Vec::new();
        if first.kind == Kind::Integer && !first.is_array {
            let row = first_row(connection, &format!("SELECT MIN({0}), MAX({0}) FROM {table}", first.sql))?;
            let bounds: Vec<i128> = row.iter().flatten().filter_map(|text| text.parse().ok()).collect();
            if let [min, max] = bounds[..] {
                let end = |part: usize| vec![(min + (max - min) * part as i128 / count as i128).to_string()];
                ends.extend((1..count).map(end));
                ends.dedup();
            }
        } else {
            let (key, rows) = (self.by_key.sql(), MIN_RANGE_ROWS.max(self.table.rows / count as u64));
            while ends.len() + 1 < count {
                let after = self.after(&self.by_key, ends.last());
                let sql =
                    format!("SELECT {key} FROM {table} WHERE {after} ORDER BY {key} LIMIT 1 OFFSET {rows}");
                let Some(end) = first_row(connection, &sql)? else { break };
                ends.push(end);
            }
        }
        let bounds: Vec<_> = [None].into_iter().chain(ends.into_iter().map(Some)).chain([None]).collect();
        Ok(bounds.windows(2).map(|pair| Range { after: pair[0].clone(), through: pair[1].clone() }).collect())
    }

    fn rising_is(&self, rising: &Column, operator: &str, value: &str) -> String {
        format!("{} {operator} {}", rising.sql, (self.dialect.literal)(rising, value))
    }

    fn after(&self, order: &Order, key: Option<&Key>) -> String {
        key.map_or_else(|| "TRUE".into(), |key| self.compare(&order.columns, key, ">", ">"))
    }

    /// Compares as many columns as the key has: the last by `operator`, and those before it by `strict`.
    fn compare(&self, columns: &[Column], key: &[String], strict: &str, operator: &str) -> String {
        let pair =
            |(column, text): (&Column, &String)| (column.sql.clone(), (self.dialect.literal)(column, text));
        let (names, values): (Vec<_>, Vec<_>) = columns.iter().zip(key).map(pair).unzip();
        if self.dialect.compares_rows {
            return format!("({}) {operator} ({})", names.join(", "), values.join(", "));
        }
        let either = |rest: Option<String>, (name, value)| match rest {
            Some(rest) => Some(format!("({name} {strict} {value} OR {name} = {value} AND {rest})")),
            None => Some(format!("{name} {operator} {value}")),
        };
        names.iter().zip(&values).rev().fold(None, either).unwrap_or_else(|| "TRUE".into())
    }
}

fn find_rising(table: &Table, name: &str) -> Result<usize, Error> {
    let index = find_column(&table.columns, name).ok_or_else(|| no_column(table, name))?;
    let column = &table.columns[index];
    if matches!(column.kind, Kind::Integer | Kind::Decimal | Kind::Instant | Kind::DateTime)
        && !column.is_array
    {
        return Ok(index);
    }
    Err(config_error(format_args!(
        "the rising column `{name}` of {} must hold whole numbers, or dates with times",
        table.name
    )))
}

/// `None` if there is no row, or it has a NULL.
fn first_row(connection: &mut dyn Connection, sql: &str) -> Result<Option<Vec<String>>, Error> {
    let mut first = None;
    connection.select(sql, &mut |row| {
        first = cells::texts(row).into_iter().collect();
        Ok(())
    })?;
    Ok(first)
}
