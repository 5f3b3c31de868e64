//! The S3 client, set up from the usual `AWS_*` variables.

use std::time::Duration;

use leister_core::tls;
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::client::{HttpClient, HttpConnector};
use object_store::{ClientConfigKey, ClientOptions, RetryConfig};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// For a whole request, which may carry a large batch.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// The client repeats a request for this long. After that, the attempt fails and the job's own retries take over.
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn connect(bucket: &str) -> object_store::Result<AmazonS3> {
    let retry = RetryConfig { max_retries: 5, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
    AmazonS3Builder::from_env()
        .with_bucket_name(bucket)
        .with_retry(retry)
        .with_http_connector(Connector)
        .build()
}

/// The crate's own connector asks rustls for its default provider, which a library must not install.
#[derive(Debug)]
struct Connector;

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let build = || -> Result<_, Box<dyn std::error::Error + Send + Sync>> {
            let tls = rustls::ClientConfig::builder_with_provider(tls::provider())
                .with_safe_default_protocol_versions()?
                .with_root_certificates(tls::system_roots())
                .with_no_client_auth();
            let allow_http = options.get_config_value(&ClientConfigKey::AllowHttp).unwrap_or_default();
            let allow_http = ["1", "true", "on", "yes", "y"].contains(&&*allow_http.to_ascii_lowercase());
            let client = reqwest::Client::builder()
                .tls_backend_preconfigured(tls)
                .http1_only()
                .https_only(!allow_http);
            Ok(client.connect_timeout(CONNECT_TIMEOUT).timeout(REQUEST_TIMEOUT).build()?)
        };
        build().map(HttpClient::new).map_err(|source| object_store::Error::Generic { store: "S3", source })
    }
}
