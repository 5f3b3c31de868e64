use std::fmt;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use leister_core::remote::config_error;
use leister_core::spout::{Batch, Committed, LagUnit, Next, Open, Piece, Spout, SpoutEmitter};
use leister_core::{Error, Guarantee, RowChange};
use leister_database::{Feed, PIECE_BYTES, PIECE_ROWS, RowType};
use leister_formats::RecordSeed;
use serde::de::DeserializeOwned;
use xxhash_rust::xxh3::xxh3_64;

use super::event::{Edit, Shape};
use super::position::Position;
use super::progress::{PARTITION, Progress};
use super::reader::{Options, Reader};
use crate::schema::Schema;
use crate::store::PostgresStore;

/// The longest name that the server keeps whole.
const MAX_NAME: usize = 63;

type Emit<T> = dyn Fn(Edit, &mut SpoutEmitter<'_, T>) + Send + Sync;

/// Replicates tables of PostgreSQL: a consistent copy of their rows, and then each [`RowChange`], in the order of
/// commits. It is opaque, and never splits a transaction between batches.
///
/// The server needs `wal_level = logical`, and each table a primary key. The spout makes its publication and its
/// replication slot. **The server keeps its log for that slot, so drop it when the job is gone for good.**
///
/// ```
/// # use leister::{prelude::*, spout::PostgresCdcSpout, store::PostgresStore};
/// #[derive(Clone, serde::Deserialize, serde::Serialize)]
/// struct Stock {
///     shelf: String,
///     units: i64,
/// }
///
/// let shop = PostgresStore::new("postgres://app@127.0.0.1/shop")?;
/// let log = Topology::new("shelves").new_stream("stock", PostgresCdcSpout::new::<Stock>(shop, "stock"));
/// let retractions_and_insertions = log.into_table("stock", Opaque::memory());
/// # anyhow::Ok(())
/// ```
pub struct PostgresCdcSpout<T> {
    schema: Schema,
    slot: Option<String>,
    publication: Option<String>,
    options: Options,
    /// By the table's number.
    emitters: Vec<Arc<Emit<T>>>,
    /// `None` in a process that does not read.
    progress: Option<Progress>,
}

impl PostgresCdcSpout<()> {
    /// The changes of `table`, or `schema.table`. Its columns are matched to the fields of `R` by name.
    pub fn new<R: DeserializeOwned + 'static>(
        database: PostgresStore,
        table: impl Into<String>,
    ) -> PostgresCdcSpout<RowChange<R>> {
        PostgresCdcSpout::tables(database).table(table, |change| change)
    }

    /// The same for rows whose type is known only at run time. The table must have all of the seed's fields.
    #[doc(hidden)]
    pub fn with_seed<S: RecordSeed>(
        database: PostgresStore,
        table: impl Into<String>,
        seed: S,
    ) -> PostgresCdcSpout<RowChange<S::Record>> {
        PostgresCdcSpout::tables(database).add(table.into(), RowType::with_seed(seed), |change| change)
    }
}

impl<T: 'static> PostgresCdcSpout<T> {
    /// A spout to add each [`table`](Self::table) to. A transaction over several of them is in one batch.
    pub fn tables(database: PostgresStore) -> Self {
        let options = Options { tables: Vec::new(), copies: true, end: None, max_transaction_bytes: 1 << 30 };
        Self {
            schema: database.schema,
            slot: None,
            publication: None,
            options,
            emitters: Vec::new(),
            progress: None,
        }
    }

    /// Adds a table, whose changes `wrap` makes into tuples. One that is added to a job that has run is copied then.
    #[must_use]
    pub fn table<R: DeserializeOwned + 'static>(
        self,
        table: impl Into<String>,
        wrap: impl Fn(RowChange<R>) -> T + Send + Sync + 'static,
    ) -> Self {
        self.add(table.into(), RowType::of(), wrap)
    }

    /// Ends after the transactions that had committed when the topology started. By the time that it has stopped, the
    /// slot has confirmed them.
    #[must_use]
    pub fn bounded(mut self) -> Self {
        self.options.end = Some(Arc::default());
        self
    }

    /// Gives only the changes since the slot was made, and not the rows that were there.
    #[must_use]
    pub fn without_copy(mut self) -> Self {
        self.options.copies = false;
        self
    }

    /// Names the replication slot: up to 63 small letters, digits and `_`. The default is made from the names of the
    /// topology, the spout and the database. Two jobs must not share one.
    #[must_use]
    pub fn slot(mut self, name: impl Into<String>) -> Self {
        self.slot = Some(name.into());
        self
    }

    /// Names the publication, such as one that an administrator has made. The default is the slot's name.
    #[must_use]
    pub fn publication(mut self, name: impl Into<String>) -> Self {
        self.publication = Some(name.into());
        self
    }

    /// The most memory for one transaction, which must fit in a batch: 1 GiB by default. A change takes the text of the
    /// columns that are read, and about 100 bytes. A larger one stops the job, and nothing is lost.
    #[must_use]
    pub fn max_transaction_bytes(mut self, bytes: usize) -> Self {
        self.options.max_transaction_bytes = bytes;
        self
    }

    fn add<R: 'static>(
        mut self,
        table: String,
        row_type: RowType<R>,
        wrap: impl Fn(RowChange<R>) -> T + Send + Sync + 'static,
    ) -> Self {
        self.options.tables.push((table, row_type.wanted()));
        self.emitters.push(Arc::new(move |Edit { shape, change }, out| {
            if let Some(change) = decode(&row_type, &shape, change, out) {
                out.emit(wrap(change));
            }
        }));
        self
    }

    fn names(&self, context: &Open<'_>) -> Result<(String, String), Error> {
        let is_allowed = |letter: char| matches!(letter, 'a'..='z' | '0'..='9' | '_');
        let slot = self.slot.clone().unwrap_or_else(|| {
            // All databases of a server share the names of slots.
            let (topology, spout, database) =
                (context.topology, context.name, self.schema.pool.settings.database());
            let hash = xxh3_64(format!("{database}\0{topology}\0{spout}").as_bytes()) as u32;
            let name = format!("{topology}_{spout}").to_ascii_lowercase().replace(|it| !is_allowed(it), "_");
            format!("leister_{name:.46}_{hash:08x}")
        });
        if !(1..=MAX_NAME).contains(&slot.len()) || !slot.chars().all(is_allowed) {
            let rule = format!("must be 1 to {MAX_NAME} small letters, digits and `_`");
            return Err(config_error(format_args!("the slot's name {slot:?} {rule}")));
        }
        let publication = self.publication.clone().unwrap_or_else(|| slot.clone());
        if !(1..=MAX_NAME).contains(&publication.len()) {
            return Err(config_error(format_args!("a publication's name must have 1 to {MAX_NAME} bytes")));
        }
        Ok((slot, publication))
    }
}

/// A row that is rejected has still replaced the one before it, which is therefore deleted.
fn decode<R: 'static, T>(
    row_type: &RowType<R>,
    shape: &Shape,
    change: RowChange<Vec<u8>>,
    out: &mut SpoutEmitter<'_, T>,
) -> Option<RowChange<R>> {
    let read = |row: Vec<u8>| row_type.decode(&shape.layout, &row, &shape.key);
    let mut new = |row| read(row).map_err(|rejected| out.reject(rejected)).ok();
    let before = |old: Option<Vec<u8>>| old.and_then(|old| read(old).ok());
    Some(match change {
        RowChange::Insert { key, row } => RowChange::Insert { key, row: new(row)? },
        RowChange::Update { key, old, row } => match new(row) {
            Some(row) => RowChange::Update { key, old: before(old), row },
            None => RowChange::Delete { key, old: before(old) },
        },
        RowChange::Delete { key, old } => RowChange::Delete { key, old: before(old) },
        RowChange::Truncate => RowChange::Truncate,
    })
}

impl<T: Send + 'static> Spout for PostgresCdcSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        Guarantee::Opaque
    }

    /// A copy has no order in time, and a slot that is held back keeps the server's log.
    fn is_aligned(&self) -> bool {
        false
    }

    fn lag_unit(&self) -> LagUnit {
        LagUnit::Bytes
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.progress = None;
        let (slot, publication) = self.names(context)?;
        if self.options.tables.is_empty() {
            return Err(config_error("there is nothing to replicate; add a `table`").into());
        }
        if context.process != 0 {
            return Ok(());
        }
        let stored: Option<Position> = context.positions.get(PARTITION)?;
        let committed = Arc::new(AtomicU64::new(stored.as_ref().map_or(0, |position| position.lsn.0)));
        let (schema, options, start) = (self.schema.clone(), self.options.clone(), stored.clone());
        let reader = Reader { schema, slot, publication, options, committed: committed.clone() };
        let feed = Feed::start("replication", context.waker, move |sender| {
            reader.run(start, sender).map_err(|failure| failure.at(reader.schema.pool.settings.address()))
        })?;
        // Twice, so that a server that does not answer is reported from here.
        feed.wait(2 * self.schema.pool.settings.timeout)?;
        let tables = self.options.tables.iter().map(|(name, _)| name.clone()).collect();
        self.progress = Some(Progress::new(feed, tables, self.options.end.is_some(), stored, committed));
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let Some(progress) = &mut self.progress else { return Ok(Next::Done) };
        let (edits, next) = progress.cut(batch)?;
        let mut edits = edits.into_iter().peekable();
        while edits.peek().is_some() {
            let (mut piece, mut bytes) = (Vec::new(), 0);
            while let Some(edit) = edits.next_if(|_| piece.len() < PIECE_ROWS && bytes < 4 * PIECE_BYTES) {
                bytes += edit.size();
                piece.push(edit);
            }
            let emitters = self.emitters.clone();
            let piece = Piece::new(PARTITION, piece.len(), move |out| {
                piece.into_iter().for_each(|edit| emitters[edit.shape.table](edit, out));
                Ok(())
            });
            batch.add(piece.bytes(bytes));
        }
        Ok(next)
    }

    fn committed(&mut self, context: &Committed) -> anyhow::Result<()> {
        Ok(self.progress.as_mut().map_or(Ok(()), |progress| progress.committed(context.txid))?)
    }
}

impl<T> fmt::Debug for PostgresCdcSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut spout = f.debug_struct("PostgresCdcSpout");
        spout.field("slot", &self.slot).field("options", &self.options).finish_non_exhaustive()
    }
}
