//! One map in PostgreSQL: opening, deleting, fencing and reading it.

use std::ops::ControlFlow;

use leister_core::remote::{
    SCAN_PAGE, bad_position, check_format, check_name, check_size, check_writable, config_error,
    scan_in_pages,
};
use leister_core::store::{BackingMap, Codec, Cursor, Fence, Lane, MapSpec, Record, Role, Scan, Write};
use leister_core::{Error, ErrorKind};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use super::nul::NulRefusals;
use super::sql::{Raw, Sql};
use super::write;
use crate::client::{Failure, Lock};
use crate::schema::{FORMAT, Found, LANES, LOG, MAPS, OWN_TABLES, Schema};

/// An entry of a B-tree holds 2,704 bytes, with its headers.
const MAX_KEY: usize = 2600;

/// An opaque row holds two values, and a message to the server 1 GiB.
const MAX_VALUE: usize = 128 << 20;

/// Starts a scan's position, so that the one after an empty key is not the start.
const AFTER: u8 = b'>';

pub(super) struct PostgresMap {
    schema: Schema,
    spec: MapSpec,
    sql: Sql,
    nul: NulRefusals,
}

impl PostgresMap {
    pub fn new(schema: &Schema, spec: &MapSpec) -> Result<Self, Error> {
        check_name(&spec.name)?;
        if spec.role != Role::Log && OWN_TABLES.contains(&spec.name.as_str()) {
            return Err(config_error("the store has a table of that name; rename the state"));
        }
        Ok(Self {
            schema: schema.clone(),
            spec: spec.clone(),
            sql: Sql::new(schema, spec),
            nul: NulRefusals::default(),
        })
    }

    fn lock(&self) -> Lock {
        self.schema.lock(&self.sql.id)
    }

    pub fn part<'a>(&'a self, write: &'a Write<'a>) -> write::Part<'a> {
        write::Part { spec: &self.spec, sql: &self.sql, write }
    }

    /// The engine says where a write failed, but not which store a read went to.
    fn placed<T>(&self, result: Result<T, Failure>) -> anyhow::Result<T> {
        Ok(result.map_err(|failure| failure.at(self.schema.place(&self.spec)))?)
    }

    fn table(&self) -> &str {
        if self.spec.role == Role::Log { LOG } else { &self.spec.name }
    }

    /// Creates what is missing, unless the map is read-only, and refuses a map that has lost a part.
    pub fn prepare(&mut self) -> Result<(), Failure> {
        let written = self.schema.has(MAPS)? && self.stored_fence()?.is_some();
        let exists = self.schema.has(self.table())?;
        if written && !exists {
            return Err(self.lost("has been dropped"));
        }
        if !self.spec.read_only {
            self.schema.ensure(&[MAPS, LANES, self.table()])?;
        }
        // The last write to change anything was some lane's last. If each of those left a key, one is there.
        let sql = format!(
            "SELECT EXISTS (SELECT FROM {}), EXISTS (SELECT FROM {} WHERE map = '{id}'),
                    (SELECT bool_and(filled) IS TRUE FROM {} WHERE map = '{id}')",
            self.sql.rows,
            self.schema.table(MAPS),
            self.schema.table(LANES),
            id = self.sql.id
        );
        for row in self.read(&sql, &[])? {
            match (row.try_get(0)?, row.try_get(1)?, row.try_get(2)?) {
                (false, _, true) => return Err(self.lost("has been emptied")),
                (true, false, _) => return Err(self.lost(&format!("has rows that {MAPS} does not know of"))),
                _ => {}
            }
        }
        if exists && !self.spec.read_only && self.spec.role != Role::Log {
            self.nul = NulRefusals::probe(&self.schema, &self.sql.rows)?;
        }
        Ok(())
    }

    fn lost(&self, how: &str) -> Failure {
        let table = self.schema.table(self.table());
        let message =
            format!("{table} {how}; restore a backup, or drop all of the job's tables and start again");
        Failure::new(ErrorKind::Mismatch, message)
    }

    pub fn delete(&self) -> Result<(), Failure> {
        let schema = &self.schema;
        let id = &self.sql.id;
        let mut script = match schema.find(self.table())? {
            Found::Ours { droppable: true } if self.spec.role != Role::Log => {
                format!("DROP TABLE {};", self.sql.rows)
            }
            Found::Ours { .. } => format!("DELETE FROM {};", self.sql.rows),
            Found::Nothing | Found::Foreign => String::new(),
        };
        for table in [MAPS, LANES] {
            if schema.has(table)? {
                script += &format!("DELETE FROM {} WHERE map = '{id}';", schema.table(table));
            }
        }
        self.stored_fence()?;
        let session = schema.pool.seize(self.lock(), || Ok(()))?;
        session.script(&script)?;
        session.commit()
    }

    /// Runs a query. A table that is missing reads as empty, unless the map has been written.
    fn read(&self, sql: &str, parameters: &[(&(dyn ToSql + Sync), Type)]) -> Result<Vec<Row>, Failure> {
        match self.schema.pool.query(sql, parameters) {
            Err(failure) if failure.is_missing_table() => match self.stored_fence()? {
                None => Ok(Vec::new()),
                // The first writer may have come between the two queries.
                Some(_) => self.schema.pool.query(sql, parameters),
            },
            result => result,
        }
    }

    /// The key, or the log's digest, that a position follows. It refuses what the server would.
    fn after<'a>(&self, position: &'a [u8]) -> Result<Option<Raw<'a>>, Error> {
        let is_valid = |last: &[u8]| match self.spec.role {
            Role::Log => last.len() == 32,
            _ => !last.contains(&0) && str::from_utf8(last).is_ok(),
        };
        match position {
            [] => Ok(None),
            [AFTER, last @ ..] if is_valid(last) => Ok(Some(Raw(last))),
            _ => Err(bad_position()),
        }
    }

    fn fence_query(&self) -> String {
        format!("SELECT format, epoch, run FROM {} WHERE map = '{}'", self.schema.table(MAPS), self.sql.id)
    }

    fn stored_fence(&self) -> Result<Option<Fence>, Failure> {
        match self.schema.pool.query(&self.fence_query(), &[]) {
            Err(failure) if failure.is_missing_table() => Ok(None),
            rows => fence_of(&rows?),
        }
    }

    fn set_fence(&self, fence: Fence) -> Result<(), Failure> {
        check_writable(&self.spec)?;
        let check = |stored: Option<Fence>| match stored.unwrap_or_default() {
            stored if stored.epoch >= fence.epoch => Err(stored.refusal(fence.epoch).into()),
            _ => Ok(()),
        };
        let session = self.schema.pool.seize(self.lock(), || check(self.stored_fence()?))?;
        check(fence_of(&session.query(&self.fence_query(), &[])?)?)?;
        let epoch = fence.epoch as i64;
        let run = fence.run as i64;
        session.query(&self.sql.save_fence, &[(&epoch, Type::INT8), (&run, Type::INT8)])?;
        session.commit()
    }

    fn read_lanes(&self) -> Result<Vec<Lane>, Failure> {
        let sql = format!(
            "SELECT lane, sequence, note FROM {} WHERE map = '{}'",
            self.schema.table(LANES),
            self.sql.id
        );
        let lane = |row: Row| {
            Ok(Lane::new(row.try_get::<_, i64>(0)? as u32, row.try_get::<_, i64>(1)? as u64, row.try_get(2)?))
        };
        self.read(&sql, &[])?.into_iter().map(lane).collect()
    }
}

fn fence_of(rows: &[Row]) -> Result<Option<Fence>, Failure> {
    let Some(row) = rows.first() else { return Ok(None) };
    check_format(row.try_get(0)?, FORMAT)?;
    Ok(Some(Fence::new(row.try_get::<_, i64>(1)? as u64, row.try_get::<_, i64>(2)? as u64)))
}

fn record_of(row: &Row) -> Result<Record<'_>, Failure> {
    let record = Record::new(row.try_get::<_, i64>(0)? as u64, row.try_get::<_, Raw<'_>>(1)?.0);
    Ok(record.with_previous(row.try_get::<_, Option<Raw<'_>>>(2)?.map(|raw| raw.0)).with_due(row.try_get(3)?))
}

impl BackingMap for PostgresMap {
    fn codec(&self) -> Codec {
        Codec::Json
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        for (chunk, keys) in keys.chunks(write::ROWS_PER_STATEMENT).enumerate() {
            let keys: Vec<_> = keys.iter().copied().map(Raw).collect();
            for row in self.placed(self.read(&self.sql.get, &[(&keys, self.sql.array.clone())]))? {
                let index = row.try_get::<_, i64>(4)? as usize - 1;
                found(chunk * write::ROWS_PER_STATEMENT + index, self.placed(record_of(&row))?)?;
            }
        }
        Ok(())
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        scan_in_pages(self, scan, visit)
    }

    /// Pages through the primary key, which keeps no transaction or cursor open while `visit` runs.
    fn scan_page(
        &self,
        _: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        if cursor.done {
            return Ok(());
        }
        let after = self.after(&cursor.position)?;
        let limit = limit.clamp(1, SCAN_PAGE);
        let rows =
            self.read(&self.sql.scan, &[(&after, self.sql.item.clone()), (&(limit as i64), Type::INT8)]);
        let rows = self.placed(rows)?;
        for row in &rows {
            visit(row.try_get::<_, Raw<'_>>(4)?.0, self.placed(record_of(row))?)?;
        }
        match rows.get(limit - 1) {
            Some(last) => cursor.position = [&[AFTER], last.try_get::<_, Raw<'_>>(5)?.0].concat(),
            None => cursor.done = true,
        }
        Ok(())
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        Ok(self.placed(self.stored_fence())?.unwrap_or_default())
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        Ok(self.set_fence(fence)?)
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        Ok(self.read_lanes()?)
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        Ok(write::apply(&self.schema, vec![self.part(write)])?)
    }

    /// The table with its indexes. The logs share theirs.
    fn disk_bytes(&self) -> anyhow::Result<Option<u64>> {
        let table = self.schema.table(self.table());
        let rows = self.read("SELECT pg_total_relation_size(to_regclass($1))", &[(&table, Type::TEXT)]);
        let size = self.placed(rows)?.first().map(|row| row.try_get::<_, Option<i64>>(0)).transpose()?;
        Ok(size.flatten().map(i64::unsigned_abs))
    }

    fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        let max_key = if self.spec.role == Role::Log { MAX_VALUE } else { MAX_KEY };
        let sizes = check_size("key", key.len(), max_key).and(check_size("value", value.len(), MAX_VALUE));
        self.placed(sizes.and_then(|()| self.nul.check(key, value)).map_err(Failure::from))
    }
}
