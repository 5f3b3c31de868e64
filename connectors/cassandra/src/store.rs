use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_core::journal::Journaled;
use leister_core::remote::{check_writable, clamp_timeout};
use leister_core::store::{BackingMap, Capabilities, MapSpec, Store};

use crate::client::Client;
use crate::settings::Settings;
use crate::table::Map;

/// A [`Store`] in Cassandra, whose states are tables that CQL can read.
///
/// Commits take the general path. Clones share their connections.
///
/// ```
/// use leister::store::{CassandraStore, Store};
///
/// let store = CassandraStore::new("cassandra://app:secret@127.0.0.1/shop")?;
/// assert_eq!(store.location(), "cassandra://127.0.0.1:9042/shop");
/// # Ok::<(), leister::Error>(())
/// ```
#[derive(Clone)]
pub struct CassandraStore {
    client: Arc<Client>,
}

impl CassandraStore {
    /// The store at `cassandra://[user:password@]host[:port][,host…]/keyspace[?option=value&…]`. The keyspace must
    /// exist. The options are `tls`, `ca_file`, `cert_file`, `key_file` and `datacenter`. It connects when it is first
    /// used.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        Ok(Self { client: Arc::new(Client::new(Settings::parse(url.as_ref().trim())?)) })
    }

    /// How long to wait for a connection or a statement: from 1 ms to a day, and 30 s by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        let settings = Settings { timeout: clamp_timeout(timeout), ..self.client.settings.clone() };
        Self { client: Arc::new(Client::new(settings)) }
    }
}

impl Store for CassandraStore {
    fn location(&self) -> String {
        self.client.location.clone()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.durable = true;
        capabilities.shared = true;
        capabilities.fencing = true;
        capabilities
    }

    fn open(&self, spec: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        let map = Map::new(&self.client, spec)?;
        map.prepare().map_err(Error::from)?;
        Ok(Arc::new(Journaled(map)))
    }

    fn delete(&self, spec: &MapSpec) -> anyhow::Result<()> {
        check_writable(spec)?;
        Ok(Map::new(&self.client, spec)?.delete().map_err(Error::from)?)
    }
}

impl fmt::Debug for CassandraStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("CassandraStore").field("location", &self.client.location).finish_non_exhaustive()
    }
}
