//! A sink's document in `leister_sinks`: whose rows it takes, its fence, and how far it has published.

use leister_core::remote::check_format;
use leister_core::sink::Recover;
use leister_core::store::Fence;
use leister_core::{Error, ErrorKind, Txid};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::cluster::{Cluster, segment};
use crate::document::fit;
use crate::index;

const FORMAT: i64 = 1;

/// How often a write is tried while others change the entry.
const TRIES: usize = 20;

/// Part of the stored format.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    format: i64,
    /// In hexadecimal, as JSON's readers round large numbers.
    log_id: String,
    epoch: u64,
    /// The last commit that shows whole.
    pub txid: Txid,
    /// The last commit of which anything may show.
    pub begun: Txid,
    /// The highest external version that may have been sent.
    pub version: u64,
    /// Whether the index has taken a row, and so must exist.
    pub has_rows: bool,
}

/// What a write names, so that it fails if another came first.
#[derive(Deserialize)]
struct Revision {
    _seq_no: u64,
    _primary_term: u64,
}

pub(crate) struct Ledger {
    path: String,
    log_id: String,
    epoch: u64,
    /// As this run last wrote it.
    written: Option<(Entry, Revision)>,
}

impl Ledger {
    /// Creates the ledger's index if it is missing.
    pub fn open(cluster: &Cluster, name: &str, index: &str, context: &Recover<'_>) -> Result<Self, Error> {
        let id = fit(format!("{index}:{}:{}", context.topology, context.name));
        let path = format!("{}/_doc/{}", segment(name), segment(&id));
        if cluster.call("GET", &path, None)?.lacks_index() {
            index::create(cluster, name, &json!({}))
                .map_err(|error| error.at(format_args!("creating {name:?}")))?;
        }
        Ok(Self { path, log_id: format!("{:016x}", context.log_id), epoch: context.epoch, written: None })
    }

    /// Fences older epochs. The sink must have published up to `start` or the committed batch, or be new. If the log is
    /// restored it may be further, and then goes back. Gives the entry as it was.
    pub fn take_over(
        &mut self,
        cluster: &Cluster,
        start: Txid,
        index_exists: bool,
        context: &Recover<'_>,
    ) -> Result<Entry, Error> {
        let committed = context.committed.txid;
        self.update(cluster, |ledger, found| {
            let found = match found {
                Some(entry) if entry.log_id == ledger.log_id || index_exists => entry,
                // Another log's entry has no rows to protect once the index is gone.
                other => Entry {
                    format: FORMAT,
                    log_id: ledger.log_id.clone(),
                    epoch: 0,
                    txid: start,
                    begun: start,
                    version: other.map_or(0, |entry| entry.version),
                    has_rows: false,
                },
            };
            // A log from a backup has an older epoch too, and is not to be told that it was taken over.
            if found.log_id == ledger.log_id && found.begun > committed && !context.restored {
                return Err(ledger.astray(found.begun, committed));
            }
            let found = ledger.own(Some(found))?;
            if found.txid != start && found.txid < committed {
                return Err(ledger.astray(found.txid, committed));
            }
            if found.has_rows && !index_exists {
                return Err(ledger.mismatch("it has been deleted, with the rows that were published"));
            }
            let (txid, begun) = (found.txid.min(committed), found.begun.min(committed));
            Ok((Entry { epoch: ledger.epoch, txid, begun, ..found.clone() }, found))
        })
    }

    /// Changes the entry, unless the run has been taken over.
    pub fn record(&mut self, cluster: &Cluster, change: impl Fn(&mut Entry)) -> Result<(), Error> {
        self.update(cluster, |ledger, found| {
            let mut entry = ledger.own(found)?;
            change(&mut entry);
            Ok((entry, ()))
        })
    }

    pub fn check_fence(&self, cluster: &Cluster) -> Result<(), Error> {
        self.own(self.read(cluster)?.map(|(entry, _)| entry)).map(drop)
    }

    fn own(&self, found: Option<Entry>) -> Result<Entry, Error> {
        let entry =
            found.ok_or_else(|| self.mismatch("the record of what was published has been deleted"))?;
        if entry.log_id != self.log_id {
            return Err(self.mismatch("its rows came from another batch log"));
        }
        if entry.epoch > self.epoch {
            return Err(Fence::new(entry.epoch, 0).refusal(self.epoch));
        }
        Ok(entry)
    }

    fn update<T>(
        &mut self,
        cluster: &Cluster,
        change: impl Fn(&Self, Option<Entry>) -> Result<(Entry, T), Error>,
    ) -> Result<T, Error> {
        for _ in 0..TRIES {
            let (found, revision) = match self.written.take() {
                None => self.read(cluster)?.unzip(),
                written => written.unzip(),
            };
            let (entry, result) = change(self, found)?;
            let condition = revision.map_or("op_type=create".to_owned(), |it| {
                format!("if_seq_no={}&if_primary_term={}", it._seq_no, it._primary_term)
            });
            let answer = cluster.call("PUT", &format!("{}?{condition}", self.path), Some(&json!(entry)))?;
            if answer.status != 409 {
                self.written = Some((entry, answer.json()?));
                return Ok(result);
            }
        }
        Err(Error::new(ErrorKind::Unavailable, format_args!("others keep changing /{}", self.path)))
    }

    fn read(&self, cluster: &Cluster) -> Result<Option<(Entry, Revision)>, Error> {
        let answer = cluster.call("GET", &self.path, None)?;
        if answer.lacks_index() || answer.parse().is_ok_and(|it: Value| it["found"] == false) {
            return Ok(None);
        }
        let found: Value = answer.json()?;
        check_format(found["_source"]["format"].as_i64().unwrap_or(FORMAT), FORMAT)?;
        let read =
            Entry::deserialize(&found["_source"]).and_then(|it| Ok((it, Revision::deserialize(&found)?)));
        read.map(Some).map_err(|cause| {
            Error::new(ErrorKind::Corrupt, format_args!("/{} is damaged: {cause}", self.path))
        })
    }

    fn astray(&self, published: Txid, committed: Txid) -> Error {
        self.mismatch(&format!(
            "it has published txid {published}, but the batch log has committed {committed}"
        ))
    }

    fn mismatch(&self, cause: &str) -> Error {
        let message = format!(
            "{cause}; restore the log and the cluster to the same moment, or accept the index as it is by sending \
             `DELETE /{}` and starting again",
            self.path
        );
        Error::new(ErrorKind::Mismatch, message)
    }
}
