//! A blocking HTTP client, for connectors to services with a REST API.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ureq::Agent;
use ureq::http::{Request, StatusCode, Uri};
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use crate::error::{Error, ErrorKind};
use crate::remote::{MAX_IDLE, config_error};
use crate::tls;

/// Whether this is `http(s)://host[:port][/path]`. Any other text may hold a secret.
pub fn is_base_url(url: &str) -> bool {
    let has_host = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some();
    !url.contains(['@', '?', '#']) && url.parse().is_ok_and(has_host)
}

/// The value of an `authorization` header.
pub fn basic_auth(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

/// Keeps its connections open, and follows no redirect. Clones share them.
#[derive(Clone)]
pub struct Client {
    agent: Agent,
    max_answer_bytes: u64,
}

impl Client {
    /// A client for these URLs. It trusts the authorities in `ca_file`, or else the system's.
    pub fn new(
        urls: &[impl AsRef<str>],
        ca_file: Option<&Path>,
        timeout: Duration,
        max_answer_bytes: u64,
    ) -> Result<Self, Error> {
        let roots = match ca_file {
            Some(path) => tls::read_roots(path)?.1,
            None if urls.iter().any(|url| url.as_ref().to_ascii_lowercase().starts_with("https")) => {
                rustls_native_certs::load_native_certs().certs
            }
            None => Vec::new(),
        };
        let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        let tls = TlsConfig::builder()
            .root_certs(RootCerts::Specific(Arc::new(roots)))
            .unversioned_rustls_crypto_provider(tls::provider());
        let config = Agent::config_builder()
            .timeout_global(Some(timeout))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(MAX_IDLE * urls.len())
            .max_idle_connections_per_host(MAX_IDLE)
            .tls_config(tls.build());
        Ok(Self { agent: config.build().into(), max_answer_bytes })
    }

    /// The status and body of the answer. An error that no retry mends is `Config`, and any other `Unavailable`.
    pub fn call<'a>(
        &self,
        method: &str,
        url: &str,
        headers: impl IntoIterator<Item = (&'a str, &'a str)>,
        body: Option<&[u8]>,
    ) -> Result<(StatusCode, Vec<u8>), Error> {
        let request = Request::builder().method(method).uri(url);
        let request = headers.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let answer = match body {
            Some(body) => request.body(body).map(|request| self.agent.run(request)),
            None => request.body(()).map(|request| self.agent.run(request)),
        };
        let read = answer.map_err(config_error)?.and_then(|mut answer| {
            let body = answer.body_mut().with_config().limit(self.max_answer_bytes).read_to_vec()?;
            Ok((answer.status(), body))
        });
        read.map_err(|cause| {
            let is_lasting = match &cause {
                ureq::Error::Io(cause) => tls::is_refusal(cause),
                other => matches!(other, ureq::Error::Rustls(_) | ureq::Error::BodyExceedsLimit(_)),
            };
            Error::new(if is_lasting { ErrorKind::Config } else { ErrorKind::Unavailable }, cause)
        })
    }
}
