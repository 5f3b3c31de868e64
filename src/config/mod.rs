mod membership;
mod observing;
mod settings;

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

pub(crate) use membership::{MAX_PROCESSES, Membership};
pub(crate) use settings::{Settings, Shows};

use crate::store::Store;
use crate::{Error, ErrorKind};

/// Where and how a topology runs. Every setting has a default, and by default nothing is kept.
#[derive(Clone, Default)]
#[must_use]
pub struct Config {
    pub(crate) settings: Settings,
    pub(crate) store: Option<Arc<dyn Store>>,
    pub(crate) wire_codecs: Vec<leister_dsl::__private::WireCodec>,
    pub(crate) cluster: Option<Membership>,
    #[cfg(feature = "embedded")]
    pub(crate) data_dir: Option<std::path::PathBuf>,
    /// The URL of the object store.
    pub(crate) checkpoints: Option<String>,
    #[cfg(feature = "checkpoints")]
    pub(crate) checkpoint_retention: Duration,
    #[cfg(feature = "server")]
    pub(crate) server: crate::server::ServerConfig,
}

pub(crate) fn not_for_clusters(store: &dyn fmt::Display) -> Error {
    let message = format!(
        "a cluster cannot use {store}, which only one process can reach; keep the log and every state in a shared \
         store, such as Redis or PostgreSQL"
    );
    Error::new(ErrorKind::Config, message)
}

/// Defines setters that each replace one of the [`Settings`].
macro_rules! setters {
    ($($(#[$attribute:meta])* $name:ident($value:ident: $type:ty) $(as $wrap:ident)?;)*) => {$(
        $(#[$attribute])*
        pub fn $name(mut self, $value: $type) -> Self {
            self.settings.$name = $($wrap)?($value);
            self
        }
    )*};
}

#[allow(unused_parens)]
impl Config {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The folder of the embedded store, which is created if need be. It holds the embedded states and, unless
    /// [`store`](Self::store) says otherwise, the batch log.
    #[cfg(feature = "embedded")]
    pub fn data_dir(mut self, dir: impl Into<std::path::PathBuf>) -> Self {
        self.data_dir = Some(dir.into());
        self
    }

    /// Keeps every commit in an object store: `file:///PATH`, or with the feature `s3`, `s3://BUCKET/PREFIX`. The
    /// [`data_dir`](Self::data_dir) is then a cache, which may be lost; without one, the cache is in memory.
    ///
    /// If the checkpoints are empty, a job that is in the [`store`](Self::store) or the `data_dir` moves to them.
    #[cfg(feature = "checkpoints")]
    pub fn checkpoints(mut self, url: impl Into<String>) -> Self {
        self.checkpoints = Some(url.into());
        self
    }

    /// How long the checkpoints keep a commit that can be [gone back to](crate::checkpoints). By default they keep only
    /// the last 64 writes or so.
    #[cfg(feature = "checkpoints")]
    pub fn checkpoint_retention(mut self, time: Duration) -> Self {
        self.checkpoint_retention = time;
        self
    }

    /// The store of the batch log, and of every state that is kept `with_log()`.
    pub fn store(mut self, store: impl Store) -> Self {
        self.store = Some(Arc::new(store));
        self
    }

    /// Serves DRPC, metrics and the dashboard over HTTP at this address.
    #[cfg(feature = "server")]
    pub fn http(mut self, address: impl Into<String>) -> Self {
        self.server = self.server.http(address);
        self
    }

    /// Replaces every server setting, the HTTP address included.
    #[cfg(feature = "server")]
    pub fn server(mut self, server: crate::server::ServerConfig) -> Self {
        self.server = server;
        self
    }

    /// Runs as process `index` of a cluster. Every process runs the same program with the same `addresses`, workers
    /// and [`cluster_secret`](Self::cluster_secret), on a [`store`](Self::store) that all can reach.
    ///
    /// `start` returns at once, and the job begins when all processes have met. Each answers queries. Process 0
    /// coordinates and runs the sinks. When it stops cleanly, so do the others.
    pub fn cluster(mut self, addresses: impl IntoIterator<Item = impl Into<String>>, index: usize) -> Self {
        let addresses: Vec<String> = addresses.into_iter().map(Into::into).collect();
        self.settings.process = index;
        self.settings.processes = addresses.len();
        self.cluster.get_or_insert_default().addresses = addresses;
        self
    }

    /// Shares the job with every process that has the same [`checkpoints`](Self::checkpoints), program, workers and
    /// [`cluster_secret`](Self::cluster_secret). This one listens at `address`, a `HOST:PORT` that the others can call.
    ///
    /// `start` returns at once. Any process may come, stop or die, and the rest carry on. Each answers queries.
    #[cfg(feature = "checkpoints")]
    pub fn join(mut self, address: impl Into<String>) -> Self {
        self.settings.joins = true;
        self.cluster.get_or_insert_default().join = Some(address.into());
        self
    }

    /// What the traffic of a cluster is encrypted and signed under: at least 16 bytes, and best random.
    pub fn cluster_secret(mut self, secret: impl Into<Vec<u8>>) -> Self {
        self.cluster.get_or_insert_default().secret = secret.into();
        self
    }

    /// Where this process listens for the others, if that is not its own address in the cluster, as behind a proxy.
    pub fn cluster_listen(mut self, address: impl Into<String>) -> Self {
        self.settings.listen = Some(address.into());
        self
    }

    pub(crate) fn check(&self) -> Result<(), Error> {
        self.settings.check()?;
        let Some(cluster) = &self.cluster else { return Ok(()) };
        cluster.check(self.settings.process, self.checkpoints.is_some())?;
        #[cfg(feature = "embedded")]
        if self.data_dir.is_some() && self.settings.processes > 1 && self.checkpoints.is_none() {
            return Err(not_for_clusters(&"the embedded store"));
        }
        if self.settings.standby.is_some() && (self.settings.processes > 1 || self.settings.joins) {
            return Err(Error::new(
                ErrorKind::Config,
                "a cluster has no standby; have a supervisor restart its processes",
            ));
        }
        Ok(())
    }

    setters! {
        /// How long a process of a cluster waits for the others before it gives up. The default is 5 minutes.
        peer_timeout(timeout: Duration);

        /// Worker threads, from 1 to 256. The default is the number of cores.
        workers(count: usize);

        /// How many batches may be open at once, from 1 to 1,024. The default is 4.
        #[doc(alias = "topology.max.spout.pending")]
        max_pending(batches: usize);

        /// The most records in a batch. The default is 16,777,216; below that, [`batch_time`](Self::batch_time) decides.
        batch_records(records: usize);

        /// About the most input in a batch, for spouts that know its size. The default is 64 MiB.
        batch_bytes(bytes: usize);

        /// How long a batch should take when there is a backlog. The default is 200 ms. It is no delay: input is
        /// taken as soon as it arrives. Behind a slow store, batches grow past it to spread the cost of a commit.
        batch_time(time: Duration);

        /// How long the oldest batch may be in processing before its workers are abandoned and it is tried again.
        /// The default is 60 s.
        #[doc(alias = "topology.message.timeout.secs")]
        batch_timeout(timeout: Duration);

        /// How often a batch that fails is tried again before the topology stops. The default is 5.
        max_retries(retries: u32);

        /// The wait before the first retry. It doubles each time, up to 5 s. The default is 50 ms.
        retry_backoff(wait: Duration);

        /// Stops the topology once a store, spout or sink has been unreachable this long. The default is never.
        max_outage(outage: Duration) as Some;

        /// About how much memory the states' caches take in all, the embedded store's included. The default is 1 GiB.
        cache_bytes(bytes: usize);

        /// A query's deadline. The default is 30 s.
        query_timeout(timeout: Duration);

        /// How many queries may wait or run at once; more are turned away. The default is 4,096.
        max_queued_queries(queries: usize);

        /// The longest JSON reply. The default is 16 MiB.
        max_reply_bytes(bytes: usize);

        /// Commits by the general path even where one transaction would do. It is slower, and meant for tests.
        general_path(general: bool);

        /// Serializes every tuple that is exchanged, as a cluster would, to find types that do not survive it.
        encode_exchanges(encode: bool);

        /// Waits, instead of taking over, while another run writes to the log: until it stops, or has been silent this
        /// long (at least 2 s). `start` then returns at once, and queries wait.
        standby(silence: Duration) as Some;
    }
}

impl fmt::Debug for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let store = self.store.as_ref().map(|store| store.location());
        f.debug_struct("Config")
            .field("settings", &self.settings)
            .field("store", &store)
            .finish_non_exhaustive()
    }
}
