//! What a URL says about the server and how to reach it.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

use super::tls::Trust;
use crate::Error;
use crate::store::remote::{DEFAULT_TIMEOUT, check_credentials, config};

const FORM: &str = "write postgres://user[:password]@host[:port]/database";

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) server: Config,
    pub(super) trust: Trust,
    pub(super) timeout: Duration,
}

impl Settings {
    pub(super) fn parse(url: &str) -> Result<Self, Error> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err(config(format_args!("this is not a PostgreSQL URL; {FORM}")));
        }
        check_credentials(url)?;

        // The client knows neither of libpq's ways to ask for a verified certificate.
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let (mut trust, mut rest) = (Trust::Anyone, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("sslmode", "verify-ca" | "verify-full") | ("sslrootcert", "system")) => {
                    if trust == Trust::Anyone {
                        trust = Trust::System;
                    }
                }
                Some(("sslrootcert", path)) => {
                    trust = Trust::File(percent_decode_str(path).decode_utf8_lossy().into_owned().into());
                }
                _ => rest.push(pair),
            }
        }
        let mut server: Config = format!("{base}?{}", rest.join("&")).parse().map_err(|error| {
            // The cause names a parameter, which may be the tail of a password with `&` in it.
            let cause = if query.contains("password=") {
                anyhow::anyhow!("{error}")
            } else {
                anyhow::Error::new(error)
            };
            config(format_args!("{cause:#}; {FORM}"))
        })?;
        if server.get_hosts().is_empty() && server.get_hostaddrs().is_empty() {
            return Err(config(format_args!("the URL names no host; {FORM}, or add ?host=/socket/folder")));
        }
        if server.get_application_name().is_none() {
            server.application_name("leister");
        }
        Ok(Self { server, trust: Trust::Anyone, timeout: DEFAULT_TIMEOUT }.trusting(trust))
    }

    pub(super) fn trusting(mut self, trust: Trust) -> Self {
        if trust != Trust::Anyone {
            self.server.ssl_mode(SslMode::Require);
        }
        Self { trust, ..self }
    }

    /// The URL without its user, password or options.
    pub(super) fn address(&self) -> String {
        let server = &self.server;
        let names = server.get_hosts().iter().map(|host| match host {
            Host::Tcp(name) => name.clone(),
            #[cfg(unix)]
            Host::Unix(folder) => folder.display().to_string(),
        });
        let numbers = server.get_hostaddrs().iter().skip(names.len()).map(ToString::to_string);
        let ports = server.get_ports().iter().cycle().chain(std::iter::repeat(&5432));
        let hosts: Vec<_> =
            names.chain(numbers).zip(ports).map(|(host, port)| format!("{host}:{port}")).collect();
        format!(
            "postgres://{}/{}",
            hosts.join(","),
            server.get_dbname().or(server.get_user()).unwrap_or_default()
        )
    }
}
