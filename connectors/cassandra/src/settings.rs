//! The store's URL.

use std::path::PathBuf;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote::{DEFAULT_TIMEOUT, check_credentials, config_error};
use percent_encoding::percent_decode_str;

const DEFAULT_PORT: u16 = 9042;

#[derive(Clone, Default)]
pub(crate) struct Settings {
    /// Names or addresses, with their ports. An IPv6 address is in brackets.
    pub hosts: Vec<(String, u16)>,
    pub keyspace: String,
    pub login: Option<(String, String)>,
    pub datacenter: Option<String>,
    pub tls: bool,
    pub ca_file: Option<PathBuf>,
    /// The client's certificate and its key.
    pub identity: Option<(PathBuf, PathBuf)>,
    pub timeout: Duration,
}

/// No message repeats a part of the URL, which may be a misplaced password.
fn malformed(cause: &str) -> Error {
    config_error(format_args!(
        "the store's URL {cause}; write it as cassandra://[USER:PASSWORD@]HOST[:PORT][,HOST…]/KEYSPACE[?OPTION=VALUE&…]"
    ))
}

fn decode(text: &str) -> Result<String, Error> {
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| malformed("is not UTF-8"))?.into_owned())
}

fn host(text: &str) -> Result<(String, u16), Error> {
    let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
        Some((name, port)) => (name, port.parse().map_err(|_| malformed("has a port that is not a number"))?),
        None => (text, DEFAULT_PORT),
    };
    if name.is_empty() || name.contains(':') && !name.starts_with('[') {
        return Err(malformed("lacks a host, or the brackets around an IPv6 address"));
    }
    Ok((name.to_ascii_lowercase(), port))
}

impl Settings {
    pub fn parse(url: &str) -> Result<Self, Error> {
        check_credentials(url)?;
        let rest = url.strip_prefix("cassandra://").ok_or_else(|| malformed("has another scheme"))?;
        let mut settings = Self { timeout: DEFAULT_TIMEOUT, ..Self::default() };
        let (login, rest) = rest.rsplit_once('@').map_or((None, rest), |(login, rest)| (Some(login), rest));
        if let Some(login) = login {
            let (user, password) =
                login.split_once(':').ok_or_else(|| malformed("has a user but no password"))?;
            settings.login = Some((decode(user)?, decode(password)?));
        }
        let (place, options) = rest.split_once('?').unwrap_or((rest, ""));
        let (hosts, keyspace) = place.split_once('/').unwrap_or((place, ""));
        settings.hosts = hosts.split(',').map(host).collect::<Result<_, _>>()?;
        settings.hosts.sort();
        let keyspace = keyspace.trim_end_matches('/');
        if !(1..=48).contains(&keyspace.len())
            || !keyspace.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'_')
        {
            return Err(malformed("needs a keyspace of 1 to 48 letters, digits and `_`"));
        }
        settings.keyspace = keyspace.to_owned();

        let (mut tls, mut certificate, mut key) = (None, None, None);
        for option in options.split('&').filter(|option| !option.is_empty()) {
            match option.split_once('=').unwrap_or_default() {
                ("tls", value @ ("true" | "false")) => tls = Some(value == "true"),
                ("ca_file", path) => settings.ca_file = Some(decode(path)?.into()),
                ("cert_file", path) => certificate = Some(PathBuf::from(decode(path)?)),
                ("key_file", path) => key = Some(PathBuf::from(decode(path)?)),
                ("datacenter", name) => settings.datacenter = Some(decode(name)?),
                _ => {
                    return Err(malformed(
                        "has an option other than tls=true, ca_file, cert_file, key_file and datacenter",
                    ));
                }
            }
        }
        if certificate.is_none() && key.is_some() {
            return Err(malformed("has a key_file but no cert_file"));
        }
        settings.identity = certificate.map(|certificate| (certificate.clone(), key.unwrap_or(certificate)));
        let has_files = settings.ca_file.is_some() || settings.identity.is_some();
        if tls == Some(false) && has_files {
            return Err(malformed("has tls=false and yet names a certificate"));
        }
        settings.tls = tls.unwrap_or(has_files);
        Ok(settings)
    }

    pub fn nodes(&self) -> Vec<String> {
        self.hosts.iter().map(|(name, port)| format!("{name}:{port}")).collect()
    }

    pub fn location(&self) -> String {
        format!("cassandra://{}/{}", self.nodes().join(","), self.keyspace)
    }
}
