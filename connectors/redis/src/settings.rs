//! Where the server is and how to talk to it, from a URL.

use std::path::PathBuf;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote::{self, config_error};
use percent_encoding::percent_decode_str;
use redis::{ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

const PLAIN_FORM: &str = "redis://[user][:password@]host[:port][/database]";
const SENTINEL_FORM: &str = "redis+sentinel://[user][:password@]host[:port][,host…]/name[/database]";

const SENTINEL_PORT: u16 = 26379;

/// Each is asked on a thread of its own.
const MAX_SENTINELS: usize = 32;

#[derive(Clone)]
pub(crate) struct Settings {
    /// With sentinels, they give the address instead.
    pub server: ConnectionInfo,
    pub sentinels: Option<Sentinels>,
    pub timeout: Duration,
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and key.
    pub identity: Option<(PathBuf, PathBuf)>,
    /// How many replicas must have a write, if the user has said.
    pub replicas: Option<usize>,
}

#[derive(Clone)]
pub(crate) struct Sentinels {
    /// Each with the sentinels' own login.
    pub servers: Vec<ConnectionInfo>,
    /// What they call the primary.
    pub name: String,
}

impl Settings {
    /// No error quotes the URL, since any part of a malformed one may be a password.
    pub fn parse(url: &str) -> Result<Self, Error> {
        remote::check_credentials(url)?;
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let with_sentinels =
            base.split_once("+sentinel://").filter(|(scheme, _)| ["redis", "rediss"].contains(scheme));
        let query = Query::parse(query, with_sentinels.is_some())?;
        let (server, sentinels) = match with_sentinels {
            Some(_) if url.contains('#') => return Err(config_error("in the store's URL, write # as %23")),
            Some((scheme, rest)) => {
                let (server, sentinels) = parse_sentinels(scheme, rest, &query.sentinel_login)
                    .map_err(|cause| config_error(format_args!("{cause}; write {SENTINEL_FORM}")))?;
                (server, Some(sentinels))
            }
            None => {
                let malformed = |cause| config_error(format_args!("{cause}; write {PLAIN_FORM}"));
                (url.into_connection_info().map_err(malformed)?, None)
            }
        };
        let identity = match (query.cert_file, query.key_file) {
            (Some(certificate), key) => Some((certificate.clone(), key.unwrap_or(certificate))),
            (None, Some(_)) => return Err(config_error("the store's URL has a key_file but no cert_file")),
            (None, None) => None,
        };
        let Query { ca_file, replicas, .. } = query;
        Ok(Self { server, sentinels, timeout: remote::DEFAULT_TIMEOUT, ca_file, identity, replicas })
    }

    /// The same whichever server is the primary, and in whatever order the sentinels are listed.
    pub fn location(&self) -> String {
        let database = self.server.redis_settings().db();
        let Some(Sentinels { servers, name }) = &self.sentinels else {
            return format!("redis://{}/{database}", self.server.addr());
        };
        let mut addresses: Vec<_> = servers.iter().map(|server| server.addr().to_string()).collect();
        addresses.sort();
        format!("redis+sentinel://{}/{name}/{database}", addresses.join(","))
    }
}

#[derive(Default)]
struct Query {
    ca_file: Option<PathBuf>,
    cert_file: Option<PathBuf>,
    key_file: Option<PathBuf>,
    replicas: Option<usize>,
    sentinel_login: RedisConnectionInfo,
}

impl Query {
    fn parse(text: &str, has_sentinels: bool) -> Result<Self, Error> {
        let mut query = Self::default();
        for pair in text.split('&').filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or((pair, ""));
            let value = percent_decode_str(value).decode_utf8_lossy().into_owned();
            match name {
                "ca_file" => query.ca_file = Some(value.into()),
                "cert_file" => query.cert_file = Some(value.into()),
                "key_file" => query.key_file = Some(value.into()),
                "wait_for_replicas" => {
                    let not_a_count = |_| config_error("wait_for_replicas takes a number, such as 1");
                    query.replicas = Some(value.parse::<u16>().map_err(not_a_count)?.into());
                }
                "sentinel_user" | "sentinel_password" if !has_sentinels => {
                    return Err(config_error(format_args!("{name} needs a URL like {SENTINEL_FORM}")));
                }
                "sentinel_user" => query.sentinel_login = query.sentinel_login.set_username(value),
                "sentinel_password" => query.sentinel_login = query.sentinel_login.set_password(value),
                _ if has_sentinels => {
                    return Err(config_error(
                        "the store's URL has an option other than sentinel_user, sentinel_password, ca_file, \
                         cert_file, key_file and wait_for_replicas; in a value, write & as %26",
                    ));
                }
                // The rest are for the client's own parser, such as a Unix socket's `db`.
                _ => {}
            }
        }
        Ok(query)
    }
}

/// Reads what comes between the scheme and the query.
fn parse_sentinels(
    scheme: &str,
    text: &str,
    login: &RedisConnectionInfo,
) -> Result<(ConnectionInfo, Sentinels), String> {
    let (authority, path) = text.split_once('/').unwrap_or((text, ""));
    let (credentials, hosts) = authority.split_at(authority.rfind('@').map_or(0, |at| at + 1));
    let (name, database) = path.split_once('/').unwrap_or((path, ""));
    if name.is_empty() {
        return Err("the URL lacks the name that the sentinels know the primary by".to_owned());
    }
    let parse = |host: &str| {
        let has_port = host.rsplit(']').next().is_some_and(|end| end.contains(':'));
        let port = if has_port { String::new() } else { format!(":{SENTINEL_PORT}") };
        let url = format!("{scheme}://{credentials}{host}{port}/{database}");
        url.into_connection_info().map_err(|error| error.to_string())
    };
    let servers = hosts.split(',').map(parse).collect::<Result<Vec<_>, _>>()?;
    let Some(data) = servers.first().filter(|_| servers.len() <= MAX_SENTINELS).cloned() else {
        return Err(format!("the URL must list 1 to {MAX_SENTINELS} sentinels"));
    };
    let servers = servers.into_iter().map(|server| server.set_redis_settings(login.clone())).collect();
    let name = percent_decode_str(name).decode_utf8_lossy().into_owned();
    Ok((data, Sentinels { servers, name }))
}
