use std::fmt;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use leister_core::remote::config_error;

use crate::{Answer, Error};

/// Where a topology listens, who may ask it, and how much a client may take. By default nothing listens.
///
/// The settings are checked, and the ports bound, when the topology starts and before it touches a store.
///
/// ```
/// use leister::server::ServerConfig;
///
/// let server = ServerConfig::new().http("0.0.0.0:3774").token("s3cret").max_connections(500);
/// assert!(!format!("{server:?}").contains("s3cret"));
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ServerConfig {
    pub(super) http: Option<String>,
    pub(super) thrift: Option<String>,
    pub(super) token: Option<TokenSource>,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<(PathBuf, PathBuf)>,
    pub(super) allow_unauthenticated: bool,
    pub(super) allowed_hosts: Vec<String>,
    pub(super) limits: Limits,
    pub(super) allow_control: bool,
    pub(super) allow_events: bool,
    pub(super) allow_inspect: bool,
    pub(super) functions: Vec<OwnFunction>,
}

impl ServerConfig {
    #[cfg(feature = "cli")]
    pub(crate) fn http_address(&self) -> Option<&str> {
        self.http.as_deref()
    }

    /// A server that listens nowhere.
    pub fn new() -> Self {
        Self::default()
    }

    /// Serves DRPC, metrics and the dashboard at `HOST:PORT`. Storm's port is 3774; port 0 picks a free one.
    pub fn http(mut self, addr: impl Into<String>) -> Self {
        self.http = Some(addr.into());
        self
    }

    /// Serves Storm's `DistributedRPC` Thrift service at `HOST:PORT`. Storm's port is 3772.
    ///
    /// Neither the token nor TLS applies to this port, so off loopback it always needs
    /// [`allow_unauthenticated`](Self::allow_unauthenticated).
    pub fn thrift(mut self, addr: impl Into<String>) -> Self {
        self.thrift = Some(addr.into());
        self
    }

    /// Requires `Authorization: Bearer TOKEN` over HTTP, except for health checks and the dashboard's own files.
    pub fn token(mut self, token: impl Into<String>) -> Self {
        self.token = Some(TokenSource::Given(token.into()));
        self
    }

    /// Like [`token`](Self::token), read from a file at the start. White space around it is ignored.
    pub fn token_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.token = Some(TokenSource::File(path.into()));
        self
    }

    /// Serves HTTPS in place of HTTP. Both files are PEM, and the server's own certificate comes first.
    #[cfg(feature = "tls")]
    pub fn tls(mut self, certificates: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        self.tls = Some((certificates.into(), key.into()));
        self
    }

    /// Lets a port that no token guards listen off loopback, where anyone who reaches it can query.
    pub fn allow_unauthenticated(mut self) -> Self {
        self.allow_unauthenticated = true;
        self
    }

    /// Accepts one more name in the `Host` header.
    ///
    /// Without a token, other names than the server's own are refused, so that a web page cannot read
    /// from it by pointing its own name at this machine.
    pub fn allow_host(mut self, name: impl Into<String>) -> Self {
        self.allowed_hosts.push(name.into());
        self
    }

    /// The longest argument of a query. Past it, HTTP answers 413. Default: 1 MiB.
    pub fn max_argument_bytes(mut self, bytes: usize) -> Self {
        self.limits.argument_bytes = bytes;
        self
    }

    /// Opens the routes that pause, resume and back up the job. It needs a [`token`](Self::token), whose holder can
    /// then write a backup wherever the process can.
    pub fn allow_control(mut self) -> Self {
        self.allow_control = true;
        self
    }

    /// Streams the entries and changes of every state and view as server-sent events, at `/events/STATE`.
    pub fn allow_events(mut self) -> Self {
        self.allow_events = true;
        self
    }

    /// Lets `leister inspect --url` read the batch log, and the entries of every state and view.
    pub fn allow_inspect(mut self) -> Self {
        self.allow_inspect = true;
        self
    }

    /// Serves a DRPC function that the program answers itself, outside the topology. `answer` gets the argument, and
    /// gives JSON. It runs on the server's thread, so it must not block.
    ///
    /// ```
    /// use leister::{Answer, server::ServerConfig};
    ///
    /// let length = |word: String| async move { Ok(Answer::new(format!("[[{}]]", word.len()), 0)) };
    /// let server = ServerConfig::new().function("length", length);
    /// ```
    #[doc(hidden)]
    pub fn function<F>(
        mut self,
        name: impl Into<String>,
        answer: impl Fn(String) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Answer<String>, Error>> + Send + 'static,
    {
        let answer: Arc<Answering> = Arc::new(move |args| Box::pin(answer(args)));
        self.functions.push(OwnFunction { name: name.into(), answer });
        self
    }

    /// The most open streams of events. Past it, HTTP answers 503. Default: 100.
    pub fn max_subscribers(mut self, subscribers: usize) -> Self {
        self.limits.subscribers = subscribers;
        self
    }

    /// The longest snapshot in a stream of events, or for `inspect`. Past it, HTTP answers 400. Default: 64 MiB.
    pub fn max_snapshot_bytes(mut self, bytes: usize) -> Self {
        self.limits.snapshot_bytes = bytes;
        self
    }

    /// The longest Thrift frame. Past it, the call fails and the connection closes. Default: 1 MiB.
    pub fn max_frame_bytes(mut self, bytes: usize) -> Self {
        self.limits.frame_bytes = bytes;
        self
    }

    /// The most open connections, over both ports. Past it, HTTP answers 503.
    ///
    /// Default: 4,096, or half the process's limit on open files if that is less, so that clients cannot
    /// take the files that a commit needs.
    pub fn max_connections(mut self, connections: usize) -> Self {
        self.limits.connections = connections;
        self
    }

    /// How long a connection may stay open without starting a request.
    ///
    /// Default: 5 minutes for HTTP. Storm's client does not connect again, so a Thrift connection that has been
    /// idle for that long is closed only when a new connection needs its place.
    pub fn idle_timeout(mut self, timeout: Duration) -> Self {
        self.limits.idle_timeout = timeout;
        self.limits.keeps_idle_thrift = false;
        self
    }

    /// How long a client may take over a TLS handshake, sending a body or frame, or reading a reply.
    /// Default: 10 seconds.
    pub fn transfer_timeout(mut self, timeout: Duration) -> Self {
        self.limits.transfer_timeout = timeout;
        self
    }
}

type Reply = Pin<Box<dyn Future<Output = Result<Answer<String>, Error>> + Send>>;
type Answering = dyn Fn(String) -> Reply + Send + Sync;

#[derive(Clone)]
pub(super) struct OwnFunction {
    pub name: String,
    pub answer: Arc<Answering>,
}

impl fmt::Debug for OwnFunction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.fmt(f)
    }
}

#[derive(Clone)]
pub(crate) enum TokenSource {
    Given(String),
    File(PathBuf),
}

impl fmt::Debug for TokenSource {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Given(_) => f.write_str("<hidden>"),
            Self::File(path) => path.fmt(f),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Limits {
    pub argument_bytes: usize,
    pub frame_bytes: usize,
    pub connections: usize,
    pub subscribers: usize,
    pub snapshot_bytes: usize,
    pub idle_timeout: Duration,
    /// Whether a Thrift connection outlives the idle time-out for as long as there is room.
    pub keeps_idle_thrift: bool,
    pub transfer_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            argument_bytes: 1 << 20,
            frame_bytes: 1 << 20,
            connections: open_file_limit().map_or(4096, |files| (files / 2).min(4096) as usize),
            subscribers: 100,
            snapshot_bytes: 64 << 20,
            idle_timeout: Duration::from_secs(300),
            keeps_idle_thrift: true,
            transfer_timeout: Duration::from_secs(10),
        }
    }
}

impl Limits {
    /// Refuses limits that nothing could meet, and caps those meant as "no limit" so that they cannot overflow.
    pub fn checked(mut self) -> Result<Self, Error> {
        const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
        let settings = [
            ("max_argument_bytes", self.argument_bytes == 0),
            ("max_frame_bytes", self.frame_bytes == 0),
            ("max_connections", self.connections == 0),
            ("max_subscribers", self.subscribers == 0),
            ("max_snapshot_bytes", self.snapshot_bytes == 0),
            ("idle_timeout", self.idle_timeout.is_zero()),
            ("transfer_timeout", self.transfer_timeout.is_zero()),
        ];
        if let Some((name, _)) = settings.into_iter().find(|&(_, zero)| zero) {
            return Err(config_error(format_args!("the server's {name} is 0; give it a positive value")));
        }
        self.connections = self.connections.min(tokio::sync::Semaphore::MAX_PERMITS);
        self.subscribers = self.subscribers.min(tokio::sync::Semaphore::MAX_PERMITS);
        self.idle_timeout = self.idle_timeout.min(YEAR);
        self.transfer_timeout = self.transfer_timeout.min(YEAR);
        Ok(self)
    }
}

#[cfg(unix)]
fn open_file_limit() -> Option<u64> {
    rustix::process::getrlimit(rustix::process::Resource::Nofile).current
}

#[cfg(not(unix))]
fn open_file_limit() -> Option<u64> {
    None
}
