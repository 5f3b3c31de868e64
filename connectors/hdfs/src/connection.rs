//! Blocking calls to the client, which is made on first use.

use std::sync::atomic::{AtomicBool, Ordering};

use hdfs_native::{Client, HdfsError};
use leister_core::Error;
use leister_core::bridge::Bridge;
use parking_lot::Mutex;

use crate::errors::translate;
use crate::settings::Settings;

pub(crate) struct Connection {
    settings: Settings,
    authority: String,
    /// It reconnects, logs in again and fails over by itself.
    client: Mutex<Option<Client>>,
    has_worked: AtomicBool,
    bridge: Bridge,
}

impl Connection {
    pub fn new(settings: Settings, authority: &str) -> Self {
        Self {
            settings,
            authority: authority.to_owned(),
            client: Mutex::default(),
            has_worked: AtomicBool::default(),
            bridge: Bridge::new("hdfs"),
        }
    }

    pub fn url(&self, key: &str) -> String {
        format!("hdfs://{}/{key}", self.authority)
    }

    /// Makes a call about `key`, whose path it gets.
    pub fn call<R>(
        &self,
        key: &str,
        call: impl AsyncFnOnce(&Client, &str) -> Result<R, HdfsError>,
    ) -> Result<R, Error> {
        let called = self.client().and_then(|client| {
            let outcome =
                self.bridge.block_on_timeout(self.settings.timeout(), call(&client, &format!("/{key}")))?;
            outcome.map_err(|cause| translate(&cause, self.has_worked.load(Ordering::Relaxed)))
        });
        self.has_worked.fetch_or(called.is_ok(), Ordering::Relaxed);
        called.map_err(|error| error.at(self.url(key)))
    }

    fn client(&self) -> Result<Client, Error> {
        match &mut *self.client.lock() {
            Some(client) => Ok(client.clone()),
            none => Ok(none
                .insert(self.bridge.block_on(async { self.settings.client(&self.authority) })??)
                .clone()),
        }
    }
}

pub(crate) fn if_found<R>(outcome: Result<R, HdfsError>) -> Result<Option<R>, HdfsError> {
    match outcome {
        Err(HdfsError::FileNotFound(_)) => Ok(None),
        other => other.map(Some),
    }
}

pub(crate) fn if_free<R>(outcome: Result<R, HdfsError>) -> Result<Option<R>, HdfsError> {
    match outcome {
        Err(HdfsError::AlreadyExists(_)) => Ok(None),
        other => other.map(Some),
    }
}
