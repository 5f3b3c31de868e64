//! The store, and its settings.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote;
use leister_core::store::{BackingMap, Capabilities, MapSpec, Store};

use crate::layout::RedisLayout;
use crate::map::RedisMap;
use crate::options::Options;
use crate::route::Router;
use crate::settings::Settings;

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
    /// The store at `redis://[user][:password@]host[:port][/database]` or `redis+unix:///path`, or behind the
    /// sentinels at `redis+sentinel://[user][:password@]host[:port][,host…]/name[/database]`. With `rediss` for
    /// `redis`, it uses TLS. It connects when it is first used.
    ///
    /// Options follow a `?`: `ca_file`, `cert_file`, `key_file`, `wait_for_replicas`, `sentinel_user` and
    /// `sentinel_password`.
    pub fn new(url: impl AsRef<str>) -> Result<Self, Error> {
        let options = Options {
            router: Router::new(Settings::parse(url.as_ref().trim())?),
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
    pub fn timeout(self, timeout: Duration) -> Self {
        self.with(|settings| settings.timeout = remote::clamp_timeout(timeout))
    }

    /// Trusts the authorities in this PEM file instead of the system's. The URL must ask for TLS.
    #[must_use]
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.ca_file = Some(path.into()))
    }

    /// Shows this certificate to servers and sentinels. Both files are in PEM form, and may be the same one. The URL
    /// must ask for TLS.
    #[must_use]
    pub fn client_certificate(self, cert_file: impl Into<PathBuf>, key_file: impl Into<PathBuf>) -> Self {
        self.with(|settings| settings.identity = Some((cert_file.into(), key_file.into())))
    }

    /// How many replicas must have a write before it counts. The default is all that are up with Sentinel, and
    /// otherwise none. With fewer than all, a failover can lose commits, which stops the job.
    #[must_use]
    pub fn wait_for_replicas(self, replicas: usize) -> Self {
        self.with(|settings| settings.replicas = Some(replicas))
    }

    fn with(mut self, change: impl FnOnce(&mut Settings)) -> Self {
        let mut settings = Settings::clone(&self.options.router.settings);
        change(&mut settings);
        self.options.router = Router::new(settings);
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
        remote::check_writable(map)?;
        Ok(RedisMap::delete(&self.options, map)?)
    }
}

impl fmt::Debug for RedisStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RedisStore").field("location", &self.location()).finish_non_exhaustive()
    }
}
