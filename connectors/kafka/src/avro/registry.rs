//! A client of the REST API of Confluent's schema registry.

use std::collections::HashSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use leister_core::http::{self, Client};
use leister_core::{Error, ErrorKind};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::Deserialize;
use serde::de::DeserializeOwned;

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
    client: OnceLock<Client>,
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
        Self { url, authorization: None, ca_file: None, client: OnceLock::new() }
    }

    /// Logs in with a name and password, or an API key and its secret.
    #[must_use]
    pub fn basic_auth(self, user: &str, password: &str) -> Self {
        Self { authorization: Some(http::basic_auth(user, password)), ..self }
    }

    /// Trusts the authorities in this PEM file, instead of the system's.
    #[must_use]
    pub fn ca_file(self, path: impl Into<PathBuf>) -> Self {
        Self { ca_file: Some(path.into()), client: OnceLock::new(), ..self }
    }

    /// Until this has passed, the URL may hold a secret.
    pub(crate) fn check(&self) -> Result<(), Error> {
        if !http::is_base_url(&self.url) {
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
        let headers = [
            Some(("accept", MEDIA_TYPE)),
            body.is_some().then_some(("content-type", MEDIA_TYPE)),
            self.authorization.as_deref().map(|value| ("authorization", value)),
        ];
        let (method, url) = (if body.is_some() { "POST" } else { "GET" }, format!("{}/{path}", self.url));
        let answer = self.client()?.call(
            method,
            &url,
            headers.into_iter().flatten(),
            body.as_ref().map(String::as_bytes),
        );
        let (status, body) = answer.map_err(|cause| self.error(cause.kind(), cause))?;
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

    fn client(&self) -> Result<&Client, Error> {
        if let Some(client) = self.client.get() {
            return Ok(client);
        }
        self.check()?;
        let client = Client::new(&[&self.url], self.ca_file.as_deref(), TIMEOUT, MAX_ANSWER_BYTES)?;
        Ok(self.client.get_or_init(|| client))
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
