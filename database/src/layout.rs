//! Which of a table's columns are fetched, and what a row's type calls them.

use std::sync::Arc;

use leister_core::Error;
use leister_core::remote::config_error;

use crate::table::{Column, Table};

/// The columns that a row's type asks for.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    /// `None` for all, as a map or a tuple does.
    pub(crate) fields: Option<&'static [&'static str]>,
    /// Whether each field needs a column. Serde's own lists hold aliases and optional fields too.
    pub(crate) needs_all: bool,
}

/// The cells of a fetched row.
#[derive(Debug)]
pub struct Layout {
    /// What messages call the table.
    pub table: Arc<str>,
    /// In the table's order.
    pub fields: Vec<Field>,
}

/// A column that is fetched.
#[derive(Debug)]
pub struct Field {
    /// Its place in the table.
    pub index: usize,
    /// The column.
    pub column: Column,
    /// What the row's type calls it. `None` if only the spout needs it.
    pub name: Option<String>,
}

impl Wanted {
    /// Whether the type names its columns.
    pub fn is_by_name(&self) -> bool {
        self.fields.is_some()
    }

    /// The wanted columns, and those at the places `also`.
    pub fn layout(&self, table: &str, columns: &[Column], also: &[usize]) -> Layout {
        let field = |(index, column): (usize, &Column)| {
            let name = self.fields.map_or(Some(column.name.as_str()), |fields| {
                fields.iter().copied().find(|field| find_column(columns, field) == Some(index))
            });
            let is_fetched = name.is_some() || also.contains(&index);
            is_fetched.then(|| Field { index, column: column.clone(), name: name.map(str::to_owned) })
        };
        Layout { table: table.into(), fields: columns.iter().enumerate().filter_map(field).collect() }
    }

    /// Refuses a table that has no primary key, or lacks a column that is needed.
    pub fn check(&self, table: &Table) -> Result<(), Error> {
        let name = &table.name;
        if table.key.is_empty() {
            return Err(config_error(format_args!(
                "the table {name} has no primary key, so its rows cannot be told apart; add one with \
                 `ALTER TABLE {name} ADD PRIMARY KEY (…)`"
            )));
        }
        for field in self.fields.unwrap_or_default() {
            if find_column(&table.columns, field).is_none() {
                if self.needs_all {
                    return Err(no_column(table, field));
                }
                tracing::warn!("{}", no_column(table, field));
            }
        }
        Ok(())
    }
}

impl Layout {
    /// The list that follows `SELECT`.
    pub fn sql(&self) -> String {
        self.fields.iter().map(|field| field.column.sql.as_str()).collect::<Vec<_>>().join(", ")
    }

    /// Where these columns of the table are in a fetched row.
    pub fn places(&self, columns: &[usize]) -> Vec<usize> {
        columns
            .iter()
            .filter_map(|&index| self.fields.iter().position(|field| field.index == index))
            .collect()
    }
}

/// The column of exactly this name, or else of this name in another case.
pub(crate) fn find_column(columns: &[Column], name: &str) -> Option<usize> {
    let exact = columns.iter().position(|column| column.name == name);
    exact.or_else(|| columns.iter().position(|column| column.name.eq_ignore_ascii_case(name)))
}

pub(crate) fn no_column(table: &Table, name: &str) -> Error {
    let columns: Vec<_> = table.columns.iter().map(|column| column.name.as_str()).collect();
    config_error(format_args!(
        "the table {} has no column `{name}`, but {:.500}",
        table.name,
        columns.join(", ")
    ))
}
