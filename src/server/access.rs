//! Who may ask over HTTP.

use std::fs::File;
use std::io::{self, Read};
use std::net::IpAddr;
use std::path::Path;

use hyper::header::{AUTHORIZATION, HOST};
use hyper::http::uri::Authority;
use hyper::{HeaderMap, StatusCode};
use leister_core::remote::config_error;
use subtle::ConstantTimeEq;

use super::config::{ServerConfig, TokenSource};
use super::failure::Failure;
use crate::Error;

const MAX_TOKEN_BYTES: usize = 4096;

pub(super) struct Access {
    token: Option<String>,
    hosts: Vec<String>,
    /// Off loopback, the server is reached through addresses that it cannot know, as behind NAT.
    any_address: bool,
}

impl Access {
    pub fn new(config: &ServerConfig, loopback: bool) -> Result<Self, Error> {
        if config.allow_control && config.token.is_none() {
            return Err(config_error(
                "the routes that control a job need a token; set one (LEISTER_TOKEN or --token-file)",
            ));
        }
        let mut hosts = vec!["localhost".to_owned()];
        hosts.extend(config.http.as_ref().and_then(|addr| host_of(addr.as_bytes())));
        for name in &config.allowed_hosts {
            hosts.push(host_of(name.as_bytes()).ok_or_else(|| {
                config_error(format_args!("cannot allow the host {name:?}: give a name such as example.org"))
            })?);
        }
        Ok(Self { token: config.token.as_ref().map(load_token).transpose()?, hosts, any_address: !loopback })
    }

    /// Keeps out web pages that point their own name at this machine. A token does that by itself.
    pub fn check_host(&self, headers: &HeaderMap) -> Result<(), Failure> {
        let Some(given) = headers.get(HOST).filter(|_| self.token.is_none()) else { return Ok(()) };
        if host_of(given.as_bytes()).is_some_and(|host| self.is_own(&host)) {
            return Ok(());
        }
        let why = format_args!("{given:?} is not this server's name; allow the host, or set a token");
        Err(Failure::refused(StatusCode::FORBIDDEN, why))
    }

    fn is_own(&self, host: &str) -> bool {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        self.hosts.iter().any(|own| own == host)
            || address.is_ok_and(|address| self.any_address || address.is_loopback())
    }

    pub fn admits(&self, given: &[u8]) -> bool {
        self.token.as_ref().is_none_or(|token| given.ct_eq(token.as_bytes()).into())
    }

    /// Guards everything that tells of the topology or runs in it.
    pub fn check_caller(&self, headers: &HeaderMap) -> Result<(), Failure> {
        if self.token.is_none() {
            if headers.get("sec-fetch-site").is_some_and(|site| site == "cross-site") {
                return Err(Failure::refused(StatusCode::FORBIDDEN, "pages of other sites may not ask"));
            }
            return Ok(());
        }
        let given = headers.get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
        match given.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer")) {
            Some((_, given)) if self.admits(given.trim().as_bytes()) => Ok(()),
            Some(_) => Err(Failure::refused(StatusCode::UNAUTHORIZED, "the token is wrong")),
            None => Err(Failure::refused(StatusCode::UNAUTHORIZED, "send `Authorization: Bearer TOKEN`")),
        }
    }
}

fn host_of(authority: &[u8]) -> Option<String> {
    Some(Authority::try_from(authority).ok()?.host().to_ascii_lowercase())
}

pub(crate) fn load_token(source: &TokenSource) -> Result<String, Error> {
    let (text, place) = match source {
        TokenSource::Given(token) => (token.clone(), "the token".to_owned()),
        TokenSource::File(path) => {
            let place = format!("the token file {}", path.display());
            let text = read_start(path)
                .map_err(|error| config_error(format_args!("cannot read {place} as UTF-8 text: {error}")))?;
            (text, place)
        }
    };
    let token = text.trim_start_matches('\u{feff}').trim();
    let problem = if token.is_empty() {
        "is empty"
    } else if text.len() > MAX_TOKEN_BYTES {
        "is over 4,096 bytes"
    } else if !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        "must be one word of printable ASCII"
    } else {
        return Ok(token.to_owned());
    };
    Err(config_error(format_args!("{place} {problem}; `openssl rand -hex 32` makes a good token")))
}

fn read_start(path: &Path) -> io::Result<String> {
    io::read_to_string(File::open(path)?.take(MAX_TOKEN_BYTES as u64 + 1))
}
