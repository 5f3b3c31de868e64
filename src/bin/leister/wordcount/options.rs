//! The flags of `wordcount`, and the `Config` that they stand for.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::{ArgGroup, Args, ValueEnum, value_parser};
use leister::prelude::*;
use leister::server::ServerConfig;
use leister::state::StateSpec;

const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// Somebody waits for a bounded run, so it must end. In seconds.
const BOUNDED_OUTAGE: u64 = 60;

#[derive(Args)]
pub struct Options {
    /// Files, folders, globs, `-` or kafka://HOST:PORT/TOPIC [default: standard input]
    #[arg(value_name = "PATH")]
    pub paths: Vec<PathBuf>,
    /// Keep the counts in this folder, and resume from it
    #[arg(long, value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
    /// Keep the counts at redis://… or postgres://…, and resume from there
    #[arg(long, value_name = "URL", conflicts_with = "data_dir")]
    pub store: Option<String>,
    /// How the counts survive a failed batch
    #[arg(long, value_name = "KIND", default_value = "opaque")]
    pub state: Kind,
    /// Worker threads [default: the number of cores]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=256))]
    workers: Option<u16>,
    /// The most lines in one batch [default: adaptive]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    batch_lines: Option<u32>,
    /// Print only the first N words
    #[arg(long, value_name = "N", conflicts_with = "serve")]
    pub top: Option<usize>,
    /// Split at Unicode word boundaries, and lower-case
    #[arg(long)]
    pub normalize: bool,
    /// The encoding of input that has no byte-order mark
    #[arg(long, value_name = "NAME", default_value = "utf-8")]
    pub encoding: String,
    /// Wait until the run that writes to the store stops, or has been silent this long
    #[arg(long, value_name = "SECONDS", requires = "store", conflicts_with = "data_dir")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "10")]
    #[arg(value_parser = value_parser!(u64).range(2..=YEAR.as_secs()))]
    standby: Option<u64>,
    /// Give up once a store, a full disk or the input has failed for this long [default: 60; none with --serve]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u64).range(1..=YEAR.as_secs()))]
    max_outage: Option<u64>,
    /// Follow the input and answer queries until SIGINT or SIGTERM
    #[arg(long, help_heading = "Serving")]
    pub serve: bool,
    #[command(flatten, next_help_heading = "Serving")]
    server: Server,
    /// The address of every process, the same in each. The secret is in $LEISTER_CLUSTER_SECRET
    #[arg(long, value_name = "ADDR,ADDR", value_delimiter = ',', help_heading = "Cluster")]
    #[arg(requires_all = ["store", "process"], conflicts_with_all = ["data_dir", "standby"])]
    cluster: Vec<String>,
    /// Which of them this is, from 0. Process 0 prints and serves
    #[arg(long, value_name = "I", requires = "cluster", help_heading = "Cluster")]
    process: Option<usize>,
    /// Serve health checks and metrics at --http in the other processes too
    #[arg(long, requires_all = ["cluster", "serve"], help_heading = "Cluster")]
    http_everywhere: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Kind {
    Opaque,
    Transactional,
    NonTransactional,
}

#[derive(Args)]
#[command(group(ArgGroup::new("serving").multiple(true).requires("serve")
    .args(["http", "thrift", "token_file", "tls_cert", "allow_unauthenticated", "allow_host"])))]
struct Server {
    /// Where to serve HTTP, or `off` [default: 127.0.0.1:3774]
    #[arg(long, value_name = "ADDR")]
    http: Option<String>,
    /// Where to serve Storm's Thrift protocol, or `off` [default: 127.0.0.1:3772; off if there is a token]
    #[arg(long, value_name = "ADDR")]
    thrift: Option<String>,
    /// A file with the token that HTTP clients must send [default: $LEISTER_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// Serve HTTPS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM key of that certificate
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Let a port that no token guards listen off loopback
    #[arg(long)]
    allow_unauthenticated: bool,
    /// Without a token, accept this name in the Host header too
    #[arg(long, value_name = "NAME")]
    allow_host: Vec<String>,
}

impl Options {
    pub fn config(&self) -> anyhow::Result<Config> {
        let mut config = match (&self.data_dir, &self.store) {
            (Some(dir), _) => Config::new().data_dir(dir),
            (_, Some(url)) => Config::new().store(crate::store::at(url)?),
            _ => Config::new(),
        };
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
            let secret = std::env::var_os("LEISTER_CLUSTER_SECRET")
                .context("--cluster needs LEISTER_CLUSTER_SECRET, set to the same in every process")?;
            let addresses = self.cluster.iter().map(|address| address.trim());
            config = config.cluster(addresses, index).cluster_secret(secret.into_encoded_bytes());
        }
        Ok(match self.serve {
            true if self.leads() || self.http_everywhere => {
                config.server(self.server.config(self.leads())?).show_data_on_loopback()
            }
            true => config,
            // The only query is for the result, which takes as long as the table is large.
            false => config.query_timeout(YEAR),
        })
    }

    /// Whether this process prints and serves.
    pub fn leads(&self) -> bool {
        self.process.unwrap_or(0) == 0
    }

    pub fn serves_tls(&self) -> bool {
        self.server.tls_cert.is_some()
    }
}

impl Kind {
    pub fn spec(self) -> StateSpec {
        match self {
            Self::Opaque => Opaque::with_log(),
            Self::Transactional => Transactional::with_log(),
            Self::NonTransactional => NonTransactional::with_log(),
        }
    }
}

impl Server {
    fn config(&self, answers_queries: bool) -> anyhow::Result<ServerConfig> {
        let (mut server, guarded) = match (&self.token_file, std::env::var_os("LEISTER_TOKEN")) {
            (Some(file), _) => (ServerConfig::new().token_file(file), true),
            (None, Some(token)) => (ServerConfig::new().token(token.to_string_lossy()), true),
            (None, None) => (ServerConfig::new(), false),
        };
        match self.http.as_deref().unwrap_or("127.0.0.1:3774") {
            "off" => {}
            address => server = server.http(address),
        }
        // Thrift carries no token, so left on it would be a way around one.
        match self.thrift.as_deref().unwrap_or(if guarded { "off" } else { "127.0.0.1:3772" }) {
            address if address != "off" && answers_queries => server = server.thrift(address),
            _ => {}
        }
        if self.allow_unauthenticated {
            server = server.allow_unauthenticated();
        }
        server = self.allow_host.iter().fold(server, ServerConfig::allow_host);
        match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            #[cfg(feature = "tls")]
            Some((certificates, key)) => Ok(server.tls(certificates, key)),
            #[cfg(not(feature = "tls"))]
            Some(_) => Err(crate::features::missing("tls")),
            None => Ok(server),
        }
    }
}
