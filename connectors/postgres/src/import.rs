//! PostgreSQL's part in the import of a table.

use leister_core::Error;
use leister_database::{Column, Connection, Database, Dialect, Stage, Table};
use tokio_postgres::types::{ToSql, Type};

use crate::catalog::describe;
use crate::client::{Failure, ONLY_READS, TEXT_SETTINGS, Wire};
use crate::schema::{Schema, literal};
use crate::store::PostgresStore;

/// Every transaction locks its own virtual id from its start, before it has drawn anything, and any role may see that.
/// The server's own workers have no user.
const RUNNING: &str = "
    SELECT format('the transaction %s of the server process %s', l.virtualxid, l.pid)
    FROM pg_locks l JOIN pg_stat_activity a USING (pid)
    WHERE l.locktype = 'virtualxid' AND l.virtualxid = l.virtualtransaction AND l.pid <> pg_backend_pid()
      AND a.datname = current_database() AND a.usesysid IS NOT NULL AND a.application_name <> 'leister reading'";

const PREPARED: &str = "
    SELECT format('the prepared transaction %L (%s)', gid, transaction)
    FROM pg_prepared_xacts WHERE database = current_database()";

/// A sequence belongs to the column, or is called by its default.
const BLIND_SPOTS: &str = "
    SELECT 'the server is a standby, which does not see the transactions of its primary; read from the primary'
    WHERE pg_is_in_recovery()
    UNION ALL
    SELECT format('each session caches numbers of its own; run `ALTER SEQUENCE %s CACHE 1`', s.seqrelid::regclass)
    FROM pg_sequence s, pg_attribute a
    WHERE s.seqcache > 1 AND a.attrelid = to_regclass($1) AND a.attname = $2 AND s.seqrelid IN (
        SELECT objid FROM pg_depend
        WHERE classid = 'pg_class'::regclass AND refobjid = a.attrelid AND refobjsubid = a.attnum
        UNION
        SELECT d.refobjid FROM pg_attrdef f JOIN pg_depend d ON d.objid = f.oid AND d.classid = 'pg_attrdef'::regclass
        WHERE f.adrelid = a.attrelid AND f.adnum = a.attnum)";

impl Database for PostgresStore {
    fn connect(&self) -> Result<Box<dyn Connection>, Error> {
        let wire =
            Wire::open(&self.schema.pool, false).map_err(|failure| at_server(&self.schema, failure))?;
        Ok(Box::new(Importer { schema: self.schema.clone(), wire }))
    }
}

struct Importer {
    schema: Schema,
    wire: Wire,
}

impl Importer {
    fn texts(&self, sql: &str, parameters: &[(&(dyn ToSql + Sync), Type)]) -> Result<Vec<String>, Error> {
        let rows =
            self.schema.pool.query(sql, parameters).map_err(|failure| at_server(&self.schema, failure))?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}

impl Connection for Importer {
    fn dialect(&self) -> Dialect {
        Dialect { literal: |_, text| literal(text), compares_rows: true }
    }

    fn describe(&mut self, table: &str) -> Result<Table, Error> {
        Ok(describe(&self.schema, table).map_err(|failure| at_server(&self.schema, failure))?.table)
    }

    fn select(&mut self, sql: &str, row: &mut dyn FnMut(&[u8]) -> Result<(), Error>) -> Result<(), Error> {
        // They last for this query alone, as PgBouncer needs.
        let settings = TEXT_SETTINGS.map(|setting| format!("SET LOCAL {setting}; ")).concat();
        let outcome =
            self.wire.query(&format!("{settings}{ONLY_READS}; {sql}"), &mut |cells| Ok(row(cells)?));
        outcome.map_err(|failure| at_server(&self.schema, failure))
    }

    fn open_work(&mut self, stage: Stage) -> Result<Vec<String>, Error> {
        self.texts(if stage == Stage::Running { RUNNING } else { PREPARED }, &[])
    }

    fn blind_spot(&mut self, table: &Table, rising: &Column) -> Result<Option<String>, Error> {
        let name = table.sql.strip_prefix("ONLY ").unwrap_or(&table.sql);
        Ok(self.texts(BLIND_SPOTS, &[(&name, Type::TEXT), (&rising.name, Type::TEXT)])?.into_iter().next())
    }
}

fn at_server(schema: &Schema, failure: Failure) -> Error {
    failure.at(schema.pool.settings.address())
}
