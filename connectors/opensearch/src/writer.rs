//! Stages and publishes commits, from one recovery to the next.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::{SystemTime, UNIX_EPOCH};

use leister_core::remote::config_error;
use leister_core::sink::Recover;
use leister_core::{Error, ErrorKind, Txid};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::bulk::{Bulks, Limits, Refused};
use crate::cluster::Cluster;
use crate::dead_letters::DeadLetters;
use crate::document::Shape;
use crate::index::{self, Indices};
use crate::ledger::Ledger;
use crate::outbox::{self, Header, Item, Outbox};

const SET_ASIDE: &str = "set refused rows aside with `OpenSearchSink::dead_letter_index`";

/// Where the rows go, and how.
#[derive(Clone)]
pub(crate) struct Target {
    pub index: String,
    pub ledger_index: String,
    pub dead_letter_index: Option<String>,
    pub shape: Shape,
    pub limits: Limits,
    pub allows_async_translog: bool,
}

impl Target {
    fn check(&self) -> Result<(), Error> {
        let names: Vec<_> =
            [&self.index, &self.ledger_index].into_iter().chain(&self.dead_letter_index).collect();
        names.iter().try_for_each(|name| index::check_name(name))?;
        if (1..names.len()).any(|at| names[..at].contains(&names[at])) {
            return Err(config_error("the index, the ledger index and the dead letter index must differ"));
        }
        self.shape.check()
    }

    fn check_durable(&self, indices: &Indices) -> Result<(), Error> {
        if self.allows_async_translog { Ok(()) } else { indices.check_durable() }
    }
}

pub(crate) struct Writer {
    cluster: Arc<Cluster>,
    target: Target,
    ledger: Ledger,
    dead_letters: Option<DeadLetters>,
    /// Tells this sink's ids from those of any other.
    source: u64,
    bulk_bytes: AtomicUsize,
    published: Txid,
    version: u64,
}

impl Writer {
    pub fn recover(cluster: Arc<Cluster>, target: &Target, context: &Recover<'_>) -> Result<Self, Error> {
        target.check()?;
        // This comes first: a cluster that is still starting refuses a read, but says that every index is missing.
        let mut ledger = Ledger::open(&cluster, &target.ledger_index, &target.index, context)?;
        let indices = Indices::inspect(&cluster, &target.index)?;
        target.check_durable(&indices)?;
        if target.shape.key.is_some() {
            indices.check_takes_upserts()?;
        }
        let dead_letters = target.dead_letter_index.clone().map(|index| DeadLetters {
            index,
            topology: context.topology.to_owned(),
            sink: context.name.to_owned(),
        });
        if let Some(letters) = &dead_letters {
            letters
                .prepare(&cluster)
                .and_then(|it| target.check_durable(&it))
                .map_err(|it| letters.placed(it))?;
        }

        let committed = context.committed.txid;
        let outbox = (!context.outbox.is_empty()).then(|| Outbox::decode(context.outbox)).transpose()?;
        // A sink that is new to a running job starts where the job is.
        let start = outbox.as_ref().map_or(committed, |outbox| outbox.header.after);
        let found = ledger.take_over(&cluster, start, indices.exist(), context)?;
        if found.begun > committed {
            let (name, first, last, index) = (context.name, committed + 1, found.begun, &target.index);
            tracing::warn!("sink `{name}` repeats the rows of batches {first} to {last}, in {index}");
        }
        let mut writer = Self {
            cluster,
            target: target.clone(),
            ledger,
            dead_letters,
            source: xxh3_64_with_seed(context.name.as_bytes(), context.log_id),
            bulk_bytes: target.limits.bytes.into(),
            published: found.txid.min(committed),
            version: found.version,
        };
        if let Some(mut outbox) = outbox.filter(|_| found.txid < committed) {
            if indices.are_several() {
                // After a rollover, the index that is written would not see that an earlier one has the id.
                let ids: Vec<_> = outbox.items.iter().map(|item| item.id()).collect();
                let shown = index::find(&writer.cluster, &target.index, &ids)?;
                outbox.items.retain(|item| !shown.contains(&ids[item.number]));
            }
            writer.publish(committed, &outbox)?;
        }
        Ok(writer)
    }

    /// Gives the outbox. `rows` are the JSON of those that go, and of those that come.
    pub fn stage(&mut self, rows: &[Vec<String>; 2]) -> Result<Vec<u8>, Error> {
        // Unlike a txid, the clock is also past the versions of an earlier job, and of other programs' edits.
        let micros = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_micros() as u64;
        let version = micros.max(self.version.saturating_add(1));
        let prefix = format!("{:016x}{version:014x}", self.source);
        let header = Header { after: self.published, version, prefix, refused: Vec::new() };
        outbox::encode(header, rows, &self.target.shape, |refusal| match self.dead_letters {
            Some(_) => Ok(()),
            None => Err(Error::new(
                ErrorKind::Input,
                format_args!(
                    "the row {:.200} cannot be a document: {}; change or filter it, or {SET_ASIDE}",
                    refusal.row, refusal.cause
                ),
            )),
        })
    }

    pub fn publish(&mut self, txid: Txid, outbox: &Outbox<'_>) -> Result<(), Error> {
        let Outbox { header, items } = outbox;
        self.version = self.version.max(header.version);
        let (version, mut has_rows) = (self.version, false);
        if !(items.is_empty() && header.refused.is_empty()) {
            self.ledger.record(&self.cluster, |entry| (entry.begun, entry.version) = (txid, version))?;
            let refused = self.send(&self.target.index, items)?;
            has_rows = refused.len() < items.len();
            self.set_aside(txid, header, &refused)?;
        }
        self.ledger.record(&self.cluster, |entry| {
            (entry.txid, entry.begun, entry.version) = (txid, txid, version);
            entry.has_rows |= has_rows;
        })?;
        self.published = txid;
        Ok(())
    }

    fn send<'a>(&self, index: &str, items: &[Item<'a>]) -> Result<Refused<'a>, Error> {
        let check_fence = &|| self.ledger.check_fence(&self.cluster);
        let in_flight = self.target.limits.in_flight;
        Bulks { cluster: &self.cluster, index, bytes: &self.bulk_bytes, in_flight, check_fence }.send(items)
    }

    fn set_aside(&self, txid: Txid, header: &Header, refused: &Refused<'_>) -> Result<(), Error> {
        let before = header.refused.iter().enumerate().map(|(number, it)| (number, &*it.row, &*it.cause));
        let after =
            refused.iter().map(|(item, cause)| (header.refused.len() + item.number, item.record(), &**cause));
        let count = before.len() + after.len();
        let mut refusals = before.chain(after).peekable();
        let Some(&(_, record, cause)) = refusals.peek() else { return Ok(()) };
        let Some(letters) = &self.dead_letters else {
            // A newer run's versions look like refusals.
            self.ledger.check_fence(&self.cluster)?;
            let message = format!(
                "it refuses {count} of the rows of txid {txid}, such as {record:.200}: {cause}; make the index take \
                 them, or {SET_ASIDE}, and start again"
            );
            return Err(Error::new(ErrorKind::Input, message));
        };
        let body = letters.body(txid, header, refusals);
        let items = outbox::items(&body).unwrap_or_default();
        if let Some((_, cause)) = self.send(&letters.index, &items).map_err(|it| letters.placed(it))?.first()
        {
            let advice = "name an index that does not exist yet, which the sink creates";
            return Err(letters.placed(config_error(format_args!("it refuses a letter: {cause}; {advice}"))));
        }
        tracing::warn!(
            "sink `{}` set {count} of the rows of txid {txid} aside in {}: {cause}",
            letters.sink,
            letters.index
        );
        Ok(())
    }
}
