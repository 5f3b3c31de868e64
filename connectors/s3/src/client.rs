//! Waits for the calls to one bucket.

use leister_core::Error;
use leister_core::bridge::Bridge;
use object_store::aws::AmazonS3;
use object_store::client::HttpClient;

use crate::http::kind_of;

pub(crate) struct Client {
    pub root: String,
    pub store: AmazonS3,
    /// For the one request that `store` lacks.
    pub http: HttpClient,
    bridge: Bridge,
}

impl Client {
    pub fn new(bucket: &str, store: AmazonS3, http: HttpClient) -> Self {
        Self { root: format!("s3://{bucket}/"), store, http, bridge: Bridge::new("s3") }
    }

    pub fn wait<T>(
        &self,
        verb: &str,
        key: &str,
        call: impl Future<Output = object_store::Result<T>>,
    ) -> Result<T, Error> {
        let outcome = self.bridge.block_on(call)?;
        outcome
            .map_err(|cause| Error::new(kind_of(&cause), format_args!("{verb} {}{key}: {cause}", self.root)))
    }
}

/// For a call whose work is done if what it names is gone.
pub(crate) fn unless_missing<T>(outcome: object_store::Result<T>) -> object_store::Result<()> {
    match outcome {
        Err(object_store::Error::NotFound { .. }) => Ok(()),
        outcome => outcome.map(drop),
    }
}
