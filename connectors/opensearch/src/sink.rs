//! The sinks and their options.
//!
//! A commit's rows wait in the outbox, with ids and versions that make it harmless to send them again.

use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use leister_core::remote::{DEFAULT_TIMEOUT, clamp_timeout, config_error};
use leister_core::sink::{Delivery, Publish, Recover, Sink, Stage};
use leister_core::{Change, Error, ErrorKind, http, net_changes};
use serde::Serialize;

use crate::bulk::Limits;
use crate::cluster::{Access, Cluster};
use crate::document::{Shape, to_json};
use crate::outbox::Outbox;
use crate::writer::{Target, Writer};

/// A [`Sink`] that writes each row once to an index of OpenSearch or Elasticsearch, after its batch has committed.
///
/// A struct or map is the document. The members of a tuple, or a lone value, get their names from
/// [`fields`](Self::fields). A commit does not show all at once.
///
/// ```
/// use leister::sink::{Delivery, Sink};
/// # use leister_opensearch::OpenSearchSink;
///
/// let sink = OpenSearchSink::upsert("https://search.example:9200", "totals", ["word"])
///     .fields(["word", "count"])
///     .basic_auth("job", "hunter2");
/// assert_eq!(Sink::<(String, u64)>::delivery(&sink), Delivery::ExactlyOnce);
/// assert!(!format!("{sink:?}").contains("hunter2"));
/// ```
pub struct OpenSearchSink {
    access: Access,
    target: Target,
    /// It outlives a recovery, so that a node that has failed is not the first to be asked again.
    cluster: Option<Arc<Cluster>>,
    writer: Option<Writer>,
}

impl OpenSearchSink {
    /// Adds every row to an index, alias or data stream. `urls` are those of some nodes, with commas between them.
    pub fn append(urls: impl AsRef<str>, index: impl Into<String>) -> Self {
        let urls = urls.as_ref().split(',').map(|url| url.trim().trim_end_matches('/').to_owned()).collect();
        let target = Target {
            index: index.into(),
            ledger_index: "leister_sinks".to_owned(),
            dead_letter_index: None,
            shape: Shape { key: None, delimiter: '_', fields: Vec::new() },
            limits: Limits { bytes: 2 << 20, in_flight: 4 },
            allows_async_translog: false,
        };
        let access = Access { urls, authorization: None, ca_file: None, timeout: DEFAULT_TIMEOUT };
        Self { access, target, cluster: None, writer: None }
    }

    /// Adds each row, or replaces the document with the same key. The key's fields make the document's `_id`.
    pub fn upsert(
        urls: impl AsRef<str>,
        index: impl Into<String>,
        key: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let mut sink = Self::append(urls, index);
        sink.target.shape.key = Some(key.into_iter().map(Into::into).collect());
        sink
    }

    /// Makes an [`upsert`](Self::upsert) take [`Change`]s, and keep its index equal to their rows. A key that a commit
    /// retracts and inserts is replaced, and one that it only retracts is deleted.
    #[must_use]
    pub fn changes(self) -> OpenSearchChangeSink {
        OpenSearchChangeSink(self)
    }

    /// The names that the members of a tuple get, in order.
    #[must_use]
    pub fn fields(mut self, fields: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.target.shape.fields = fields.into_iter().map(Into::into).collect();
        self
    }

    /// What stands between the fields of a key in an `_id`. The default is `_`.
    #[must_use]
    pub fn key_delimiter(mut self, delimiter: char) -> Self {
        self.target.shape.delimiter = delimiter;
        self
    }

    /// Sets each row that the index refuses aside in this one, instead of stopping the job. That includes the rows of
    /// a commit that has already stopped it. The index is created if it is missing.
    #[must_use]
    pub fn dead_letter_index(mut self, index: impl Into<String>) -> Self {
        self.target.dead_letter_index = Some(index.into());
        self
    }

    /// Where the sink records how far it has published. The default is `leister_sinks`.
    #[must_use]
    pub fn ledger_index(mut self, index: impl Into<String>) -> Self {
        self.target.ledger_index = index.into();
        self
    }

    /// Accepts an index whose `index.translog.durability` is `async`, and so loses rows if its server crashes.
    #[must_use]
    pub fn allow_async_translog(mut self) -> Self {
        self.target.allows_async_translog = true;
        self
    }

    /// The size at which a bulk request ends. The default is 2 MiB.
    #[must_use]
    pub fn bulk_bytes(mut self, bytes: usize) -> Self {
        self.target.limits.bytes = bytes.max(1);
        self
    }

    /// How many bulk requests may be under way at once, from 1 to 64. The default is 4.
    #[must_use]
    pub fn bulks_in_flight(mut self, requests: usize) -> Self {
        self.target.limits.in_flight = requests.clamp(1, 64);
        self
    }

    /// Logs in with a name and password.
    #[must_use]
    pub fn basic_auth(mut self, user: &str, password: &str) -> Self {
        self.access.authorization = Some(http::basic_auth(user, password));
        self
    }

    /// Logs in with an API key of Elasticsearch's, in the form that it calls `encoded`.
    #[must_use]
    pub fn api_key(mut self, key: &str) -> Self {
        self.access.authorization = Some(format!("ApiKey {}", key.trim()));
        self
    }

    /// Trusts the authorities in this PEM file, instead of the system's.
    #[must_use]
    pub fn ca_file(mut self, path: impl Into<PathBuf>) -> Self {
        self.access.ca_file = Some(path.into());
        self
    }

    /// How long a request may take, and how long a busy server is asked again. The default is 30 seconds.
    #[must_use]
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.access.timeout = clamp_timeout(timeout);
        self
    }

    fn place(&self) -> String {
        let location = self.access.location().map(|urls| format!(" at {urls}"));
        format!("index {:?}{}", self.target.index, location.unwrap_or_default())
    }

    fn placed<T>(&mut self, step: impl FnOnce(&mut Self) -> Result<T, Error>) -> anyhow::Result<T> {
        Ok(step(self).map_err(|error| error.at(self.place()))?)
    }

    fn writer(&mut self) -> Result<&mut Writer, Error> {
        self.writer.as_mut().ok_or_else(|| Error::new(ErrorKind::Failed, "the sink has not recovered"))
    }

    fn reopen(&mut self, context: &Recover<'_>) -> Result<(), Error> {
        self.writer = None;
        let cluster = match &self.cluster {
            Some(cluster) => cluster,
            None => self.cluster.insert(Cluster::new(&self.access)?.into()),
        };
        self.writer = Some(Writer::recover(cluster.clone(), &self.target, context)?);
        Ok(())
    }
}

impl<T: Serialize> Sink<T> for OpenSearchSink {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.placed(|sink| sink.reopen(context))
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        let rows = rows.into_iter().map(|row| to_json(&row));
        context.outbox =
            self.placed(|sink| sink.writer()?.stage(&[Vec::new(), rows.collect::<Result<_, _>>()?]))?;
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.placed(|sink| sink.writer()?.publish(context.id.txid, &Outbox::decode(context.outbox)?))
    }
}

/// An [`OpenSearchSink`] that also deletes documents. [`OpenSearchSink::changes`] makes one.
#[derive(Debug)]
pub struct OpenSearchChangeSink(OpenSearchSink);

impl<T: Serialize> Sink<Change<T>> for OpenSearchChangeSink {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.0.placed(|sink| match sink.target.shape.key {
            Some(_) => sink.reopen(context),
            None => Err(config_error("changes need a key; make the sink with `OpenSearchSink::upsert`")),
        })
    }

    fn stage(&mut self, changes: Vec<Change<T>>, context: &mut Stage) -> anyhow::Result<()> {
        let changes =
            changes.into_iter().map(|change| to_json(change.row()).map(|json| change.map(|_| json)));
        context.outbox =
            self.0.placed(|sink| sink.writer()?.stage(&net_changes(changes.collect::<Result<_, _>>()?)))?;
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        Sink::<()>::publish(&mut self.0, context)
    }
}

impl fmt::Debug for OpenSearchSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OpenSearchSink").field("place", &self.place()).finish_non_exhaustive()
    }
}
