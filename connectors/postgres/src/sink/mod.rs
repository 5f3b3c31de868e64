//! Rows in a PostgreSQL table.
//!
//! A commit's rows wait in the outbox. Publishing inserts them and records their txid in one transaction.

mod catalog;
mod cells;
mod dead_letters;
mod floats;
mod ledger;
mod outbox;
mod row_by_row;
mod table;
mod writer;

use std::fmt;

use leister_core::sink::{Delivery, Publish, Recover, Sink, Stage};
use leister_core::{Change, ErrorKind, net_changes};
use serde::Serialize;

use crate::client::Failure;
use crate::store::PostgresStore;
use outbox::{Outbox, to_json};
use table::Target;
use writer::Writer;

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
    writer: Option<Writer>,
}

impl PostgresSink {
    /// Inserts every row.
    pub fn append(store: PostgresStore, table: impl Into<String>) -> Self {
        let target =
            Target { table: table.into(), key: None, columns: None, dead_letter_table: None, deletes: false };
        Self { store, target, writer: None }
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

    /// Sets each row that the table refuses aside in this table of the store's schema, instead of stopping the job.
    /// That includes the rows of a commit that has already stopped it.
    ///
    /// The table is created if it is missing. Its columns are `topology`, `sink`, `txid`, `record` (the row as
    /// JSON text), `cause` and `refused_at`. Each row shows exactly once, in one table or the other.
    ///
    /// ```
    /// use leister::{sink::PostgresSink, store::PostgresStore};
    ///
    /// let store = PostgresStore::new("postgres://app@127.0.0.1/shop")?;
    /// let sink = PostgresSink::append(store, "orders").dead_letter_table("refused_orders");
    /// # Ok::<(), leister::Error>(())
    /// ```
    #[must_use]
    pub fn dead_letter_table(mut self, table: impl Into<String>) -> Self {
        self.target.dead_letter_table = Some(table.into());
        self
    }

    /// Makes an [`upsert`](Self::upsert) take [`Change`]s, and keep its table equal to their rows. A key that a commit
    /// retracts and inserts is updated, and one that it only retracts is deleted.
    ///
    /// ```
    /// use leister::{prelude::*, sink::PostgresSink, store::PostgresStore};
    ///
    /// fn publish(totals: &MapState<String, i64>, store: PostgresStore) {
    ///     totals.retract_stream().sink("totals", PostgresSink::upsert(store, "totals", ["word"]).changes());
    /// }
    /// ```
    #[must_use]
    pub fn changes(mut self) -> PostgresChangeSink {
        self.target.deletes = true;
        PostgresChangeSink(self)
    }

    fn place(&self) -> String {
        format!("table {:?} in {}", self.target.table, self.store.schema.location())
    }

    fn with_writer<T>(&mut self, step: impl FnOnce(&mut Writer) -> Result<T, Failure>) -> anyhow::Result<T> {
        let result = match &mut self.writer {
            Some(writer) => step(writer),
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
        self.writer = None;
        let writer = Writer::recover(&self.store.schema, &self.target, context);
        self.writer = Some(writer.map_err(|failure| failure.at(self.place()))?);
        Ok(())
    }

    fn stage(&mut self, rows: Vec<T>, context: &mut Stage) -> anyhow::Result<()> {
        context.outbox = self.with_writer(|writer| {
            writer.stage(&[Vec::new(), rows.into_iter().map(|row| to_json(&row)).collect::<Result<_, _>>()?])
        })?;
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        self.with_writer(|writer| writer.publish(context.id.txid, &Outbox::decode(context.outbox)?))
    }
}

/// A [`PostgresSink`] that also deletes rows. [`PostgresSink::changes`] makes one.
#[derive(Debug)]
pub struct PostgresChangeSink(PostgresSink);

impl<T: Serialize> Sink<Change<T>> for PostgresChangeSink {
    fn delivery(&self) -> Delivery {
        Delivery::ExactlyOnce
    }

    fn recover(&mut self, context: &Recover<'_>) -> anyhow::Result<()> {
        Sink::<()>::recover(&mut self.0, context)
    }

    fn stage(&mut self, changes: Vec<Change<T>>, context: &mut Stage) -> anyhow::Result<()> {
        let changes =
            changes.into_iter().map(|change| to_json(change.row()).map(|json| change.map(|_| json)));
        context.outbox =
            self.0.with_writer(|writer| writer.stage(&net_changes(changes.collect::<Result<_, _>>()?)))?;
        Ok(())
    }

    fn publish(&mut self, context: &Publish<'_>) -> anyhow::Result<()> {
        Sink::<()>::publish(&mut self.0, context)
    }
}

impl fmt::Debug for PostgresSink {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("PostgresSink").field("place", &self.place()).finish_non_exhaustive()
    }
}
