//! Tries each address of each host, with and without TLS, as libpq does.
//!
//! The client's own loop times only the TCP handshake, and has no second try when a server refuses one way.

use std::net::IpAddr;
use std::time::Duration;

use leister_core::ErrorKind;
use tokio::time::timeout;
use tokio_postgres::config::{Host, LoadBalanceHosts, SslMode};
use tokio_postgres::error::SqlState;
use tokio_postgres::tls::MakeTlsConnect;
use tokio_postgres::{Client, Config, Connection, Socket};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::error::Failure;
use super::settings::{Server, Settings};

type Connected = (Client, Connection<Socket, <MakeRustlsConnect as MakeTlsConnect<Socket>>::Stream>);

/// Also gives the one address and way that worked.
pub(super) async fn connect(
    settings: &Settings,
    tls: &MakeRustlsConnect,
) -> Result<(Connected, Config), Failure> {
    let limit =
        settings.common.get_connect_timeout().map_or(settings.timeout, |own| settings.timeout.min(*own));
    let mut failures = Vec::new();
    for server in in_order(settings, settings.servers.iter().collect()) {
        let addresses = addresses(server, limit).await.unwrap_or_else(|failure| {
            failures.push((server, failure));
            Vec::new()
        });
        for address in in_order(settings, addresses) {
            let mut config = settings.common.clone();
            config.port(server.port);
            let ssl_modes = match &server.host {
                Host::Tcp(name) => {
                    config.host(name);
                    settings.ssl_modes
                }
                // A server offers no TLS on a Unix socket.
                #[cfg(unix)]
                Host::Unix(folder) => {
                    config.host_path(folder);
                    if address.is_some() { settings.ssl_modes } else { &[SslMode::Disable] }
                }
            };
            if let Some(address) = address {
                config.hostaddr(address);
            }
            for ssl_mode in ssl_modes {
                let attempt = timeout(limit, config.ssl_mode(*ssl_mode).connect(tls.clone())).await;
                let (failure, try_other_way) = match attempt {
                    Ok(Ok(connected)) => return Ok((connected, config)),
                    Ok(Err(error)) => {
                        let try_other_way = may_depend_on_tls(&error);
                        (error.into(), try_other_way)
                    }
                    Err(_) => (Failure::timed_out(limit), false),
                };
                failures.push((server, failure));
                if !try_other_way {
                    break;
                }
            }
        }
    }
    Err(summary(&failures, settings.servers.len() > 1))
}

fn in_order<T>(settings: &Settings, mut items: Vec<T>) -> Vec<T> {
    if settings.common.get_load_balance_hosts() == LoadBalanceHosts::Random {
        fastrand::shuffle(&mut items);
    }
    items
}

/// `None` stands for a Unix socket.
async fn addresses(server: &Server, limit: Duration) -> Result<Vec<Option<IpAddr>>, Failure> {
    let (Host::Tcp(name), None) = (&server.host, server.address) else { return Ok(vec![server.address]) };
    let failed =
        |cause: String| Failure::new(ErrorKind::Unavailable, format!("looking up {name:?}: {cause}"));
    let found = timeout(limit, tokio::net::lookup_host((name.as_str(), server.port))).await;
    let found = found.map_err(|_| failed(format!("no answer within {limit:?}")))?;
    Ok(found.map_err(|error| failed(error.to_string()))?.map(|address| Some(address.ip())).collect())
}

/// Whether the handshake failed or the login was refused, which `pg_hba.conf` can do for one way alone.
fn may_depend_on_tls(error: &tokio_postgres::Error) -> bool {
    match error.code() {
        // The last is PgBouncer's code for everything.
        Some(code) => code.code().starts_with("28") || *code == SqlState::PROTOCOL_VIOLATION,
        // The client tells the kind of an error only in its text.
        None => error.to_string().contains("TLS handshake"),
    }
}

/// It is an outage if any attempt met one, since that server may come back.
fn summary(failures: &[(&Server, Failure)], names_servers: bool) -> Failure {
    let outage = failures.iter().any(|(_, it)| it.kind() == ErrorKind::Unavailable);
    let describe = |(server, failure): &(&Server, Failure)| {
        if names_servers { format!("{}: {failure}", server.name()) } else { failure.to_string() }
    };
    let mut causes: Vec<_> = failures.iter().map(describe).collect();
    causes.dedup();
    Failure::new(if outage { ErrorKind::Unavailable } else { ErrorKind::Config }, causes.join("; "))
}
