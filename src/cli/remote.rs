//! Requests to a running job's server, for the project's own commands.

use std::net::IpAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use ureq::Agent;
use ureq::http::{Method, Request, StatusCode, Uri};

use crate::server::{TokenSource, load_token};

/// Twice a server's own default, so that its more telling error comes first.
pub const TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: u64 = 1 << 30;

#[derive(clap::Args)]
pub struct Remote {
    /// The job's server [default: http://127.0.0.1:3774]
    #[arg(long)]
    pub url: Option<String>,
    /// A file with the token to send [default: $LEISTER_TOKEN]
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// For HTTPS, trust the authorities in this PEM file instead of the system's
    #[arg(long, value_name = "FILE")]
    ca_file: Option<PathBuf>,
}

/// A reply that is an error.
#[derive(Debug)]
pub struct Refusal {
    base: String,
    pub status: StatusCode,
    /// In the server's words, with any control characters.
    pub cause: String,
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} answered {}: {}", self.base, self.status, self.cause.replace(char::is_control, " "))
    }
}

impl std::error::Error for Refusal {}

/// Text as one segment of a path, or one value of a query.
pub fn escape(text: &str) -> impl std::fmt::Display {
    utf8_percent_encode(text, NON_ALPHANUMERIC)
}

impl Remote {
    pub fn get(&self, path: &str) -> anyhow::Result<String> {
        self.send(Method::GET, path, "", Some(TIMEOUT))
    }

    pub fn post(&self, path: &str, body: &str, timeout: Option<Duration>) -> anyhow::Result<String> {
        self.send(Method::POST, path, body, timeout)
    }

    /// The body of a successful reply.
    fn send(
        &self,
        method: Method,
        path: &str,
        body: &str,
        timeout: Option<Duration>,
    ) -> anyhow::Result<String> {
        let base = self.url.as_deref().unwrap_or("http://127.0.0.1:3774").trim().trim_end_matches('/');
        ensure!(!base.contains('@'), "--url takes no user or password; use --token-file or LEISTER_TOKEN");
        let url = format!("{base}{path}").parse::<Uri>().ok();
        let url = url.filter(|url| matches!(url.scheme_str(), Some("http" | "https")));
        let url = url.with_context(|| format!("--url is {base:?}; write it as http://HOST:PORT"))?;

        let agent = agent(&url, self, timeout)?;
        let mut request = Request::builder().method(method).uri(url);
        if let Some(token) = token(self)? {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        let mut reply = agent.run(request.body(body)?).with_context(|| format!("cannot query {base}"))?;
        let body = reply.body_mut().with_config().limit(MAX_REPLY_BYTES).read_to_string();
        let body = body.with_context(|| format!("cannot read the reply of {base}"))?;
        if !reply.status().is_success() {
            let failure: serde_json::Value = serde_json::from_str(&body).unwrap_or_default();
            let cause = failure["errorMessage"].as_str().unwrap_or("is it a Leister server?");
            return Err(
                Refusal { base: base.to_owned(), status: reply.status(), cause: cause.to_owned() }.into()
            );
        }
        Ok(body)
    }
}

fn agent(url: &Uri, options: &Remote, timeout: Option<Duration>) -> anyhow::Result<Agent> {
    let mut config =
        Agent::config_builder().http_status_as_error(false).max_redirects(0).timeout_global(timeout);
    config = config.timeout_connect(Some(TIMEOUT));
    let host = url.host().unwrap_or_default().trim_matches(['[', ']']);
    if host.eq_ignore_ascii_case("localhost")
        || host.parse().is_ok_and(|ip: IpAddr| ip.to_canonical().is_loopback())
    {
        config = config.proxy(None);
    }
    match url.scheme_str() {
        #[cfg(feature = "tls")]
        Some("https") => config = config.tls_config(trust(options.ca_file.as_deref())?),
        #[cfg(not(feature = "tls"))]
        Some("https") => return Err(super::missing_feature("tls")),
        _ => ensure!(options.ca_file.is_none(), "--ca-file needs a --url that starts with https://"),
    }
    Ok(config.build().into())
}

#[cfg(feature = "tls")]
fn trust(ca_file: Option<&std::path::Path>) -> anyhow::Result<ureq::tls::TlsConfig> {
    let found = match ca_file {
        Some(_) => rustls_native_certs::load_certs_from_paths(ca_file, None),
        None => rustls_native_certs::load_native_certs(),
    };
    if found.certs.is_empty() {
        let cause = found.errors.first().map(|error| format!(" ({error})")).unwrap_or_default();
        anyhow::bail!("there is no certificate to trust{cause}; name a PEM file with --ca-file");
    }
    let roots = found.certs.iter().map(|der| ureq::tls::Certificate::from_der(der).to_owned());
    #[allow(deprecated, reason = "unlike the preferred provider, it builds with a C compiler alone")]
    let provider = tokio_rustls::rustls::crypto::ring::default_provider();
    let config = ureq::tls::TlsConfig::builder().root_certs(roots.into());
    Ok(config.unversioned_rustls_crypto_provider(provider.into()).build())
}

fn token(options: &Remote) -> anyhow::Result<Option<String>> {
    let source = match (&options.token_file, std::env::var_os("LEISTER_TOKEN")) {
        (Some(path), _) => TokenSource::File(path.clone()),
        (None, Some(given)) => TokenSource::Given(given.to_string_lossy().into_owned()),
        (None, None) => return Ok(None),
    };
    load_token(&source).map(Some).context("check --token-file or LEISTER_TOKEN")
}
