//! The flags that every job takes, and the `Config` that they stand for.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::value_parser;

use super::serving::Serving;
use super::store::store_at;
use crate::Config;
use crate::server::ServerConfig;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// Somebody waits for a bounded run, so it must end. In seconds.
const BOUNDED_OUTAGE: u64 = 60;

/// The command's flags for stores, workers, batches, serving and clusters. It takes no positional argument.
///
/// ```
/// use clap::Parser;
///
/// #[derive(Parser)]
/// struct Options {
///     /// The least amount that counts
///     #[arg(long)]
///     least: u64,
///     #[command(flatten)]
///     job: leister::cli::Flags,
/// }
///
/// let options = Options::parse_from(["orders", "--least", "5", "--workers", "2", "--serve"]);
/// assert!(options.least == 5 && options.job.serve);
/// ```
#[derive(clap::Parser)]
#[command(about = None, long_about = None)]
#[group(id = "leister-flags")]
#[command(group = clap::ArgGroup::new("shared").multiple(true))]
pub struct Flags {
    /// Keep the state in this folder, and resume from it
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Keep the state at redis://…, postgres://…, mongodb://… or cassandra://…, and resume from there
    #[arg(long, value_name = "URL", conflicts_with = "data_dir", group = "shared")]
    pub store: Option<String>,
    /// Keep every commit at file://… or s3://…, and resume from there. --data-dir is then a cache, which may be lost
    #[arg(long, value_name = "URL", group = "shared")]
    pub checkpoints: Option<String>,
    /// Keep commits this long, for `leister checkpoints --go-back` [default: the last 64 writes or so]
    #[arg(long, value_name = "SECONDS", requires = "checkpoints")]
    checkpoint_retention: Option<u64>,
    /// Worker threads [default: the number of cores]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// The most lines in one batch [default: adaptive]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    batch_lines: Option<u32>,
    /// Wait until the run that writes to the store stops, or has been silent this long
    #[arg(long, value_name = "SECONDS", requires = "shared")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "10")]
    #[arg(value_parser = value_parser!(u64).range(2..=YEAR.as_secs()))]
    standby: Option<u64>,
    /// Give up once a store, a full disk or the input has failed for this long [default: 60; none with --serve]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=YEAR.as_secs()))]
    max_outage: Option<u64>,
    /// Follow the input and answer queries until SIGINT or SIGTERM
    #[arg(long, help_heading = "Serving")]
    pub serve: bool,
    #[command(flatten)]
    pub(super) serving: Serving,
    /// The address of every process, the same in each. The secret is in $LEISTER_CLUSTER_SECRET
    #[arg(long, value_name = "ADDR,ADDR", value_delimiter = ',', help_heading = "Cluster")]
    #[arg(requires_all = ["shared", "process"], conflicts_with = "standby")]
    cluster: Vec<String>,
    /// Which of them this is, from 0. Process 0 prints and serves
    #[arg(long, value_name = "I", requires = "cluster", help_heading = "Cluster")]
    process: Option<usize>,
    /// Serve at --http in the other processes too
    #[arg(long, requires_all = ["cluster", "serve"], help_heading = "Cluster")]
    http_everywhere: bool,
    /// Listen for peers here, and share the job with all processes that have the same --checkpoints and
    /// $LEISTER_CLUSTER_SECRET. Any may come or go
    #[arg(long, value_name = "ADDR", conflicts_with_all = ["cluster", "standby"], help_heading = "Cluster")]
    join: Option<String>,
}

impl Flags {
    /// Reads the process's arguments. It exits after `--help`, and with 2 after a wrong flag.
    pub fn parse() -> Self {
        clap::Parser::parse()
    }

    /// Whether this process prints and serves. With `--cluster`, only process 0 does.
    #[doc(hidden)]
    pub fn leads(&self) -> bool {
        self.process.unwrap_or(0) == 0
    }

    /// The server's settings if this process serves, so that a program can [bind](ServerConfig::bind) a further port.
    #[doc(hidden)]
    pub fn server_config(&self) -> anyhow::Result<Option<ServerConfig>> {
        self.server(None)
    }

    /// The settings that they stand for, but for the server.
    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = match (&self.data_dir, &self.store) {
            (Some(dir), _) => Config::new().data_dir(dir),
            (_, Some(url)) => Config::new().store(store_at(url)?),
            _ => Config::new(),
        };
        if let Some(url) = &self.checkpoints {
            let retention = Duration::from_secs(self.checkpoint_retention.unwrap_or(0));
            config = config.checkpoints(url).checkpoint_retention(retention);
        }
        if let Some(workers) = self.workers {
            config = config.workers(workers.into());
        }
        if let Some(lines) = self.batch_lines {
            config = config.batch_records(lines as usize);
        }
        if let Some(seconds) = self.standby {
            config = config.standby(Duration::from_secs(seconds));
        }
        if let Some(seconds) = self.max_outage.or((!self.serve).then_some(BOUNDED_OUTAGE)) {
            config = config.max_outage(Duration::from_secs(seconds));
        }
        if let Some(index) = self.process {
            let addresses = self.cluster.iter().map(|address| address.trim());
            config = config.cluster(addresses, index).cluster_secret(secret("--cluster")?);
        }
        if let Some(address) = &self.join {
            config = config.join(address).cluster_secret(secret("--join")?);
        }
        // A bounded run's only query is for its result, which takes as long as the table is large.
        Ok(if self.serve { config } else { config.query_timeout(YEAR) })
    }

    /// `None` if this process serves nothing.
    pub(super) fn server(&self, default_thrift: Option<&str>) -> anyhow::Result<Option<ServerConfig>> {
        let serves = self.serve && (self.leads() || self.http_everywhere);
        serves.then(|| self.serving.config(self.leads(), default_thrift)).transpose()
    }
}

fn secret(flag: &str) -> anyhow::Result<Vec<u8>> {
    let secret = std::env::var_os("LEISTER_CLUSTER_SECRET")
        .with_context(|| format!("{flag} needs LEISTER_CLUSTER_SECRET, set to the same in every process"))?;
    Ok(secret.into_encoded_bytes())
}
