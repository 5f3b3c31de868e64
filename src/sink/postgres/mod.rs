//! Rows in a PostgreSQL table.
//!
//! A commit's rows wait in the outbox. Publishing inserts them and records their txid in one transaction.

mod ledger;
mod outbox;
mod table;

use std::fmt;

use serde::Serialize;

use ledger::Ledger;
use outbox::Outbox;
use table::{Table, Target};

use super::{Delivery, Publish, Recover, Sink, Stage};
use crate::store::postgres::{Failure, SINKS};
use crate::store::{PostgresStore, Store};
use crate::{ErrorKind, Txid};

/// A [`Sink`] that writes each row to a table of yours exactly once, after its batch has committed.
///
/// The table must exist in the store's schema. The fields of a struct or map go to the columns of the same
/// names. The members of a tuple, or a lone value, go to the [`columns`](Self::columns) in order.
///
/// ```
/// use leister::sink::{Delivery, PostgresSink, Sink};
/// use leister::store::PostgresStore;
///
/// let store = PostgresStore::new("postgres://app@127.0.0.1/shop")?;
/// let sink = PostgresSink::upsert(store, "totals", ["word"]).columns(["word", "count"]);
/// assert_eq!(Sink::<(String, u64)>::delivery(&sink), Delivery::ExactlyOnce);
/// # Ok::<(), leister::Error>(())
/// ```
pub struct PostgresSink {
    store: PostgresStore,
    target: Target,
    run: Option<Run>,
}

/// What the last recovery found.
struct Run {
    ledger: Ledger,
    table: Table,
    published: Txid,
}

impl PostgresSink {
    /// Inserts every row.
    pub fn append(store: PostgresStore, table: impl Into<String>) -> Self {
        Self { store, target: Target { table: table.into(), key: None, columns: None }, run: None }
    }

    /// Inserts each row, or updates the one with the same key. The key's columns need a unique index.
    pub fn upsert(
        store: PostgresStore,
        table: impl Into<String>,
        key: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        let mut sink = Self::append(store, table);
        sink.target.key = Some(key.into_iter().map(Into::into).collect());
        sink
    }

    /// The columns that the members of a tuple go to. The default is the table's own order, without serial,
    /// identity and generated columns.
    #[must_use]
    pub fn columns(mut self, columns: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.target.columns = Some(columns.into_iter().map(Into::into).collect());
        self
    }

    fn place(&self) -> String {
        format!("table {:?} in {}", self.target.table, self.store.location())
    }

    fn start(&self, context: &Recover<'_>) -> Result<Run, Failure> {
        let table = Table::inspect(&self.store, &self.target)?;
        self.store.ensure(&[SINKS])?;
        let ledger = Ledger::new(&self.store, context);
        let committed = context.committed.txid;
        let outbox = (!context.outbox.is_empty()).then(|| Outbox::decode(context.outbox)).transpose()?;
        // A sink that is new to a running job starts where the job is.
        let start = outbox.as_ref().map_or(committed, |outbox| outbox.after);
        ledger.take_over(start, committed)?;
        if let Some(outbox) = outbox {
            ledger.publish(committed, outbox.after, |session| table.insert(session, &outbox))?;
        }
        Ok(Run { ledger, table, published: committed })
    }

    fn with_run(&mut self, step: impl FnOnce(&mut Run) -> Result<(), Failure>) -> anyhow::Result<()> {
        let result = match &mut self.run {
            Some(run) => step(run),
            None => Err(Failure::new(ErrorKind::Failed, "the sink has not recovered")),
        };
        Ok(result.map_err(|failure| failure.at(self.place()))?)
    }
}

impl<T: Serialize> Sink<T> for PostgresSink {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        self.run = None;
        self.run = Some(self.start(context).map_err(|failure| failure.at(self.place()))?);
        Ok(())
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        self.with_run(|run| {
            context.outbox = Outbox::encode(run.published, &rows, &run.table)?;
            // A row that can never be inserted must be refused now, while its batch can still be changed.
            run.table.check_types(&Outbox::decode(&context.outbox)?)
        })
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.with_run(|run| {
            let outbox = Outbox::decode(context.outbox)?;
            run.ledger
                .publish(context.id.txid, outbox.after, |session| run.table.insert(session, &outbox))?;
            run.published = context.id.txid;
            Ok(())
        })
    }
}

impl fmt::Debug for PostgresSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresSink").field("place", &self.place()).finish_non_exhaustive()
    }
}
