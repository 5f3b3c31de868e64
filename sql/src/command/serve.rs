//! What `--serve` adds to a run.

use std::sync::Arc;
use std::time::Duration;

use clap::value_parser;
use leister::cli::{Flags, note};
use leister::server::{Port, ServerConfig};
use leister::{Client, Config};
use tokio::runtime::Runtime;

use crate::postgres;
use crate::read::{Limits, Reader, Service};

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
#[group(id = "sql-serving", multiple = true, requires = "serve")]
pub(super) struct Options {
    /// Where to answer PostgreSQL clients, or `off`. The token is the password [default: 127.0.0.1:3775]
    #[arg(long, value_name = "ADDR", help_heading = "Serving")]
    pg: Option<String>,
    /// The longest that a query may take [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = value_parser!(u32).range(1..), help_heading = "Serving")]
    query_timeout: Option<u32>,
    /// The most memory that a query may take [default: 512]
    #[arg(long, value_name = "MIB", value_parser = value_parser!(u32).range(1..), help_heading = "Serving")]
    query_memory: Option<u32>,
    /// The most rows that a query may give [default: 1000000]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..), help_heading = "Serving")]
    query_rows: Option<u32>,
}

impl Options {
    fn limits(&self) -> Limits {
        let Limits { time, bytes, rows } = Limits::DEFAULT;
        Limits {
            time: self.query_timeout.map_or(time, |seconds| Duration::from_secs(seconds.into())),
            bytes: self.query_memory.map_or(bytes, |mib| (mib as usize).saturating_mul(1 << 20)),
            rows: self.query_rows.map_or(rows, |rows| rows as usize),
        }
    }

    /// Process 0 of a cluster reads for the others, so this is for every process.
    pub(super) fn configure(&self, config: Config) -> Config {
        config.query_timeout(self.limits().time)
    }
}

pub(super) struct Serving {
    service: Service,
    threads: Option<Runtime>,
}

impl Serving {
    /// `None` if this process serves nothing. The port is bound before the job touches its store.
    pub(super) fn new(
        options: &Options,
        flags: &Flags,
        reader: &Arc<Reader>,
    ) -> anyhow::Result<Option<(Self, Option<Port>)>> {
        let Some(server) = flags.server_config()? else { return Ok(None) };
        let address = options.pg.as_deref().or(flags.leads().then_some("127.0.0.1:3775"));
        let port = address
            .filter(|&it| it != "off")
            .map(|address| server.bind("PostgreSQL", address))
            .transpose()?;
        let (service, threads) = Service::start(reader.clone(), options.limits())?;
        Ok(Some((Self { service, threads: Some(threads) }, port)))
    }

    pub(super) fn add_functions(&self, server: ServerConfig) -> ServerConfig {
        self.service.add_functions(server)
    }

    pub(super) fn start(&self, port: Option<Port>, client: Client) -> std::io::Result<()> {
        let _ = self.service.client.set(client.clone());
        let Some(port) = port else { return Ok(()) };
        let address = port.listener().local_addr()?;
        postgres::serve(port, &self.service, client)?;
        note(format_args!("serving postgres://{address}"));
        Ok(())
    }
}

impl Drop for Serving {
    /// A query must not hold up the exit.
    fn drop(&mut self) {
        self.threads.take().into_iter().for_each(Runtime::shutdown_background);
    }
}
