use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_core::journal::Journaled;
use leister_core::remote::{check_writable, clamp_timeout};
use leister_core::store::{BackingMap, Capabilities, MapSpec, Store, Write};

use crate::client::Client;
use crate::collection::Collection;
use crate::write;

/// A [`Store`] in MongoDB, whose states are collections that its shell can read and query.
///
/// A topology whose log and states are all here commits each batch in one transaction, so the server must be in a
/// replica set. Clones share their connections.
///
/// ```
/// use leister::store::{MongoStore, Store};
///
/// let store = MongoStore::new("mongodb://app:secret@127.0.0.1:27017/shop?authSource=admin")?;
/// assert_eq!(store.location(), "mongodb://127.0.0.1:27017/shop");
/// # Ok::<(), leister::Error>(())
/// ```
#[derive(Clone)]
pub struct MongoStore {
    client: Arc<Client>,
}

impl MongoStore {
    /// The store at a `mongodb://` or `mongodb+srv://` connection string, which must name a database. It connects when
    /// it is first used.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        Ok(Self { client: Arc::new(Client::new(url.as_ref().trim())?) })
    }

    /// How long to wait for a command: from 1 ms to a day, and 30 s by default.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { client: Arc::new(self.client.with_timeout(clamp_timeout(timeout))) }
    }
}

impl Store for MongoStore {
    fn location(&self) -> String {
        self.client.location.clone()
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
        let collection = Collection::new(&self.client, spec)?;
        collection.prepare().map_err(Error::from)?;
        Ok(Arc::new(Journaled(collection)))
    }

    fn delete(&self, spec: &MapSpec) -> anyhow::Result<()> {
        check_writable(spec)?;
        Ok(Collection::new(&self.client, spec)?.delete().map_err(Error::from)?)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        let mut maps = Vec::new();
        for (spec, write) in writes {
            let map = Journaled(Collection::new(&self.client, spec)?);
            let rows = [map.rows(write)?];
            maps.push((map.0, *write, rows));
        }
        let shares = maps.iter().map(|(collection, write, rows)| {
            let mut write = *write;
            write.changes = rows;
            collection.share(write)
        });
        Ok(write::commit(&self.client, &Vec::from_iter(shares)).map_err(Error::from)?)
    }
}

impl fmt::Debug for MongoStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("MongoStore").field("location", &self.client.location).finish_non_exhaustive()
    }
}
