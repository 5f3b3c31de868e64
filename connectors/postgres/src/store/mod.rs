//! States and the batch log in PostgreSQL.

mod map;
mod nul;
mod sql;
mod write;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_core::companion;
use leister_core::remote::check_writable;
use leister_core::store::{BackingMap, Capabilities, MapSpec, Store, Write};

use crate::client::{Pool, Settings};
use crate::schema::{OWN_TABLES, Schema};
use map::PostgresMap;

/// A [`Store`] in PostgreSQL, whose states are tables that plain SQL can read, index and join.
///
/// A topology whose log and states are all here commits each batch in one transaction. The store keeps no
/// session state, so it works through PgBouncer in transaction mode. Clones share their connections.
///
/// ```
/// use leister::store::{PostgresStore, Store};
///
/// let store = PostgresStore::new("postgres://app:secret@127.0.0.1/shop")?.schema("stats");
/// assert_eq!(store.location(), "postgres://127.0.0.1:5432/shop (schema \"stats\")");
/// # Ok::<(), leister::Error>(())
/// ```
#[derive(Clone)]
pub struct PostgresStore {
    pub(crate) schema: Schema,
}

impl PostgresStore {
    /// The store at `postgres://user[:password]@host[:port]/database[?sslmode=…]`. It connects when it is
    /// first used.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        let pool = Pool::new(Settings::parse(url.as_ref().trim())?);
        Ok(Self { schema: Schema { pool, name: "public".to_owned() } })
    }

    /// The schema that holds the tables. The default is `public`, whatever the search path.
    #[must_use]
    pub fn schema(mut self, schema: impl Into<String>) -> Self {
        self.schema.name = schema.into();
        self
    }

    /// How long to wait for a statement, or for a connection to one address: from 1 ms to a day, and 30 s by
    /// default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with_settings(|settings| settings.with_timeout(timeout))
    }

    /// Requires TLS, and a certificate for the host from an authority in this PEM file.
    #[must_use]
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        self.with_settings(|settings| settings.trusting(path.into()))
    }

    /// The SQL that creates the store's own tables and those of these states, for an administrator to run
    /// where the job's role may not. Each state also gets the tables for rows and for a time index. Running it again
    /// changes nothing.
    ///
    /// ```
    /// let store = leister::store::PostgresStore::new("postgres://app@127.0.0.1/shop")?;
    /// assert!(store.ddl(&["counts"]).contains(r#"CREATE TABLE IF NOT EXISTS "public"."counts""#));
    /// # Ok::<(), leister::Error>(())
    /// ```
    pub fn ddl(&self, states: &[&str]) -> String {
        let own = OWN_TABLES.iter().chain(states).map(|&table| table.to_owned());
        let companions =
            states.iter().flat_map(|state| [companion::rows(state), companion::time_index(state)]);
        own.chain(companions).map(|table| self.schema.create_table(&table)).collect()
    }

    fn with_settings(mut self, change: impl FnOnce(Settings) -> Settings) -> Self {
        self.schema.pool = Pool::new(change(self.schema.pool.settings.clone()));
        self
    }
}

impl Store for PostgresStore {
    fn location(&self) -> String {
        self.schema.location()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.durable = true;
        capabilities.shared = true;
        capabilities.fencing = true;
        capabilities.transactions = true;
        capabilities
    }

    fn open(&self, spec: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        let mut map = PostgresMap::new(&self.schema, spec)?;
        map.prepare()?;
        Ok(Arc::new(map))
    }

    fn delete(&self, spec: &MapSpec) -> anyhow::Result<()> {
        check_writable(spec)?;
        Ok(PostgresMap::new(&self.schema, spec)?.delete()?)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        let maps = writes
            .iter()
            .map(|(spec, _)| PostgresMap::new(&self.schema, spec))
            .collect::<Result<Vec<_>, _>>()?;
        let writes = maps.iter().zip(writes).map(|(map, (_, write))| map.part(write)).collect();
        Ok(write::apply(&self.schema, writes)?)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("location", &self.location()).finish_non_exhaustive()
    }
}
