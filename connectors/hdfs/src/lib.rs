//! HDFS for Leister's spout and sink, with no JVM.
//!
//! A job depends on `leister` with the feature `hdfs`, which re-exports this.

mod connection;
mod errors;
mod listing;
mod settings;
mod storage;
mod upload;

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote::{clamp_timeout, config_error};
use leister_lake::Place;

use settings::{Login, Settings};
use storage::FileSystem;

/// The place that an `hdfs://` URL names, with all settings from the environment.
pub fn place(url: &str) -> Result<Place, Error> {
    Hdfs::new().place(url)
}

/// How to reach HDFS. By default it goes by the site files in `HADOOP_CONF_DIR`, and by the usual Kerberos ticket or
/// client keytab.
///
/// ```
/// use leister::lake::Hdfs;
/// use leister::sink::ObjectSink;
/// use leister::spout::ObjectSpout;
///
/// let hdfs = Hdfs::new().keytab("etl@EXAMPLE.COM", "/etc/etl.keytab");
/// let spout = ObjectSpout::lines(hdfs.place("hdfs://warehouse/logs/*.gz")?);
/// let sink = ObjectSink::<String>::json_lines(hdfs.place("hdfs://warehouse/errors")?);
/// # Ok::<(), leister::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct Hdfs(Settings);

impl Hdfs {
    /// The default settings.
    pub fn new() -> Self {
        Self::default()
    }

    /// Reads `core-site.xml` and `hdfs-site.xml` from this folder.
    #[must_use]
    pub fn config_dir(self, folder: impl Into<PathBuf>) -> Self {
        Self(Settings { config_dir: Some(folder.into()), ..self.0 })
    }

    /// Overrides a Hadoop property, such as `dfs.replication`.
    #[must_use]
    pub fn property(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.0.properties.push((name.into(), value.into()));
        self
    }

    /// Acts as this user. With Kerberos, the principal must be allowed to be that user's proxy.
    #[must_use]
    pub fn user(self, name: &str) -> Self {
        Self(Settings { user: Some(name.to_owned()), ..self.0 })
    }

    /// Logs in to Kerberos with a keytab, and again whenever the ticket has expired.
    #[must_use]
    pub fn keytab(self, principal: &str, file: impl Into<PathBuf>) -> Self {
        Self(Settings { login: Some((principal.to_owned(), Login::Keytab(file.into()))), ..self.0 })
    }

    /// Takes Kerberos tickets from a cache, such as `FILE:/run/etl/tickets`, which something else must keep fresh.
    #[must_use]
    pub fn ticket_cache(self, principal: &str, cache: &str) -> Self {
        Self(Settings { login: Some((principal.to_owned(), Login::Cache(cache.to_owned()))), ..self.0 })
    }

    /// How long a call may take before it counts as an outage. The default is 30 seconds. A name node gets a third of
    /// that before the other one is tried.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self(Settings { timeout: Some(clamp_timeout(timeout)), ..self.0 })
    }

    /// The place at `hdfs://nameservice/path`, `hdfs://host:port/path`, or `hdfs:///path` in `fs.defaultFS`. The path
    /// is taken as it is, with no `%` escapes. Nothing is contacted yet.
    pub fn place(&self, url: &str) -> Result<Place, Error> {
        let rest = url.split_once("://").filter(|(scheme, _)| scheme.eq_ignore_ascii_case("hdfs"));
        let (_, rest) = rest.ok_or_else(|| config_error("a URL for HDFS starts with `hdfs://`"))?;
        let (authority, path) = rest.split_once('/').unwrap_or((rest, ""));
        let is_host = |character: char| character.is_alphanumeric() || "-._:[]".contains(character);
        let port = authority.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.ends_with(']'));
        if !authority.chars().all(is_host) || port.is_some_and(|port| port.parse::<u16>().is_err()) {
            return Err(config_error(
                "an `hdfs://` URL has a host and perhaps a port, and no user or password",
            ));
        }
        let segments = Vec::from_iter(path.split('/').filter(|segment| !segment.is_empty()));
        if segments.iter().any(|segment| matches!(*segment, "." | "..") || segment.contains(':')) {
            return Err(config_error("a path in HDFS cannot have `.`, `..` or a colon"));
        }
        let path = segments.join("/") + if path.ends_with('/') { "/" } else { "" };
        Ok(Place::new(Arc::new(FileSystem::new(self.0.clone(), authority)), &path))
    }
}

/// Properties may hold secrets.
impl fmt::Debug for Hdfs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Hdfs").field("config_dir", &self.0.config_dir).finish_non_exhaustive()
    }
}
