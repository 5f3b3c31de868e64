//! What a URL says about the server and how to reach it.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote::{DEFAULT_TIMEOUT, check_credentials, clamp_timeout, config_error};
use percent_encoding::percent_decode_str;
use tokio_postgres::Config;
use tokio_postgres::config::{Host, SslMode};

const FORM: &str = "write postgres://user[:password]@host[:port]/database";

#[derive(Clone)]
pub(crate) struct Settings {
    pub(super) servers: Vec<Server>,
    /// All that the servers have in common. It names no host.
    pub(super) common: Config,
    /// The ways to connect, in the order that they are tried.
    pub(super) ssl_modes: &'static [SslMode],
    pub(super) trust: Trust,
    /// The files of the client's certificate and of its key.
    pub(super) identity: Option<(PathBuf, PathBuf)>,
    pub timeout: Duration,
}

#[derive(Clone)]
pub(super) struct Server {
    pub host: Host,
    /// Takes the place of looking the host up.
    pub address: Option<IpAddr>,
    pub port: u16,
}

/// Whose certificates are accepted.
#[derive(Clone)]
pub(super) enum Trust {
    /// `sslmode=prefer` and `require` encrypt, but do not ask who the server is.
    Anyone,
    System,
    File(PathBuf),
}

/// A URL's parameters, sorted by who reads them. The client knows only some of libpq's.
#[derive(Default)]
struct Parameters {
    hosts: Vec<String>,
    ports: Vec<String>,
    common: Vec<String>,
    ssl_mode: Option<String>,
    ca_file: Option<String>,
    certificate: Option<String>,
    key: Option<String>,
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self, Error> {
        let Some(rest) = url.strip_prefix("postgres://").or(url.strip_prefix("postgresql://")) else {
            return Err(config_error(format_args!("this is not a PostgreSQL URL; {FORM}")));
        };
        check_credentials(url)?;
        let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
        let (credentials, rest) = rest.split_at(rest.find('@').map_or(0, |at| at + 1));
        let (hosts, database) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let parameters = Parameters::sort(query);

        let parse = |base: &str, pairs: &[String]| {
            format!("postgres://{base}?{}", pairs.join("&")).parse::<Config>().map_err(|error| {
                // The cause names a parameter, which may be the tail of a password with `&` in it.
                let secret = query.contains("password=");
                let cause = if secret { anyhow::anyhow!("{error}") } else { anyhow::Error::new(error) };
                config_error(format_args!("{cause:#}; {FORM}"))
            })
        };
        let servers = servers(&parse(hosts, &parameters.hosts)?, parse("", &parameters.ports)?.get_ports())?;
        let mut common = parse(&format!("{credentials}{database}"), &parameters.common)?;
        if common.get_application_name().is_none() {
            common.application_name("leister");
        }
        let (ssl_modes, trust) = parameters.tls()?;
        let identity = match (parameters.certificate, parameters.key) {
            (Some(certificate), Some(key)) => Some((certificate.into(), key.into())),
            (None, None) => None,
            _ => return Err(config_error("give both `sslcert` and `sslkey`, or neither")),
        };
        Ok(Self { servers, common, ssl_modes, trust, identity, timeout: DEFAULT_TIMEOUT })
    }

    pub fn trusting(self, path: PathBuf) -> Self {
        Self { ssl_modes: &[SslMode::Require], trust: Trust::File(path), ..self }
    }

    pub fn with_timeout(self, timeout: Duration) -> Self {
        Self { timeout: clamp_timeout(timeout), ..self }
    }

    /// The URL without its user, password or options.
    pub fn address(&self) -> String {
        let servers: Vec<_> = self.servers.iter().map(Server::name).collect();
        format!("postgres://{}/{}", servers.join(","), self.database())
    }

    pub fn database(&self) -> &str {
        self.common.get_dbname().or(self.common.get_user()).unwrap_or_default()
    }
}

impl Server {
    pub fn name(&self) -> String {
        match &self.host {
            Host::Tcp(name) => format!("{name}:{}", self.port),
            #[cfg(unix)]
            Host::Unix(folder) => format!("{}:{}", folder.display(), self.port),
        }
    }
}

/// Pairs each host with its address and port. `extra_ports` are those among the parameters.
fn servers(named: &Config, extra_ports: &[u16]) -> Result<Vec<Server>, Error> {
    let mut hosts = named.get_hosts().to_vec();
    let addresses = named.get_hostaddrs();
    if hosts.is_empty() {
        hosts.extend(addresses.iter().map(|address| Host::Tcp(address.to_string())));
    }
    if hosts.is_empty() {
        return Err(config_error(format_args!("the URL names no host; {FORM}, or add ?host=/socket/folder")));
    }
    let mut ports = [named.get_ports(), extra_ports].concat();
    if ports.len() != hosts.len() && !extra_ports.is_empty() {
        ports = extra_ports.to_vec();
    }
    if ![0, 1, hosts.len()].contains(&ports.len()) || ![0, hosts.len()].contains(&addresses.len()) {
        return Err(config_error(
            "the URL needs one port, or one for each host; and no `hostaddr`, or one for each",
        ));
    }
    let server = |(index, host)| Server {
        host,
        address: addresses.get(index).copied(),
        port: ports.get(index).or(ports.first()).copied().unwrap_or(5432),
    };
    Ok(hosts.into_iter().enumerate().map(server).collect())
}

impl Parameters {
    fn sort(query: &str) -> Self {
        let mut sorted = Self::default();
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            let (name, raw) = pair.split_once('=').unwrap_or_default();
            let value = percent_decode_str(raw).decode_utf8_lossy().into_owned();
            match (name, value.as_str()) {
                ("host", _) => sorted.hosts.extend(raw.split(',').map(|host| format!("host={host}"))),
                ("hostaddr", _) => sorted.hosts.push(pair.to_owned()),
                ("port", _) => sorted.ports.push(pair.to_owned()),
                ("sslmode", _) => sorted.ssl_mode = Some(value),
                ("ssl", "true") => sorted.ssl_mode = Some("require".to_owned()),
                ("sslrootcert", _) => sorted.ca_file = Some(value),
                ("sslcert", _) => sorted.certificate = Some(value),
                ("sslkey", _) => sorted.key = Some(value),
                ("keepalives_count", _) => sorted.common.push(format!("keepalives_retries={raw}")),
                ("target_session_attrs", "primary") => sorted.common.push(format!("{name}=read-write")),
                // These ask for nothing that the store does not do anyway.
                ("gssencmode", "disable" | "prefer")
                | ("sslcompression" | "client_encoding" | "fallback_application_name", _) => {}
                _ => sorted.common.push(pair.to_owned()),
            }
        }
        sorted
    }

    fn tls(&self) -> Result<(&'static [SslMode], Trust), Error> {
        use SslMode::{Disable, Prefer, Require};
        let mode = self.ssl_mode.as_deref().unwrap_or("prefer");
        let (ssl_modes, trust): (&[SslMode], _) = match mode {
            "disable" => (&[Disable], Trust::Anyone),
            "allow" => (&[Disable, Prefer], Trust::Anyone),
            "prefer" => (&[Prefer, Disable], Trust::Anyone),
            "require" => (&[Require], Trust::Anyone),
            "verify-ca" | "verify-full" => (&[Require], Trust::System),
            _ => {
                return Err(config_error(
                    "`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full",
                ));
            }
        };
        // Unlike libpq, a CA file always has the host name checked too, and never allows plain text.
        Ok(match self.ca_file.as_deref() {
            None | Some("") => (ssl_modes, trust),
            Some("system") => (&[Require], Trust::System),
            Some(path) => (&[Require], Trust::File(path.into())),
        })
    }
}
