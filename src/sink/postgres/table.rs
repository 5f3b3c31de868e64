//! The user's table, and the statements that fill it.

use std::collections::BTreeMap;

use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use super::outbox::Outbox;
use crate::ErrorKind;
use crate::store::PostgresStore;
use crate::store::postgres::{Failure, Session, Statement, quote};

/// Each column that can be written, its type, and whether it numbers itself.
const COLUMNS: &str = "
    SELECT attname::text, format_type(atttypid, atttypmod),
           attidentity <> '' OR coalesce(pg_get_expr(adbin, adrelid) LIKE 'nextval(%', false)
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
    ORDER BY attnum";

/// What the user asked for.
pub(super) struct Target {
    pub table: String,
    pub key: Option<Vec<String>>,
    pub columns: Option<Vec<String>>,
}

pub(super) struct Table {
    store: PostgresStore,
    name: String,
    types: BTreeMap<String, String>,
    /// The columns that a tuple fills.
    pub in_order: Vec<String>,
    /// Empty if rows are appended.
    pub key: Vec<String>,
}

impl Table {
    pub fn inspect(store: &PostgresStore, target: &Target) -> Result<Self, Failure> {
        let name = store.table(&target.table);
        let (mut types, mut in_order) = (BTreeMap::new(), Vec::new());
        for row in store.pool.query(COLUMNS, &[(&name, Type::TEXT)])? {
            let (column, numbered): (String, bool) = (row.try_get(0)?, row.try_get(2)?);
            if !numbered || target.key.iter().flatten().any(|key| *key == column) {
                in_order.push(column.clone());
            }
            types.insert(column, row.try_get(1)?);
        }
        if types.is_empty() {
            let message =
                "there is no such table; create it, or choose its schema with `PostgresStore::schema`";
            return Err(Failure::new(ErrorKind::Config, message));
        }
        if target.key.as_ref().is_some_and(Vec::is_empty) {
            return Err(Failure::new(ErrorKind::Config, "an upsert needs at least one key column"));
        }
        let (in_order, key) =
            (target.columns.clone().unwrap_or(in_order), target.key.clone().unwrap_or_default());
        let table = Self { store: store.clone(), name, types, in_order, key };
        table.source(&table.in_order)?;
        if !table.key.is_empty() {
            table.check_plan(&table.key)?;
        }
        Ok(table)
    }

    /// Finds a missing index or privilege, and inserts nothing.
    fn check_plan(&self, columns: &[String]) -> Result<(), Failure> {
        match self.store.pool.query(&format!("EXPLAIN {}", self.statement(columns)?), &[(&"[]", Type::TEXT)])
        {
            Err(failure) if failure.is(&SqlState::INVALID_COLUMN_REFERENCE) => {
                Err(failure.advise(&format!("create a unique index on ({})", list(&self.key, quote))))
            }
            result => result.map(drop),
        }
    }

    /// Has the server convert every value to its column's type.
    pub fn check_types(&self, outbox: &Outbox<'_>) -> Result<(), Failure> {
        let sql = format!("SELECT count(*) FROM {}", self.source(&outbox.columns)?);
        for chunk in &outbox.chunks {
            self.store.pool.query(&sql, &[(&chunk.get(), Type::TEXT)]).map_err(|failure| {
                match failure.kind() {
                    ErrorKind::Input => {
                        failure.advise("change the column's type, or change or filter the row")
                    }
                    _ => failure,
                }
            })?;
        }
        Ok(())
    }

    pub fn insert(&self, session: &Session<'_>, outbox: &Outbox<'_>) -> Result<(), Failure> {
        let sql = self.statement(&outbox.columns)?;
        let statements = outbox.chunks.iter().map(|chunk| Statement::new(&sql).bind(chunk.get(), Type::TEXT));
        session.pipeline(statements).map_err(|failure| match failure.kind() {
            ErrorKind::Input | ErrorKind::Config => failure
                .advise("the rows are kept in the batch log, so let the table take them and start again"),
            _ => failure,
        })
    }

    /// Follows `FROM` to give the rows of a chunk as `r`, and their order as `e.position`.
    fn source(&self, columns: &[String]) -> Result<String, Failure> {
        let define = |column: &String| match self.types.get(column) {
            Some(kind) => Ok(format!("{} {kind}", quote(column))),
            None => {
                let known: Vec<_> = self.types.keys().collect();
                let message =
                    format!("it has no column {column:?}, only {known:?}; add it, or rename the field");
                Err(Failure::new(ErrorKind::Config, message))
            }
        };
        let columns = columns.iter().map(define).collect::<Result<Vec<_>, _>>()?.join(", ");
        Ok(format!(
            "json_array_elements($1::json) WITH ORDINALITY e (document, position), \
             json_to_record(e.document) r ({columns})"
        ))
    }

    fn statement(&self, columns: &[String]) -> Result<String, Failure> {
        let (source, values) = (self.source(columns)?, |column: &str| format!("r.{}", quote(column)));
        let insert = format!("INSERT INTO {} ({}) SELECT", self.name, list(columns, quote));
        if self.key.is_empty() {
            return Ok(format!("{insert} {} FROM {source} ORDER BY e.position", list(columns, values)));
        }
        let others: Vec<_> = columns.iter().filter(|column| !self.key.contains(column)).cloned().collect();
        let action = match list(&others, |column| format!("{0} = excluded.{0}", quote(column))) {
            updates if updates.is_empty() => "NOTHING".to_owned(),
            updates => format!("UPDATE SET {updates}"),
        };
        // An upsert may not touch a row twice, so only the last of each key is taken.
        Ok(format!(
            "{insert} DISTINCT ON ({key}) {} FROM {source} ORDER BY {key}, e.position DESC
             ON CONFLICT ({}) DO {action}",
            list(columns, values),
            list(&self.key, quote),
            key = list(&self.key, values)
        ))
    }
}

fn list(columns: &[String], each: impl Fn(&str) -> String) -> String {
    columns.iter().map(|column| each(column)).collect::<Vec<_>>().join(", ")
}
