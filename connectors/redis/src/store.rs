//! The store, and its settings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote::{self, config_error};
use leister_core::store::{BackingMap, Capabilities, MapSpec, Store};
use redis::IntoConnectionInfo;

use crate::connection::Settings;
use crate::layout::RedisLayout;
use crate::map::RedisMap;
use crate::options::Options;
use crate::pool::Pool;

/// A [`Store`] in Redis, whose states other programs read as Storm's JSON.
///
/// The state `counts` is the hash `leister:counts`. The server must not evict keys, and a commit is as
/// durable as its `appendfsync` setting makes it. Clones share their connections.
///
/// ```
/// use leister::store::{RedisStore, Store};
///
/// let store = RedisStore::new("redis://:secret@127.0.0.1:6379/2")?.prefix("shop:");
/// assert_eq!(store.location(), "redis://127.0.0.1:6379/2 (prefix \"shop:\")");
/// # Ok::<(), leister::Error>(())
/// ```
#[derive(Clone)]
pub struct RedisStore {
    options: Options,
}

impl RedisStore {
    /// The store at `redis://[user][:password@]host[:port][/database]`, or `rediss://…` for TLS, or
    /// `redis+unix:///path`. It connects when it is first used.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        let url = url.as_ref().trim();
        remote::check_credentials(url)?;
        let server = url.into_connection_info().map_err(|error| {
            config_error(format_args!("{error}; write redis://[user][:password@]host[:port][/database]"))
        })?;
        let settings = Settings { server, timeout: remote::DEFAULT_TIMEOUT, ca_file: None };
        let options = Options {
            pool: Pool::new(settings),
            prefix: "leister:".to_owned(),
            layout: RedisLayout::default(),
            string_keys: BTreeMap::new(),
        };
        Ok(Self { options })
    }

    /// What the name of every Redis key starts with. The default is `leister:`.
    #[must_use]
    pub fn prefix(mut self, prefix: impl Into<String>) -> Self {
        self.options.prefix = prefix.into();
        self
    }

    /// How values are written. Either layout reads what the other wrote.
    #[must_use]
    pub fn layout(mut self, layout: RedisLayout) -> Self {
        self.options.layout = layout;
        self
    }

    /// Keeps `state` as one Redis string for each key, named `key_prefix` and then the key, instead of in a
    /// hash. An empty `key_prefix` is Storm's default.
    ///
    /// The state owns every string whose name starts with `key_prefix`, and deletes them when it is deleted.
    #[must_use]
    pub fn string_keys(mut self, state: impl Into<String>, key_prefix: impl Into<String>) -> Self {
        self.options.string_keys.insert(state.into(), key_prefix.into());
        self
    }

    /// How long to wait for a connection or a reply: from 1 ms to a day, and 30 s by default.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        let settings =
            Settings { timeout: remote::clamp_timeout(timeout), ..self.options.pool.settings.clone() };
        self.options.pool = Pool::new(settings);
        self
    }

    /// Trusts the authorities in this PEM file instead of the system's. The URL must be `rediss://`.
    #[must_use]
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        let settings = Settings { ca_file: Some(path.into()), ..self.options.pool.settings.clone() };
        self.options.pool = Pool::new(settings);
        self
    }
}

impl Store for RedisStore {
    fn location(&self) -> String {
        self.options.location()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.durable = true;
        capabilities.shared = true;
        capabilities.fencing = true;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        Ok(Arc::new(RedisMap::open(&self.options, map)?))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        Ok(RedisMap::delete(&self.options, map)?)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("location", &self.location()).finish_non_exhaustive()
    }
}
