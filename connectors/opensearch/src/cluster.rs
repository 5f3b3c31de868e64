//! Requests to a cluster, through whichever of its nodes answers.

use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use leister_core::http::{self, Client};
use leister_core::remote::config_error;
use leister_core::{Error, ErrorKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::backoff::Backoff;

const MAX_ANSWER_BYTES: u64 = 256 << 20;
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b':');

/// Text as one segment of a path.
pub(crate) fn segment(text: &str) -> impl fmt::Display {
    utf8_percent_encode(text, SEGMENT)
}

/// How to reach a cluster.
pub(crate) struct Access {
    pub urls: Vec<String>,
    pub authorization: Option<String>,
    pub ca_file: Option<PathBuf>,
    pub timeout: Duration,
}

impl Access {
    /// None if a URL is malformed, and so may hold a secret.
    pub fn location(&self) -> Option<String> {
        self.urls.iter().all(|url| http::is_base_url(url)).then(|| self.urls.join(","))
    }
}

pub(crate) struct Cluster {
    client: Client,
    urls: Vec<String>,
    authorization: Option<String>,
    pub timeout: Duration,
    /// The node that is asked, until it fails.
    node: AtomicUsize,
}

pub(crate) struct Answer {
    pub status: u16,
    body: Vec<u8>,
}

/// Why the server turned a request, or an item of a bulk, down.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct Cause {
    #[serde(rename = "type")]
    pub kind: String,
    pub reason: Option<String>,
    caused_by: Option<Box<Cause>>,
}

impl Cluster {
    pub fn new(access: &Access) -> Result<Self, Error> {
        let Access { urls, authorization, ca_file, timeout } = access;
        access.location().ok_or_else(|| {
            config_error("each URL must be http(s)://host[:port][/path]; a password goes to `basic_auth`")
        })?;
        Ok(Self {
            client: Client::new(urls, ca_file.as_deref(), *timeout, MAX_ANSWER_BYTES)?,
            urls: urls.clone(),
            authorization: authorization.clone(),
            timeout: *timeout,
            node: AtomicUsize::new(0),
        })
    }

    /// Tries each node in turn, and waits for a busy one, so the request must be safe to repeat.
    pub fn call(&self, method: &str, path: &str, body: Option<&Value>) -> Result<Answer, Error> {
        let body = body.map(Value::to_string);
        let body = body.as_ref().map(|body| ("application/json", body.as_bytes()));
        let mut backoff = Backoff::new(self.timeout);
        loop {
            let answer = self.call_any(method, path, body)?;
            if !answer.is_busy() {
                return Ok(answer);
            }
            if !backoff.pause() {
                return Err(answer.error());
            }
        }
    }

    fn call_any(&self, method: &str, path: &str, body: Option<(&str, &[u8])>) -> Result<Answer, Error> {
        for _ in 1..self.urls.len() {
            match self.call_once(method, path, body) {
                Err(error) if error.kind() == ErrorKind::Unavailable => tracing::warn!("{error}"),
                result => return result,
            }
        }
        self.call_once(method, path, body)
    }

    /// `body` has its media type. If the node fails, the next call goes to another.
    pub fn call_once(&self, method: &str, path: &str, body: Option<(&str, &[u8])>) -> Result<Answer, Error> {
        let node = self.node.load(Relaxed);
        let url = &self.urls[node];
        let headers = [
            body.map(|(media_type, _)| ("content-type", media_type)),
            self.authorization.as_deref().map(|value| ("authorization", value)),
        ];
        let (headers, body) = (headers.into_iter().flatten(), body.map(|(_, body)| body));
        let result = self.client.call(method, &format!("{url}/{path}"), headers, body);
        let result = result.and_then(|(status, body)| {
            let answer = Answer { status: status.as_u16(), body };
            if status.is_server_error() && !answer.is_busy() { Err(answer.error()) } else { Ok(answer) }
        });
        result.map_err(|error| {
            self.node.store((node + 1) % self.urls.len(), Relaxed);
            if self.urls.len() > 1 { error.at(format_args!("the node {url}")) } else { error }
        })
    }
}

impl Answer {
    /// The body of a success.
    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Error> {
        if !(200..300).contains(&self.status) {
            return Err(self.error());
        }
        self.parse().map_err(unknown_answer)
    }

    pub fn parse<T: DeserializeOwned>(&self) -> serde_json::Result<T> {
        serde_json::from_slice(&self.body)
    }

    pub fn cause(&self) -> Cause {
        #[derive(Deserialize)]
        struct Failure {
            error: Cause,
        }

        // A proxy's answer has any form.
        let text = || format!("{:.200}", String::from_utf8_lossy(&self.body).replace(char::is_control, " "));
        self.parse()
            .map_or_else(|_| Cause { reason: Some(text()), ..Cause::default() }, |it: Failure| it.error)
    }

    /// Whether the node is well, and a queue is full or a shard is still starting.
    pub fn is_busy(&self) -> bool {
        match self.status {
            429 => !self.cause().is_block(),
            503 => self.cause().kind == "no_shard_available_action_exception",
            _ => false,
        }
    }

    pub fn lacks_index(&self) -> bool {
        self.status == 404 && self.cause().kind == "index_not_found_exception"
    }

    pub fn error(&self) -> Error {
        self.cause().error(self.status)
    }
}

pub(crate) fn unknown_answer(cause: impl fmt::Display) -> Error {
    config_error(format_args!("the answer is not that of OpenSearch or Elasticsearch: {cause}"))
}

impl Cause {
    /// Whether the index is closed or read-only, as it is for maintenance and on a full disk.
    pub fn is_block(&self) -> bool {
        matches!(&*self.kind, "cluster_block_exception" | "index_closed_exception")
    }

    pub fn error(&self, status: u16) -> Error {
        let (kind, advice) = match status {
            _ if self.is_block() => (ErrorKind::Unavailable, ""),
            408 | 429 | 500.. => (ErrorKind::Unavailable, ""),
            401 => (ErrorKind::Config, "; check the password or API key"),
            403 => (ErrorKind::Config, "; grant the privilege"),
            404 if self.kind == "index_not_found_exception" => (ErrorKind::Config, "; create the index"),
            _ => (ErrorKind::Config, ""),
        };
        Error::new(kind, format_args!("status {status}: {self}{advice}"))
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let chain = std::iter::successors(Some(self), |cause| cause.caused_by.as_deref()).take(3);
        let parts = chain.flat_map(|cause| [&*cause.kind, cause.reason.as_deref().unwrap_or_default()]);
        let parts: Vec<_> =
            parts.filter(|part| !part.is_empty()).map(|part| format!("{part:.500}")).collect();
        f.write_str(&parts.join(": "))
    }
}
