use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use leister_core::remote::config_error;
use leister_core::spout::{Batch, Next, Open, Spout};
use leister_core::{Error, ErrorKind, Guarantee};
use leister_formats::RecordSeed;
use serde::de::DeserializeOwned;

use super::position::Position;
use super::progress::{PARTITION, Progress};
use super::query::Source;
use super::reader::{Options, Reader};
use crate::connection::{Connection, Database};
use crate::feed::Feed;
use crate::record::RowType;

const MAX_CONNECTIONS: usize = 64;
const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// Imports a table of PostgreSQL, MySQL or MariaDB: in parallel by ranges of its primary key, and then, if it has a
/// [`rising`](Self::rising) column, the rows that are added. It is opaque, and ends unless it [follows](Self::follow).
///
/// Columns are matched to the fields of `T` by name, and only those are fetched. It does not see deletions.
///
/// ```
/// # use leister::{prelude::*, spout::TableSpout, store::PostgresStore};
/// #[derive(serde::Deserialize)]
/// struct Order {
///     item: String,
/// }
///
/// let shop = PostgresStore::new("postgres://app@127.0.0.1/shop")?;
/// let orders = TableSpout::<Order>::new(shop, "orders").rising("id").follow();
/// let items = Topology::new("sales").new_stream("orders", orders).map(|order| order.item);
/// # anyhow::Ok(())
/// ```
pub struct TableSpout<T> {
    database: Arc<dyn Database>,
    row_type: RowType<T>,
    options: Options,
    /// `None` in a process that does not read.
    progress: Option<Progress>,
}

impl<T: 'static> TableSpout<T> {
    /// Reads `table`, or `schema.table`. It connects when the topology starts.
    pub fn new(database: impl Database, table: impl Into<String>) -> Self
    where
        T: DeserializeOwned,
    {
        Self::of(Arc::new(database), table.into(), RowType::of())
    }

    /// The same for rows whose type is known only at run time. The table must have all of the seed's fields.
    #[doc(hidden)]
    pub fn with_seed(
        database: impl Database,
        table: impl Into<String>,
        seed: impl RecordSeed<Record = T>,
    ) -> Self {
        Self::of(Arc::new(database), table.into(), RowType::with_seed(seed))
    }

    fn of(database: Arc<dyn Database>, table: String, row_type: RowType<T>) -> Self {
        let poll_interval = Duration::from_secs(1);
        let options = Options {
            table,
            rising: None,
            follows: false,
            connections: 4,
            poll_interval,
            assumed_commit: None,
        };
        Self { database, row_type, options, progress: None }
    }

    /// Names a column that the server fills with a rising number or its time. Each run then reads the rows that are
    /// above the last. It waits for transactions that may yet commit a lower value, so it skips none of their rows.
    #[must_use]
    pub fn rising(mut self, column: impl Into<String>) -> Self {
        self.options.rising = Some(column.into());
        self
    }

    /// Keeps looking for new rows. It needs a [`rising`](Self::rising) column.
    #[must_use]
    pub fn follow(mut self) -> Self {
        self.options.follows = true;
        self
    }

    /// How long to wait between looks: up to a day, and 1 s by default.
    #[must_use]
    pub fn poll_interval(mut self, interval: Duration) -> Self {
        self.options.poll_interval = interval.min(DAY);
        self
    }

    /// How many ranges are read at once: from 1 to 64, and 4 by default.
    #[must_use]
    pub fn connections(mut self, connections: usize) -> Self {
        self.options.connections = connections.clamp(1, MAX_CONNECTIONS);
        self
    }

    /// Waits this long, up to a day, for rows with lower rising values, in place of watching the server's
    /// transactions. A row that takes longer is skipped, so the spout is then non-transactional, and the topology
    /// needs `accept_inexact`. It is for replicas, and for values that clients make.
    #[must_use]
    pub fn assume_commits_within(mut self, length: Duration) -> Self {
        self.options.assumed_commit = Some(length.min(DAY));
        self
    }

    /// Refuses a rising column whose rows could be skipped, unless the user has said how long they take.
    fn check_exact(&self, connection: &mut dyn Connection, source: &Source) -> Result<(), Error> {
        let (Some(rising), None) = (source.rising(), self.options.assumed_commit) else { return Ok(()) };
        let (column, table) = (&rising.name, &source.table.name);
        if let Some(cause) = connection.blind_spot(&source.table, rising)? {
            return Err(config_error(format_args!(
                "rows of {table} that commit late could be skipped, since {cause}; or accept that with \
                 `assume_commits_within`"
            )));
        }
        if !rising.has_default {
            tracing::warn!(
                "`{column}` of {table} has no default; unless its values come from the server's sequence or clock, \
                 rows can be skipped, and `assume_commits_within` is needed"
            );
        }
        Ok(())
    }
}

fn check_position(position: &Position, source: &Source) -> Result<(), Error> {
    let describe = |table: &str, key: &[String], rising: Option<&String>| {
        let rising = rising.map_or("no rising column".into(), |name| format!("the rising column {name}"));
        format!("{table} by the key ({}) and {rising}", key.join(", "))
    };
    let before = describe(&position.table, &position.key, position.rising.as_ref());
    let now =
        describe(&source.table.name, &source.table.key_names(), source.rising().map(|column| &column.name));
    if before == now {
        return Ok(());
    }
    let message =
        format!("it has read {before}, and cannot go on with {now}; go back, or start the job afresh");
    Err(Error::new(ErrorKind::Mismatch, message))
}

impl<T: Send + 'static> Spout for TableSpout<T> {
    type Item = T;

    fn guarantee(&self) -> Guarantee {
        let may_skip = self.options.rising.is_some() && self.options.assumed_commit.is_some();
        if may_skip { Guarantee::NonTransactional } else { Guarantee::Opaque }
    }

    /// Ranges are in the order of keys, which says nothing of time.
    fn is_aligned(&self) -> bool {
        false
    }

    fn open(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        self.progress = None;
        let options = self.options.clone();
        if options.follows && options.rising.is_none() {
            return Err(config_error("to follow a table, name its `rising` column").into());
        }
        if context.process != 0 {
            return Ok(());
        }
        let position: Option<Position> = context.positions.get(PARTITION)?;
        let mut connection = self.database.connect()?;
        let table = connection.describe(&options.table)?;
        let source =
            Source::new(table, connection.dialect(), self.row_type.wanted(), options.rising.as_deref())?;
        position.iter().try_for_each(|position| check_position(position, &source))?;
        self.check_exact(&mut *connection, &source)?;

        let source = Arc::new(source);
        let (database, shared, start) = (self.database.clone(), source.clone(), position.clone());
        let feed = Feed::start("import", context.waker, move |sender| {
            Reader { database, source: shared, options, sender }.run(connection, start)
        })?;
        self.progress = Some(Progress::new(feed, source, position, self.options.follows));
        Ok(())
    }

    fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        self.progress.as_mut().map_or(Ok(Next::Done), |progress| progress.fill(batch, &self.row_type))
    }
}

impl<T> fmt::Debug for TableSpout<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TableSpout").field("options", &self.options).finish_non_exhaustive()
    }
}
