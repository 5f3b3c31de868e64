//! The user's table, and the statements that fill it.

use std::collections::BTreeMap;

use leister_core::ErrorKind;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::catalog::{self, Column, Index};
use crate::client::{Failure, Session, Statement};
use crate::schema::{Schema, quote};

/// Values of up to this size fit an entry of a B-tree, which holds 2,704 bytes. Longer ones fit if they compress.
const FITS_INDEX: usize = 2600;

/// What the user asked for.
pub(super) struct Target {
    pub table: String,
    pub key: Option<Vec<String>>,
    pub columns: Option<Vec<String>>,
    pub dead_letter_table: Option<String>,
    pub deletes: bool,
}

pub(super) struct Table {
    schema: Schema,
    pub name: String,
    pub columns: BTreeMap<String, Column>,
    indexes: Vec<Index>,
    /// The columns that a tuple fills.
    pub in_order: Vec<String>,
    /// Empty if rows are appended.
    pub key: Vec<String>,
}

impl Table {
    pub fn inspect(schema: &Schema, target: &Target) -> Result<Self, Failure> {
        let name = schema.table(&target.table);
        let columns = catalog::columns(schema, &name)?;
        if columns.is_empty() {
            let message = "there is no such table; create it, or choose its schema with `Schema::schema`";
            return Err(Failure::new(ErrorKind::Config, message));
        }
        if target.key.as_ref().is_some_and(Vec::is_empty) {
            return Err(Failure::new(ErrorKind::Config, "an upsert needs at least one key column"));
        }
        let key = target.key.clone().unwrap_or_default();
        let filled =
            columns.iter().filter(|it| !it.is_generated && (!it.is_numbered || key.contains(&it.name)));
        let in_order = target.columns.clone().unwrap_or_else(|| filled.map(|it| it.name.clone()).collect());
        let columns = columns.into_iter().map(|column| (column.name.clone(), column)).collect();
        let indexes = catalog::indexes(schema, &name)?;
        let table = Self { schema: schema.clone(), name, columns, indexes, in_order, key };

        // The server says so only once there is a row to insert.
        if let Some(index) = table.arbiters().find(|index| index.is_deferrable) {
            let message = format!(
                "its key {:?} is deferrable, which an upsert cannot use; create the constraint again without \
                 DEFERRABLE",
                index.name
            );
            return Err(Failure::new(ErrorKind::Config, message));
        }
        let named = target.columns.iter().flatten().filter(|column| !table.key.contains(column));
        table.check_plan(&table.key.iter().chain(named).cloned().collect::<Vec<_>>())?;
        if target.deletes {
            schema.pool.query(&format!("EXPLAIN {}", table.deletion("$1")?), &[(&"[]", Type::TEXT)])?;
        }
        Ok(table)
    }

    fn arbiters(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| index.is_arbiter(&self.key))
    }

    /// Finds a missing column, index or privilege, or a column that cannot be written. It inserts nothing.
    pub fn check_plan(&self, columns: &[String]) -> Result<(), Failure> {
        if columns.is_empty() {
            return Ok(());
        }
        let sql = format!("EXPLAIN {}", self.statement(columns, "$1")?);
        match self.schema.pool.query(&sql, &[(&"[]", Type::TEXT)]) {
            Err(failure) if failure.is(&SqlState::INVALID_COLUMN_REFERENCE) => {
                Err(failure.advise(&format!("create a unique index on ({})", list(&self.key, quote))))
            }
            Err(failure) if failure.is(&SqlState::GENERATED_ALWAYS) => {
                Err(failure.advise("leave a generated column out of the rows"))
            }
            result => result.map(drop),
        }
    }

    /// Has the server convert every value of a chunk to its column's type. Gives a chunk of the rows that may be
    /// too long for an index, if there are any.
    pub fn check_types(&self, columns: &[String], chunk: &str) -> Result<Option<String>, Failure> {
        let mut is_long = "false".to_owned();
        for index in &self.indexes {
            let given: Vec<_> = index.columns.iter().filter(|it| columns.contains(it)).cloned().collect();
            if !given.is_empty() {
                is_long += &format!(" OR pg_column_size(ROW({})) > {FITS_INDEX}", list(&given, value));
            }
        }
        let sql = format!(
            "SELECT (json_agg(e.document ORDER BY e.position) FILTER (WHERE {is_long}))::text FROM {}",
            self.source(columns, "$1")?
        );
        let rows = self.schema.pool.query(&sql, &[(&chunk, Type::TEXT)])?;
        Ok(rows.first().map(|row| row.try_get(0)).transpose()?.flatten())
    }

    pub fn insert<'a>(
        &self,
        session: &Session<'_>,
        columns: &[String],
        chunks: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Failure> {
        let sql = self.statement(columns, "$1")?;
        session.pipeline(chunks.into_iter().map(|chunk| Statement::new(&sql).bind(chunk, Type::TEXT)))
    }

    pub fn delete<'a>(
        &self,
        session: &Session<'_>,
        chunks: impl IntoIterator<Item = &'a str>,
    ) -> Result<(), Failure> {
        let sql = self.deletion("$1")?;
        session.pipeline(chunks.into_iter().map(|chunk| Statement::new(&sql).bind(chunk, Type::TEXT)))
    }

    /// Deletes the rows with the keys in the JSON array whose text is the SQL expression `chunk`.
    pub fn deletion(&self, chunk: &str) -> Result<String, Failure> {
        if self.key.is_empty() {
            let message = "it needs a key to delete rows; make the sink with `PostgresSink::upsert`";
            return Err(Failure::new(ErrorKind::Config, message));
        }
        let own = list(&self.key, |column| format!("t.{}", quote(column)));
        let source = self.source(&self.key, chunk)?;
        Ok(format!("DELETE FROM {} t USING {source} WHERE ({own}) = ({})", self.name, self.key_values()))
    }

    /// The key of the row `r`, as the index compares keys.
    fn key_values(&self) -> String {
        list(&self.key, |column| {
            match self.arbiters().find_map(|index| index.nondeterministic_collation(column)) {
                Some(collation) => format!("{} COLLATE {collation}", value(column)),
                None => value(column),
            }
        })
    }

    /// Follows `FROM` to give the rows of a chunk as `r`, and their order as `e.position`.
    fn source(&self, columns: &[String], chunk: &str) -> Result<String, Failure> {
        let define = |name: &String| match self.columns.get(name) {
            Some(column) => Ok(format!("{} {}", quote(name), column.sql_type)),
            None => {
                let known: Vec<_> = self.columns.keys().collect();
                let message =
                    format!("it has no column {name:?}, only {known:?}; add it, or rename the field");
                Err(Failure::new(ErrorKind::Config, message))
            }
        };
        let columns = columns.iter().map(define).collect::<Result<Vec<_>, _>>()?.join(", ");
        Ok(format!(
            "json_array_elements({chunk}::json) WITH ORDINALITY e (document, position), \
             json_to_record(e.document) r ({columns})"
        ))
    }

    /// Inserts the rows of the JSON array whose text is the SQL expression `chunk`.
    pub fn statement(&self, columns: &[String], chunk: &str) -> Result<String, Failure> {
        let source = self.source(columns, chunk)?;
        let values = list(columns, value);
        let insert = format!("INSERT INTO {} ({}) SELECT", self.name, list(columns, quote));
        if self.key.is_empty() {
            return Ok(format!("{insert} {values} FROM {source} ORDER BY e.position"));
        }
        let others: Vec<_> = columns.iter().filter(|column| !self.key.contains(column)).cloned().collect();
        let action = match list(&others, |column| format!("{0} = excluded.{0}", quote(column))) {
            updates if updates.is_empty() => "NOTHING".to_owned(),
            updates => format!("UPDATE SET {updates}"),
        };
        // An upsert may not touch a row twice, so only the last of each key is taken.
        let key = self.key_values();
        Ok(format!(
            "{insert} DISTINCT ON ({key}) {values} FROM {source} ORDER BY {key}, e.position DESC
             ON CONFLICT ({}) DO {action}",
            list(&self.key, quote)
        ))
    }
}

fn value(column: &str) -> String {
    format!("r.{}", quote(column))
}

fn list(columns: &[String], each: impl Fn(&str) -> String) -> String {
    columns.iter().map(|column| each(column)).collect::<Vec<_>>().join(", ")
}
