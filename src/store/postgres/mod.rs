//! States and the batch log in PostgreSQL.

mod certificate;
mod connect;
mod error;
mod lock;
mod map;
mod nul;
mod pool;
mod schema;
mod settings;
mod sql;
mod tls;
mod write;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use error::Failure;
pub(crate) use lock::Lock;
use map::PostgresMap;
use pool::Pool;
pub(crate) use pool::{Session, Statement};
pub(crate) use schema::{FORMAT, SINKS, quote};
use settings::Settings;

use super::{BackingMap, Capabilities, MapSpec, Store, Write, remote};
use crate::Error;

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
    pub(crate) pool: Arc<Pool>,
    schema: String,
}

impl PostgresStore {
    /// The store at `postgres://user[:password]@host[:port]/database[?sslmode=…]`. It connects when it is
    /// first used.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        Ok(Self { pool: Pool::new(Settings::parse(url.as_ref().trim())?), schema: "public".to_owned() })
    }

    /// The schema that holds the tables. The default is `public`, whatever the search path.
    #[must_use]
    pub fn schema(self, schema: impl Into<String>) -> Self {
        Self { schema: schema.into(), ..self }
    }

    /// How long to wait for a statement, or for a connection to one address: from 1 ms to a day, and 30 s by
    /// default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        let settings = Settings { timeout: remote::clamp_timeout(timeout), ..self.pool.settings.clone() };
        Self { pool: Pool::new(settings), ..self }
    }

    /// Requires TLS, and a certificate for the host from an authority in this PEM file.
    #[must_use]
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { pool: Pool::new(self.pool.settings.clone().trusting(path.into())), ..self }
    }

    /// The SQL that creates the store's own tables and those of these states, for an administrator to run
    /// where the job's role may not. Running it again changes nothing.
    ///
    /// ```
    /// let store = leister::store::PostgresStore::new("postgres://app@127.0.0.1/shop")?;
    /// assert!(store.ddl(&["counts"]).contains(r#"CREATE TABLE IF NOT EXISTS "public"."counts""#));
    /// # Ok::<(), leister::Error>(())
    /// ```
    pub fn ddl(&self, states: &[&str]) -> String {
        schema::OWN_TABLES.iter().chain(states).map(|table| self.create_table(table)).collect()
    }

    fn place(&self, map: &MapSpec) -> String {
        format!("{} in {}", remote::describe(map), self.location())
    }
}

impl Store for PostgresStore {
    fn location(&self) -> String {
        format!("{} (schema {:?})", self.pool.settings.address(), self.schema)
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
        let mut map = PostgresMap::new(self, spec)?;
        map.prepare()?;
        Ok(Arc::new(map))
    }

    fn delete(&self, spec: &MapSpec) -> anyhow::Result<()> {
        Ok(PostgresMap::new(self, spec)?.delete()?)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        let maps =
            writes.iter().map(|(spec, _)| PostgresMap::new(self, spec)).collect::<Result<Vec<_>, _>>()?;
        let writes = maps.iter().zip(writes.iter().map(|(_, write)| write)).collect();
        Ok(write::apply(&self.pool, writes)?)
    }
}

impl fmt::Debug for PostgresStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresStore").field("location", &self.location()).finish_non_exhaustive()
    }
}
