//! The user's choices, and the client that they make.

use std::path::PathBuf;
use std::time::Duration;

use hdfs_native::{Client, ClientBuilder};
use leister_core::Error;
use leister_core::remote::{DEFAULT_TIMEOUT, config_error};

/// Where a name node listens if nothing says otherwise.
const DEFAULT_PORT: u16 = 8020;

const ACTIVE_ONLY: &str = "org.apache.hadoop.hdfs.server.namenode.ha.ConfiguredFailoverProxyProvider";

#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub config_dir: Option<PathBuf>,
    pub properties: Vec<(String, String)>,
    pub user: Option<String>,
    /// With the principal.
    pub login: Option<(String, Login)>,
    pub timeout: Option<Duration>,
}

#[derive(Clone)]
pub(crate) enum Login {
    Keytab(PathBuf),
    Cache(String),
}

impl Settings {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// It must be called inside the runtime that the client is to use.
    pub fn client(&self, authority: &str) -> Result<Client, Error> {
        let config_dir =
            self.config_dir.clone().or_else(|| std::env::var_os("HADOOP_CONF_DIR").map(PathBuf::from));
        if let Some(folder) = config_dir.filter(|folder| !folder.as_os_str().is_empty() && !folder.is_dir()) {
            return Err(config_error(format_args!(
                "Hadoop's configuration folder {} does not exist",
                folder.display()
            )));
        }
        if let Some((_, Login::Keytab(file))) = &self.login {
            let opened = std::fs::File::open(file);
            opened.map_err(|cause| {
                config_error(format_args!("the keytab {} cannot be read: {cause}", file.display()))
            })?;
        }
        // A name with no port is a name service, or else a host.
        let built = self.builder(authority).build();
        let built = built
            .or_else(|cause| self.builder(&format!("{authority}:{DEFAULT_PORT}")).build().or(Err(cause)));
        built.map_err(|cause| config_error(format_args!("{cause}; check the URL and `HADOOP_CONF_DIR`")))
    }

    fn builder(&self, authority: &str) -> ClientBuilder {
        let patience = (self.timeout() / 3).as_millis().max(1).to_string();
        let own = [
            // A node that hangs must be given up in time to try another.
            ("ipc.client.connect.timeout", &*patience),
            ("ipc.client.rpc-timeout.ms", &patience),
            ("dfs.client.socket-timeout", &patience),
            // The job waits out a longer outage, and can then say what it is.
            ("dfs.client.failover.max.attempts", "5"),
            ("dfs.client.failover.sleep.base.millis", "50"),
            // An observer may not have what another process has just written.
            (&format!("dfs.client.failover.proxy.provider.{authority}"), ACTIVE_ONLY),
        ];
        let chosen = self.properties.iter().map(|(property, value)| (&**property, &**value));
        let mut builder = ClientBuilder::new()
            .with_url(format!("hdfs://{authority}/"))
            .with_config(own.into_iter().chain(chosen));
        if let Some(folder) = &self.config_dir {
            builder = builder.with_config_dir(folder.to_string_lossy());
        }
        if let Some(user) = &self.user {
            builder = builder.with_user(user);
        }
        match &self.login {
            None => builder,
            Some((principal, Login::Keytab(file))) => {
                builder.with_kerberos_principal(principal).with_kerberos_keytab(file.to_string_lossy())
            }
            Some((principal, Login::Cache(cache))) => {
                builder.with_kerberos_principal(principal).with_kerberos_cache(cache)
            }
        }
    }
}
