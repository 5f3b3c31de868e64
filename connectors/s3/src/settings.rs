//! Sets a client up, from code or from the usual places.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use leister_core::Error;
use leister_core::remote::config_error;
use leister_lake::Place;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::{ClientConfigKey, RetryConfig};

use crate::bucket::Bucket;
use crate::http::{Connector, is_on};
use crate::profile::Profile;

/// The client repeats a request for this long. After that, the attempt fails and the job's own retries take over.
const RETRY_TIMEOUT: Duration = Duration::from_secs(10);

const ALLOW_HTTP: Key = Key::Client(ClientConfigKey::AllowHttp);

/// What `s3://BUCKET/PATH` names, with the settings of [`S3::from_env`]. It does not connect yet.
pub fn place(url: &str) -> Result<Place, Error> {
    S3::from_env().place(url)
}

/// How to reach S3. A URL alone needs none: this is for a job with two accounts, or with keys from elsewhere.
///
/// ```
/// let s3 = leister::lake::S3::new().endpoint("http://127.0.0.1:8333").allow_http().keys("id", "secret");
/// assert_eq!(s3.place("s3://lake/logs/")?.to_string(), "s3://lake/logs/");
/// # Ok::<(), leister::Error>(())
/// ```
#[derive(Clone, Default)]
pub struct S3 {
    /// By the names of the environment's variables.
    variables: BTreeMap<String, String>,
    reads_profile: bool,
}

impl S3 {
    /// No settings. Without [`keys`](Self::keys), the client asks the machine's metadata service for some.
    pub fn new() -> Self {
        Self::default()
    }

    /// The `AWS_*` variables, and for what they leave open, the profile in `~/.aws`.
    pub fn from_env() -> Self {
        let all = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
        let variables = all.filter(|(name, value)| name.starts_with("AWS_") && !value.is_empty()).collect();
        Self { variables, reads_profile: true }
    }

    /// The URL of a server other than Amazon's.
    #[must_use]
    pub fn endpoint(self, url: &str) -> Self {
        self.set("AWS_ENDPOINT_URL_S3", url)
    }

    /// Allows an endpoint without TLS.
    #[must_use]
    pub fn allow_http(self) -> Self {
        self.set("AWS_ALLOW_HTTP", "true")
    }

    /// The bucket's region. The default is `us-east-1`.
    #[must_use]
    pub fn region(self, region: &str) -> Self {
        self.set("AWS_REGION", region)
    }

    /// An access key and its secret. It drops any session token.
    #[must_use]
    pub fn keys(mut self, id: &str, secret: &str) -> Self {
        self.variables.remove("AWS_SESSION_TOKEN");
        self.set("AWS_ACCESS_KEY_ID", id).set("AWS_SECRET_ACCESS_KEY", secret)
    }

    /// The token that goes with temporary [`keys`](Self::keys).
    #[must_use]
    pub fn session_token(self, token: &str) -> Self {
        self.set("AWS_SESSION_TOKEN", token)
    }

    fn set(mut self, name: &str, value: &str) -> Self {
        self.variables.insert(name.to_owned(), value.to_owned());
        self
    }

    /// What `s3://BUCKET/PATH` names. The path is taken as it is, with no escapes. It does not connect yet.
    pub fn place(&self, url: &str) -> Result<Place, Error> {
        let (bucket, path) = split_url(url)?;
        let (store, http) = self.build(bucket)?;
        Ok(Place::new(Arc::new(Bucket::new(bucket, store, http)), path))
    }

    /// The client of a bucket, for checkpoints.
    #[doc(hidden)]
    pub fn client(&self, bucket: &str) -> Result<AmazonS3, Error> {
        Ok(self.build(bucket)?.0)
    }

    fn build(&self, bucket: &str) -> Result<(AmazonS3, object_store::client::HttpClient), Error> {
        let mut builder = AmazonS3Builder::new();
        for (name, value) in &self.variables {
            if let Ok(key) = name.to_ascii_lowercase().parse() {
                builder = builder.with_config(key, value);
            }
        }
        if self.reads_profile {
            builder = self.add_profile(builder)?;
        }
        self.check(&builder)?;
        let http = Connector::client(is_on(builder.get_config_value(&ALLOW_HTTP))).map_err(config_error)?;
        let retry = RetryConfig { max_retries: 5, retry_timeout: RETRY_TIMEOUT, ..RetryConfig::default() };
        let store = builder.with_bucket_name(bucket).with_retry(retry).with_http_connector(Connector).build();
        Ok((store.map_err(config_error)?, http))
    }

    fn add_profile(&self, mut builder: AmazonS3Builder) -> Result<AmazonS3Builder, Error> {
        let profile = Profile::read(&self.variables)?;
        let mut wanted = vec![("region", Key::Region), ("endpoint_url", Key::Endpoint)];
        if !has_any(&builder, &[Key::AccessKeyId, Key::SecretAccessKey, Key::WebIdentityTokenFile]) {
            profile.check_keys()?;
            wanted.extend([
                ("aws_access_key_id", Key::AccessKeyId),
                ("aws_secret_access_key", Key::SecretAccessKey),
                ("aws_session_token", Key::Token),
            ]);
        }
        for (name, key) in wanted {
            if let Some(value) = profile.get(name).filter(|_| !has_any(&builder, &[key])) {
                builder = builder.with_config(key, value);
            }
        }
        Ok(builder)
    }

    /// Refuses what would otherwise look like an outage, or show a secret.
    fn check(&self, builder: &AmazonS3Builder) -> Result<(), Error> {
        let value = |key| builder.get_config_value(&key);
        if let Some(endpoint) = value(Key::S3Endpoint).or_else(|| value(Key::Endpoint)) {
            let is_plain = endpoint.starts_with("http://");
            if endpoint.contains(['@', '?']) || !(is_plain || endpoint.starts_with("https://")) {
                return Err(config_error("S3's endpoint is `https://HOST[:PORT]`, with no keys in it"));
            }
            if is_plain && !is_on(value(ALLOW_HTTP)) {
                return Err(config_error(format_args!("{endpoint} has no TLS; set `AWS_ALLOW_HTTP=true`")));
            }
        }
        let sources = [
            Key::AccessKeyId,
            Key::SecretAccessKey,
            Key::WebIdentityTokenFile,
            Key::ContainerCredentialsRelativeUri,
            Key::ContainerCredentialsFullUri,
        ];
        // The client does not know this variable.
        let may_ask = !is_on(self.variables.get("AWS_EC2_METADATA_DISABLED").cloned());
        if !may_ask && !has_any(builder, &sources) && !is_on(value(Key::SkipSignature)) {
            return Err(config_error(
                "there are no keys for S3; set `AWS_ACCESS_KEY_ID` and `AWS_SECRET_ACCESS_KEY`, or `AWS_PROFILE`, \
                 or for a public bucket `AWS_SKIP_SIGNATURE=true`",
            ));
        }
        Ok(())
    }
}

fn has_any(builder: &AmazonS3Builder, keys: &[Key]) -> bool {
    keys.iter().any(|key| builder.get_config_value(key).is_some())
}

/// The bucket and the path. Its error does not repeat the URL, which may hold a key.
pub fn split_url(url: &str) -> Result<(&str, &str), Error> {
    let rest = url.strip_prefix("s3://").or_else(|| url.strip_prefix("s3a://")).unwrap_or_default();
    let (bucket, path) = rest.split_once('/').unwrap_or((rest, ""));
    if bucket.is_empty() || !bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte))
    {
        return Err(config_error("an S3 URL is `s3://BUCKET/PREFIX`; keys go in the `AWS_*` variables"));
    }
    Ok((bucket, path))
}

impl fmt::Debug for S3 {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("S3").field("set", &self.variables.keys()).finish_non_exhaustive()
    }
}
