//! Where the broker is, and how to get in.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use leister_core::bridge::Bridge;
use leister_core::remote::{DEFAULT_TIMEOUT, check_credentials, clamp_timeout, config_error};
use leister_core::spout::Open;
use leister_core::{Error, ErrorKind, tls};
use percent_encoding::percent_decode_str;
use rustls::ClientConfig;
use url::Url;
use xxhash_rust::xxh3::xxh3_64;

pub(crate) static BRIDGE: Bridge = Bridge::new("rabbitmq");

/// The most bytes in the name of a stream, queue or virtual host.
const MAX_NAME: usize = 255;

/// A broker's URL, with the settings of its connections. A spout or sink takes one of these, or just the URL.
///
/// ```
/// use leister_rabbitmq::{RabbitMq, RabbitStreamSpout};
///
/// let broker = RabbitMq::new("rabbitmq-stream+tls://fares:secret@broker/production").ca_file("ca.pem");
/// let rides = RabbitStreamSpout::new(broker, ["rides"]);
/// assert!(!format!("{rides:?}").contains("secret"));
/// ```
#[derive(Clone)]
pub struct RabbitMq {
    url: String,
    timeout: Duration,
    ca_file: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

/// A scheme and its port, without TLS and with it.
pub(crate) struct Schemes([(&'static str, u16); 2]);

pub(crate) const STREAM: Schemes = Schemes([("rabbitmq-stream", 5552), ("rabbitmq-stream+tls", 5551)]);
pub(crate) const AMQP: Schemes = Schemes([("amqp", 5672), ("amqps", 5671)]);

/// Settings that have been checked.
pub(crate) struct Endpoint {
    pub host: String,
    pub port: u16,
    pub user: String,
    pub password: String,
    pub vhost: String,
    pub tls: Option<Arc<ClientConfig>>,
    pub timeout: Duration,
}

impl RabbitMq {
    /// The URL is `rabbitmq-stream://user:password@host:port/vhost` for streams, and `amqp://…` for queues. With TLS
    /// the schemes are `rabbitmq-stream+tls` and `amqps`. It is checked when the topology starts.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), timeout: DEFAULT_TIMEOUT, ca_file: None, identity: None }
    }

    /// How long to wait for the broker to answer. The default is 30 seconds.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: clamp_timeout(timeout), ..self }
    }

    /// Trusts the authorities in this PEM file, instead of the operating system's.
    #[must_use]
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), ..self }
    }

    /// Shows the broker this certificate. Both files are PEM.
    #[must_use]
    pub fn client_certificate(self, certificate: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self { identity: Some((certificate.into(), key.into())), ..self }
    }

    pub(crate) fn endpoint(&self, Schemes([plain, secure]): &Schemes) -> Result<Endpoint, Error> {
        let refuse = |problem: &dyn fmt::Display| config_error(format_args!("the RabbitMQ URL {problem}"));
        check_credentials(&self.url)
            .map_err(|_| refuse(&"is ambiguous; percent-encode each @, /, ? and # in its parts"))?;
        let url = Url::parse(&self.url).map_err(|cause| refuse(&format_args!("cannot be read: {cause}")))?;
        let Some((scheme, port)) = [plain, secure].into_iter().find(|(scheme, _)| *scheme == url.scheme())
        else {
            return Err(refuse(&format_args!("must start with {}:// or {}://", plain.0, secure.0)));
        };
        if url.query().or(url.fragment()).is_some() {
            return Err(refuse(&"takes no options; set them on a `RabbitMq`"));
        }
        if *scheme == plain.0 && (self.ca_file.is_some() || self.identity.is_some()) {
            return Err(refuse(&format_args!("must start with {}:// to use certificates", secure.0)));
        }
        let part = |text: &str, default: &str| match percent_decode_str(text).decode_utf8() {
            Ok(text) if text.is_empty() => Ok(default.to_owned()),
            Ok(text) if !text.contains('\0') && text.len() <= i16::MAX as usize => Ok(text.into_owned()),
            _ => Err(refuse(&"has a part that is not text, or is over 32,767 bytes")),
        };
        let vhost = part(url.path().strip_prefix('/').unwrap_or_default(), "/")?;
        check_name("virtual host", &vhost)?;
        Ok(Endpoint {
            host: url.host_str().ok_or_else(|| refuse(&"has no host"))?.trim_matches(['[', ']']).to_owned(),
            port: url.port().unwrap_or(*port),
            user: part(url.username(), "guest")?,
            password: part(url.password().unwrap_or_default(), "guest")?,
            vhost,
            tls: (*scheme == secure.0).then(|| self.tls()).transpose()?,
            timeout: self.timeout,
        })
    }

    fn tls(&self) -> Result<Arc<ClientConfig>, Error> {
        let builder = tls::builder()?.with_root_certificates(tls::roots(self.ca_file.as_deref())?);
        Ok(Arc::new(match &self.identity {
            Some((certificate, key)) => {
                builder.with_client_cert_resolver(tls::read_identity(certificate, key)?)
            }
            None => builder.with_no_client_auth(),
        }))
    }
}

impl From<String> for RabbitMq {
    fn from(url: String) -> Self {
        Self::new(url)
    }
}

impl From<&String> for RabbitMq {
    fn from(url: &String) -> Self {
        Self::new(url)
    }
}

impl From<&str> for RabbitMq {
    fn from(url: &str) -> Self {
        Self::new(url)
    }
}

impl fmt::Debug for RabbitMq {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RabbitMq").field("timeout", &self.timeout).finish_non_exhaustive()
    }
}

impl Endpoint {
    /// What messages call a stream or a queue.
    pub fn place(&self, kind: &str, name: &str) -> String {
        format!("RabbitMQ {kind} `{name}` at {}:{}", self.host, self.port)
    }

    /// Waits for a few requests, with the time-out.
    pub fn call<T>(&self, requests: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        BRIDGE.block_on_timeout(self.timeout, requests)?
    }
}

pub(crate) fn check_name(kind: &str, name: &str) -> Result<(), Error> {
    if (1..=MAX_NAME).contains(&name.len()) && !name.contains('\0') {
        return Ok(());
    }
    Err(config_error(format_args!("the name of a RabbitMQ {kind} must be 1 to {MAX_NAME} bytes, and no NUL")))
}

/// Whether this process reads the spout's stream or queue with this index.
pub(crate) fn owns(context: &Open<'_>, index: usize) -> bool {
    let first = usize::from(xxh3_64(context.name.as_bytes()) as u16);
    (first + index) % context.processes.max(1) == context.process
}

pub(crate) fn outage(message: impl fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, message)
}

pub(crate) fn io_failure(error: &io::Error) -> Error {
    match tls::is_refusal(error) {
        true => config_error(format_args!("TLS failed: {error}")),
        false => outage(error),
    }
}
