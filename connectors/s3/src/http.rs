//! The HTTP client. It keeps secrets out of errors, and tells a refusal from an outage.

use std::fmt;
use std::time::Duration;

use leister_core::{ErrorKind, tls};
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse, HttpService,
};
use object_store::{ClientConfigKey, ClientOptions};
use reqwest::StatusCode;
use serde::Deserialize;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// For a whole request, which may carry a large batch.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// The codes under which S3 gives a status of 400 for what passes.
const PASSING: [&str; 6] = [
    "RequestTimeout",
    "SlowDown",
    "Throttling",
    "ThrottlingException",
    "IncompleteBody",
    "IDPCommunicationError",
];

/// The crate's own connector asks rustls for its default provider, which a library must not install.
#[derive(Debug)]
pub(crate) struct Connector;

impl Connector {
    pub fn client(allow_http: bool) -> Result<HttpClient, Box<dyn std::error::Error + Send + Sync>> {
        let tls = tls::builder()?.with_root_certificates(tls::system_roots()).with_no_client_auth();
        let client =
            reqwest::Client::builder().tls_backend_preconfigured(tls).http1_only().https_only(!allow_http);
        Ok(HttpClient::new(Client(client.connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT).build()?)))
    }
}

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let client = Self::client(is_on(options.get_config_value(&ClientConfigKey::AllowHttp)));
        client.map_err(|source| object_store::Error::Generic { store: "S3", source })
    }
}

pub(crate) fn is_on(value: Option<String>) -> bool {
    value.is_some_and(|value| ["1", "true", "on", "yes", "y"].contains(&&*value.to_ascii_lowercase()))
}

#[derive(Debug)]
struct Client(reqwest::Client);

/// What is kept of an error's reply. The rest can repeat the access key, the session token and the signature.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Reply {
    code: String,
    message: String,
    /// The token service puts the two a level further down.
    error: Option<Box<Reply>>,
}

#[async_trait::async_trait]
impl HttpService for Client {
    async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
        let secrets = secrets_of(&request);
        let response = self.0.call(request).await?;
        if response.status().is_success() {
            return Ok(response);
        }
        let (mut parts, body) = response.into_parts();
        let mut reply: Reply = quick_xml::de::from_reader(&body.bytes().await?[..]).unwrap_or_default();
        let Reply { code, message, .. } = reply.error.take().map_or(reply, |inner| *inner);
        let text = if code.is_empty() { message } else { format!("{code}: {message}") };
        let mut text = secrets.iter().fold(text, |text, secret| text.replace(secret, "..."));
        if let Some(region) = parts.headers.get("x-amz-bucket-region").and_then(|it| it.to_str().ok())
            && matches!(parts.status.as_u16(), 301 | 400)
        {
            text += &format!(" (the bucket is in {region}; check `AWS_REGION`)");
        }
        if PASSING.contains(&&*code) {
            parts.status = StatusCode::SERVICE_UNAVAILABLE;
        } else if matches!(parts.status.as_u16(), 301 | 400 | 405 | 501) || code == "NoSuchBucket" {
            return Err(HttpError::new(HttpErrorKind::InvalidRequest, Refusal(parts.status, text)));
        }
        Ok(HttpResponse::from_parts(parts, text.into()))
    }
}

/// The access key, the session token and the signature, in the headers or in a signed URL.
fn secrets_of(request: &HttpRequest) -> Vec<String> {
    let header = |name| request.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let url = reqwest::Url::parse(&request.uri().to_string());
    let query = url.iter().flat_map(|url| url.query_pairs());
    let signed = header("authorization").split([' ', ',']).filter_map(|field| field.split_once('='));
    let fields = query.chain(signed.map(|(name, value)| (name.into(), value.into())));
    let secrets = fields.filter_map(|(name, value)| match name.trim_start_matches("X-Amz-") {
        "Credential" => value.split('/').next().map(str::to_owned),
        "Signature" | "Security-Token" | "WebIdentityToken" => Some(value.into_owned()),
        _ => None,
    });
    secrets.chain([header("x-amz-security-token").to_owned()]).filter(|secret| !secret.is_empty()).collect()
}

/// An answer that asking again will not change.
#[derive(Debug)]
struct Refusal(StatusCode, String);

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {}", self.0, self.1)
    }
}

impl std::error::Error for Refusal {}

/// Whether an error of the client lasts.
pub fn kind_of(error: &object_store::Error) -> ErrorKind {
    use object_store::Error::*;
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    let mut failures = causes.filter_map(|cause| cause.downcast_ref::<HttpError>());
    match error {
        // A missing object is no error, so what was not found is the bucket.
        PermissionDenied { .. } | Unauthenticated { .. } | NotFound { .. } => ErrorKind::Config,
        NotImplemented { .. } | NotSupported { .. } | InvalidPath { .. } => ErrorKind::Config,
        _ if failures.any(|failure| failure.kind() == HttpErrorKind::InvalidRequest) => ErrorKind::Config,
        _ => ErrorKind::Unavailable,
    }
}
