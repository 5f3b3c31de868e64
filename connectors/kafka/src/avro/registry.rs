//! A client of the REST API of Confluent's schema registry.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use leister_core::{Error, ErrorKind, tls};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use ureq::Agent;
use ureq::http::{Request, Uri};
use ureq::tls::{Certificate, TlsConfig};

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_ANSWER_BYTES: u64 = 16 << 20;
/// The most schemas that one refers to, however indirectly.
const MAX_REFERENCES: usize = 256;
const MEDIA_TYPE: &str = "application/vnd.schemaregistry.v1+json";
const SCHEMA_NOT_FOUND: u32 = 40403;
const SEGMENT: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// A schema registry with the API of Confluent's, which holds the schemas of Avro messages.
///
/// ```
/// let registry = leister::format::SchemaRegistry::new("https://registry.example").basic_auth("job", "hunter2");
/// assert!(!format!("{registry:?}").contains("hunter2"));
/// ```
#[derive(Clone)]
pub struct SchemaRegistry {
    url: String,
    authorization: Option<String>,
    ca_file: Option<PathBuf>,
    agent: OnceLock<Agent>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Registered {
    schema: String,
    schema_type: Option<String>,
    references: Option<Vec<Reference>>,
}

#[derive(Clone, Deserialize, PartialEq, Eq, Hash)]
struct Reference {
    subject: String,
    version: i64,
}

/// What a registry says when it turns a request down.
#[derive(Default, Deserialize)]
struct Refusal {
    error_code: u32,
    message: String,
}

impl SchemaRegistry {
    /// The registry at this `http://` or `https://` URL.
    pub fn new(url: impl Into<String>) -> Self {
        let url = url.into().trim_end_matches('/').to_owned();
        Self { url, authorization: None, ca_file: None, agent: OnceLock::new() }
    }

    /// Logs in with a name and password, or an API key and its secret.
    #[must_use]
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        let authorization = Some(format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}"))));
        Self { authorization, ..self }
    }

    /// Trusts the authorities in this PEM file, instead of the system's.
    #[must_use]
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), agent: OnceLock::new(), ..self }
    }

    /// Until this has passed, the URL may hold a secret.
    pub(crate) fn check(&self) -> Result<(), Error> {
        let has_host = |uri: Uri| matches!(uri.scheme_str(), Some("http" | "https")) && uri.host().is_some();
        if self.url.contains(['@', '?', '#']) || !self.url.parse().is_ok_and(has_host) {
            let rule =
                "a schema registry's URL is http(s)://host[:port][/path]; a password goes to `basic_auth`";
            return Err(Error::new(ErrorKind::Config, rule));
        }
        Ok(())
    }

    /// The schema with this id, after those that it refers to. The inner error says why no message can have the id.
    pub(crate) fn schemas(&self, id: u32) -> Result<Result<Vec<String>, String>, Error> {
        // Ids are positive in 32 bits, and a registry answers to any other as to a wrong URL.
        let found = (id <= i32::MAX.unsigned_abs()).then(|| self.call(&format!("schemas/ids/{id}"), None));
        let Some(Some(found)) = found.transpose()? else {
            return Ok(Err("the registry does not have it".to_owned()));
        };
        let Registered { schema_type, .. } = &found;
        if let Some(other) = schema_type.as_ref().filter(|kind| *kind != "AVRO") {
            return Ok(Err(format!("it is of type {other:.50}, and not Avro")));
        }
        let mut schemas = Vec::new();
        self.gather(found, &mut HashSet::new(), &mut schemas)?;
        Ok(Ok(schemas))
    }

    fn gather(
        &self,
        found: Registered,
        seen: &mut HashSet<Reference>,
        all: &mut Vec<String>,
    ) -> Result<(), Error> {
        for reference in found.references.unwrap_or_default() {
            let subject = utf8_percent_encode(&reference.subject, SEGMENT);
            let path = format!("subjects/{subject}/versions/{}?deleted=true", reference.version);
            if !seen.insert(reference) {
                continue;
            }
            if seen.len() > MAX_REFERENCES {
                let cause = format_args!("a schema refers to more than {MAX_REFERENCES} others");
                return Err(self.error(ErrorKind::Input, cause));
            }
            let lacks =
                || self.error(ErrorKind::Input, format_args!("a schema refers to {path}, which is gone"));
            self.gather(self.call(&path, None)?.ok_or_else(lacks)?, seen, all)?;
        }
        all.push(found.schema);
        Ok(())
    }

    /// The id of the schema, which becomes the subject's next version if it is new and compatible.
    pub(crate) fn register(&self, subject: &str, schema: &str) -> Result<u32, Error> {
        #[derive(Deserialize)]
        struct Id {
            id: u32,
        }

        let path = format!("subjects/{}/versions", utf8_percent_encode(subject, SEGMENT));
        let answer: Option<Id> =
            self.call(&path, Some(serde_json::json!({ "schema": schema }).to_string()))?;
        answer
            .map(|answer| answer.id)
            .ok_or_else(|| self.error(ErrorKind::Config, "it gave the schema no id"))
    }

    /// None if the registry has no such schema.
    fn call<T: DeserializeOwned>(&self, path: &str, body: Option<String>) -> Result<Option<T>, Error> {
        let agent = self.agent()?;
        let mut request = Request::builder().uri(format!("{}/{path}", self.url)).header("accept", MEDIA_TYPE);
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let answer = match body {
            Some(body) => {
                request.method("POST").header("content-type", MEDIA_TYPE).body(body).map(|r| agent.run(r))
            }
            None => request.body(()).map(|request| agent.run(request)),
        };
        let read = answer.map_err(|cause| self.error(ErrorKind::Config, cause))?.and_then(|mut answer| {
            Ok((answer.status(), answer.body_mut().with_config().limit(MAX_ANSWER_BYTES).read_to_vec()?))
        });
        let (status, body) = read.map_err(|cause| {
            let is_lasting = match &cause {
                ureq::Error::Io(cause) => tls::is_refusal(cause),
                other => matches!(other, ureq::Error::Rustls(_) | ureq::Error::BodyExceedsLimit(_)),
            };
            self.error(if is_lasting { ErrorKind::Config } else { ErrorKind::Unavailable }, cause)
        })?;
        if status.is_success() {
            let unknown = |cause| {
                self.error(ErrorKind::Config, format_args!("its answer is not a registry's: {cause}"))
            };
            return serde_json::from_slice(&body).map(Some).map_err(unknown);
        }
        let Refusal { error_code, message } = serde_json::from_slice(&body).unwrap_or_default();
        let kind = match status.as_u16() {
            404 if error_code == SCHEMA_NOT_FOUND => return Ok(None),
            408 | 429 | 500.. => ErrorKind::Unavailable,
            409 => ErrorKind::Mismatch,
            _ => ErrorKind::Config,
        };
        Err(self.error(kind, format_args!("{status} for /{path}: {message:.1000}")))
    }

    fn agent(&self) -> Result<&Agent, Error> {
        if let Some(agent) = self.agent.get() {
            return Ok(agent);
        }
        self.check()?;
        let roots = match &self.ca_file {
            Some(path) => tls::read_roots(path)?.1,
            None if self.url.to_ascii_lowercase().starts_with("https") => {
                rustls_native_certs::load_native_certs().certs
            }
            None => Vec::new(),
        };
        let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
        let tls = TlsConfig::builder()
            .root_certs(ureq::tls::RootCerts::Specific(Arc::new(roots)))
            .unversioned_rustls_crypto_provider(tls::provider());
        let config = Agent::config_builder().timeout_global(Some(TIMEOUT)).http_status_as_error(false);
        Ok(self.agent.get_or_init(|| config.max_redirects(0).tls_config(tls.build()).build().into()))
    }

    fn error(&self, kind: ErrorKind, cause: impl fmt::Display) -> Error {
        Error::new(kind, format_args!("the schema registry at {}: {cause}", self.url))
    }
}

impl fmt::Debug for SchemaRegistry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let url = self.check().is_ok().then_some(&self.url);
        f.debug_struct("SchemaRegistry").field("url", &url).finish_non_exhaustive()
    }
}
