//! The tables, and making sure that they exist and are Leister's. Part of the stored format.

use std::sync::Arc;

use leister_core::ErrorKind;
use leister_core::remote::describe;
use leister_core::store::MapSpec;
use tokio_postgres::error::SqlState;
use tokio_postgres::types::Type;

use crate::client::{Failure, Lock, Pool};

/// Recorded with each map and each sink.
pub(crate) const FORMAT: i64 = 1;

pub(crate) const MAPS: &str = "leister_maps";
pub(crate) const LANES: &str = "leister_lanes";
pub(crate) const LOG: &str = "leister_log";
pub(crate) const SINKS: &str = "leister_sinks";
pub(crate) const OWN_TABLES: [&str; 4] = [MAPS, LANES, LOG, SINKS];

/// The name of a constraint that marks a table as Leister's. Unlike a comment, it survives every dump.
const CONSTRAINT_NAME: &str = "made_by_leister";

/// What stands under a table's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Found {
    Nothing,
    Foreign,
    Ours { droppable: bool },
}

pub(crate) fn quote(identifier: &str) -> String {
    format!("\"{}\"", identifier.replace('"', "\"\""))
}

/// A string literal, whatever `standard_conforming_strings` is.
pub(crate) fn literal(text: &str) -> String {
    format!("E'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// One schema of one database.
#[derive(Clone)]
pub(crate) struct Schema {
    pub pool: Arc<Pool>,
    pub name: String,
}

impl Schema {
    pub fn location(&self) -> String {
        format!("{} (schema {:?})", self.pool.settings.address(), self.name)
    }

    /// What messages call a map in this schema.
    pub fn place(&self, map: &MapSpec) -> String {
        format!("{} in {}", describe(map), self.location())
    }

    pub fn lock(&self, name: &str) -> Lock {
        Lock::new(&self.name, name)
    }

    /// The quoted name of a table in this schema.
    pub fn table(&self, name: &str) -> String {
        format!("{}.{}", quote(&self.name), quote(name))
    }

    pub fn create_table(&self, name: &str) -> String {
        let columns: &[&str] = match name {
            MAPS => &[
                "map text PRIMARY KEY",
                "format bigint NOT NULL",
                "epoch bigint NOT NULL",
                "run bigint NOT NULL",
            ],
            LANES => &[
                "map text",
                "lane bigint",
                "sequence bigint NOT NULL",
                "filled boolean",
                "note bytea NOT NULL",
                "PRIMARY KEY (map, lane)",
            ],
            // A log's keys can be longer than an index allows.
            LOG => &[
                "map text",
                "digest bytea",
                "key bytea NOT NULL",
                "value bytea NOT NULL",
                "PRIMARY KEY (map, digest)",
            ],
            SINKS => &[
                "topology text",
                "sink text",
                "format bigint NOT NULL",
                "log_id bigint NOT NULL",
                "epoch bigint NOT NULL",
                "txid bigint NOT NULL",
                "PRIMARY KEY (topology, sink)",
            ],
            // Not jsonb, which reorders fields, rewrites numbers and refuses \u0000.
            _ => &[
                "key text COLLATE \"C\" PRIMARY KEY",
                "value json NOT NULL",
                "txid bigint NOT NULL",
                "previous json",
                "due bigint",
            ],
        };
        let table = self.table(name);
        let columns = columns.join(",\n    ");
        // Room in each page lets an update leave the index alone.
        let mut sql = format!(
            "CREATE TABLE IF NOT EXISTS {table} (\n    {columns},\n    CONSTRAINT {CONSTRAINT_NAME} CHECK (true)\n) \
             WITH (fillfactor = 50);\n"
        );
        if name == LANES {
            // A note is large and lives for one batch, so compressing it only costs time.
            sql += &format!("ALTER TABLE {table} ALTER note SET STORAGE EXTERNAL;\n");
        }
        sql
    }

    pub fn find(&self, table: &str) -> Result<Found, Failure> {
        let sql = "SELECT EXISTS (SELECT FROM pg_constraint WHERE conrelid = c.oid AND conname = $2),
                          pg_has_role(relowner, 'USAGE')
                   FROM pg_class c WHERE oid = to_regclass($1)";
        let rows =
            self.pool.query(sql, &[(&self.table(table), Type::TEXT), (&CONSTRAINT_NAME, Type::TEXT)])?;
        Ok(match rows.first() {
            None => Found::Nothing,
            Some(row) if row.try_get(0)? => Found::Ours { droppable: row.try_get(1)? },
            Some(_) => Found::Foreign,
        })
    }

    /// Whether the table exists. One that is not Leister's is an error.
    pub fn has(&self, table: &str) -> Result<bool, Failure> {
        match self.find(table)? {
            Found::Foreign => {
                let table = self.table(table);
                let message = format!("{table} exists and is not Leister's; choose another name or schema");
                Err(Failure::new(ErrorKind::Config, message))
            }
            found => Ok(found != Found::Nothing),
        }
    }

    /// Creates those of the tables that are missing, and asks for no privilege if none is.
    pub fn ensure(&self, tables: &[&str]) -> Result<(), Failure> {
        let mut missing = Vec::new();
        for table in tables {
            if !self.has(table)? {
                missing.push(*table);
            }
        }
        if missing.is_empty() {
            return Ok(());
        }
        let sql = "SELECT to_regnamespace($1) IS NULL, current_setting('server_encoding')";
        let mut script = self.lock("tables").exclusive();
        for row in self.pool.query(sql, &[(&quote(&self.name), Type::TEXT)])? {
            let encoding: &str = row.try_get(1)?;
            if !matches!(encoding, "UTF8" | "SQL_ASCII") {
                let message =
                    format!("the database's encoding, {encoding}, cannot hold all text; use a UTF8 one");
                return Err(Failure::new(ErrorKind::Config, message));
            }
            if row.try_get(0)? {
                script += &format!("CREATE SCHEMA IF NOT EXISTS {};", quote(&self.name));
            }
        }
        script.extend(missing.iter().map(|table| self.create_table(table)));
        // With the commit in the same message, a client that freezes leaves no lock behind.
        match self.pool.begin(&(script + "COMMIT")) {
            Err(failure) if failure.is(&SqlState::INSUFFICIENT_PRIVILEGE) => Err(failure.advise(&format!(
                "to create {}, grant CREATE, or have an administrator run `PostgresStore::ddl`",
                missing.join(", ")
            ))),
            Err(failure) => Err(failure),
            // Another program may have taken a name in the meantime.
            Ok(_) => missing.iter().try_for_each(|table| self.has(table).map(drop)),
        }
    }
}
