//! A sink's row in `leister_sinks`: whose rows it takes, its fence, and the last txid that it published.

use leister_core::remote::check_format;
use leister_core::sink::Recover;
use leister_core::store::Fence;
use leister_core::{ErrorKind, Txid};
use tokio_postgres::Row;
use tokio_postgres::types::{ToSql, Type};

use crate::client::{Failure, Lock, Session};
use crate::schema::{FORMAT, SINKS, Schema};

pub(super) struct Ledger {
    schema: Schema,
    topology: String,
    sink: String,
    log_id: u64,
    epoch: u64,
    lock: Lock,
    select: String,
}

struct Entry {
    epoch: u64,
    txid: Txid,
}

impl Ledger {
    pub fn new(schema: &Schema, context: &Recover<'_>) -> Self {
        let table = schema.table(SINKS);
        Self {
            schema: schema.clone(),
            topology: context.topology.to_owned(),
            sink: context.name.to_owned(),
            log_id: context.log_id,
            epoch: context.epoch,
            lock: schema.lock(&format!("sink:{}:{}", context.topology, context.name)),
            select: format!(
                "SELECT format, log_id, epoch, txid FROM {table} WHERE topology = $1 AND sink = $2"
            ),
        }
    }

    /// Fences older epochs. The sink must have published up to `start` or `committed`, or be new. If the log is
    /// `restored` it may be further, and then goes back. Gives the txid that it was at.
    pub fn take_over(&self, start: Txid, committed: Txid, restored: bool) -> Result<Txid, Failure> {
        let check = |rows: Vec<Row>| {
            let Some(entry) = self.entry(&rows)? else { return Ok(start) };
            if entry.txid > committed && !restored {
                return Err(self.astray(entry.txid, committed));
            }
            self.check_fence(&entry)?;
            if entry.txid != start && entry.txid < committed {
                return Err(self.astray(entry.txid, committed));
            }
            Ok(entry.txid)
        };
        let pool = &self.schema.pool;
        let session = pool.seize(self.lock, || check(pool.query(&self.select, &self.key())?).map(drop))?;
        let txid = check(session.query(&self.select, &self.key())?)?;
        self.save(session, txid.min(committed)).map(|()| txid)
    }

    /// Runs `insert` and records `txid` in one transaction, unless that has been done.
    pub fn publish(
        &self,
        txid: Txid,
        after: Txid,
        insert: impl FnOnce(&Session<'_>) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (session, _) = self.schema.pool.begin(&self.lock.exclusive())?;
        let entry = self.entry(&session.query(&self.select, &self.key())?)?;
        let entry =
            entry.ok_or_else(|| self.mismatch("the record of what was published has been deleted"))?;
        self.check_fence(&entry)?;
        if entry.txid == txid {
            return session.commit();
        }
        if entry.txid != after {
            return Err(self.astray(entry.txid, txid));
        }
        match insert(&session) {
            Ok(()) => self.save(session, txid),
            Err(failure) => Err(abandon(session, failure)),
        }
    }

    /// Runs `insert` and rolls it back. It holds the sink's lock, so that a newer run can end it.
    pub fn dry_run(&self, insert: impl FnOnce(&Session<'_>) -> Result<(), Failure>) -> Result<(), Failure> {
        let (session, _) = self.schema.pool.begin(&self.lock.exclusive())?;
        match insert(&session) {
            Ok(()) => session.roll_back(),
            Err(failure) => return Err(abandon(session, failure)),
        }
        Ok(())
    }

    fn key(&self) -> [(&(dyn ToSql + Sync), Type); 2] {
        [(&self.topology, Type::TEXT), (&self.sink, Type::TEXT)]
    }

    fn entry(&self, rows: &[Row]) -> Result<Option<Entry>, Failure> {
        let Some(row) = rows.first() else { return Ok(None) };
        check_format(row.try_get(0)?, FORMAT)?;
        let number = |column| row.try_get::<_, i64>(column).map(|number| number as u64);
        if number(1)? != self.log_id {
            return Err(self.mismatch("its rows came from another batch log"));
        }
        Ok(Some(Entry { epoch: number(2)?, txid: number(3)? }))
    }

    fn check_fence(&self, entry: &Entry) -> Result<(), Failure> {
        if entry.epoch > self.epoch {
            return Err(Fence::new(entry.epoch, 0).refusal(self.epoch).into());
        }
        Ok(())
    }

    fn save(&self, session: Session<'_>, txid: Txid) -> Result<(), Failure> {
        let sql = format!(
            "INSERT INTO {} (topology, sink, format, log_id, epoch, txid) VALUES ($1, $2, {FORMAT}, {}, {}, {})
             ON CONFLICT (topology, sink) DO UPDATE SET epoch = excluded.epoch, txid = excluded.txid",
            self.schema.table(SINKS),
            self.log_id as i64,
            self.epoch as i64,
            txid as i64
        );
        session.query(&sql, &self.key())?;
        session.commit()
    }

    fn astray(&self, published: Txid, committed: Txid) -> Failure {
        self.mismatch(&format!(
            "it has published txid {published}, but the batch log has committed {committed}"
        ))
    }

    fn mismatch(&self, cause: &str) -> Failure {
        let message = format!(
            "{cause}; restore the log and the database to the same moment, or accept the table as it is by \
             deleting the row of topology {:?} and sink {:?} from {SINKS} and starting again",
            self.topology, self.sink
        );
        Failure::new(ErrorKind::Mismatch, message)
    }
}

/// Keeps the connection after a refusal, which may come with every commit.
fn abandon(session: Session<'_>, failure: Failure) -> Failure {
    if failure.is_reply() {
        session.roll_back();
    }
    failure
}
