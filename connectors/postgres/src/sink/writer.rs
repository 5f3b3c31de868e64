//! Stages and publishes commits, from one recovery to the next.

use leister_core::sink::Recover;
use leister_core::{ErrorKind, Txid};
use tokio_postgres::error::SqlState;

use super::dead_letters::DeadLetters;
use super::ledger::Ledger;
use super::outbox::{Outbox, Refusal};
use super::row_by_row;
use super::table::{Table, Target};
use crate::client::{Failure, Session};
use crate::schema::{SINKS, Schema};

const SET_ASIDE: &str = "set refused rows aside with `PostgresSink::dead_letter_table`";

pub(super) struct Writer {
    ledger: Ledger,
    table: Table,
    dead_letters: Option<DeadLetters>,
    published: Txid,
    /// The columns of the last commit with rows, whose statement the server has accepted.
    planned: Vec<String>,
}

impl Writer {
    pub fn recover(schema: &Schema, target: &Target, context: &Recover<'_>) -> Result<Self, Failure> {
        let table = Table::inspect(schema, target)?;
        schema.ensure(&[SINKS])?;
        let dead_letters = match &target.dead_letter_table {
            Some(name) if *name == target.table => {
                return Err(Failure::new(ErrorKind::Config, "its dead letter table must be another table"));
            }
            name => name.as_ref().map(|name| DeadLetters::open(schema, name, context)).transpose()?,
        };
        let ledger = Ledger::new(schema, context);
        let committed = context.committed.txid;
        let outbox = (!context.outbox.is_empty()).then(|| Outbox::decode(context.outbox)).transpose()?;
        // A sink that is new to a running job starts where the job is.
        let start = outbox.as_ref().map_or(committed, |outbox| outbox.after);
        let last = ledger.take_over(start, committed, context.restored)?;
        if last > committed {
            let (name, first, table) = (context.name, committed + 1, &table.name);
            tracing::warn!("sink `{name}` repeats the rows of batches {first} to {last}, in {table}");
        }
        let mut writer = Self { ledger, table, dead_letters, published: committed, planned: Vec::new() };
        if let Some(outbox) = outbox {
            writer.publish(committed, &outbox)?;
        }
        Ok(writer)
    }

    /// Gives the outbox. A row that can never be inserted is refused now, while its batch can still be changed.
    /// `rows` are the JSON of those that go, and of those that come.
    pub fn stage(&mut self, rows: &[Vec<Vec<u8>>; 2]) -> Result<Vec<u8>, Failure> {
        let advise = |failure: Failure| match failure.kind() {
            ErrorKind::Input => {
                failure.advise(&format!("change the table, change or filter the row, or {SET_ASIDE}"))
            }
            _ => failure,
        };
        let bytes = Outbox::encode(self.published, rows, &self.table, |failure| match self.dead_letters {
            Some(_) => Ok(failure.to_string()),
            None => Err(advise(failure)),
        })?;
        let outbox = Outbox::decode(&bytes)?;
        if !outbox.columns.is_empty() && outbox.columns != self.planned {
            self.table.check_plan(&outbox.columns)?;
            self.planned.clone_from(&outbox.columns);
        }
        if self.dead_letters.is_none() {
            self.check_rows(&outbox).map_err(advise)?;
        }
        Ok(bytes)
    }

    fn check_rows(&self, outbox: &Outbox<'_>) -> Result<(), Failure> {
        for chunk in &outbox.deleted {
            self.table.check_types(&self.table.key, chunk.get())?;
        }
        for chunk in &outbox.chunks {
            // Only an insert tells whether a long value compresses enough. Its other errors prove nothing, since
            // the rows before it are not there yet.
            if let Some(long_rows) = self.table.check_types(&outbox.columns, chunk.get())?
                && let Err(failure) =
                    self.ledger.dry_run(|session| self.table.insert(session, &outbox.columns, [&*long_rows]))
                && (failure.is(&SqlState::PROGRAM_LIMIT_EXCEEDED) || !failure.is_reply())
            {
                return Err(failure);
            }
        }
        Ok(())
    }

    pub fn publish(&mut self, txid: Txid, outbox: &Outbox<'_>) -> Result<(), Failure> {
        let set_aside = match self.insert(txid, outbox, false) {
            // An upsert meets a row twice if, say, a trigger makes two keys equal.
            Err(failure)
                if failure.is_reply()
                    && (self.dead_letters.is_some() || failure.is(&SqlState::CARDINALITY_VIOLATION)) =>
            {
                self.insert(txid, outbox, true)
            }
            outcome => outcome,
        };
        let set_aside = set_aside.map_err(|failure| self.advise_after_commit(failure))?;
        if let Some(letters) = self.dead_letters.as_ref().filter(|_| set_aside > 0) {
            let table = &self.table.name;
            let letters = &letters.table;
            tracing::warn!("{table} refused {set_aside} of the rows of batch {txid}, which are in {letters}");
        }
        self.published = txid;
        Ok(())
    }

    /// Publishes in one transaction, and gives the number of dead letters.
    fn insert(&self, txid: Txid, outbox: &Outbox<'_>, row_by_row: bool) -> Result<usize, Failure> {
        let mut count = 0;
        self.ledger.publish(txid, outbox.after, |session: &Session<'_>| {
            let mut set_aside = |refusals: &[Refusal]| match (&self.dead_letters, refusals.first()) {
                (_, None) => Ok(()),
                (None, Some(refusal)) => Err(Failure::new(ErrorKind::Input, &refusal.cause)),
                (Some(letters), _) => {
                    count += refusals.len();
                    letters.insert(session, txid, refusals)
                }
            };
            set_aside(&outbox.refused)?;
            let table = &self.table;
            let mut carefully = |statement: &str, chunks| {
                let set_aside = self.dead_letters.is_some().then_some(&mut set_aside);
                row_by_row::run(table, session, statement, chunks, set_aside)
            };
            match (outbox.deleted.is_empty(), row_by_row) {
                (true, _) => {}
                (false, true) => carefully(&table.deletion(row_by_row::CHUNK)?, &outbox.deleted)?,
                (false, false) => table.delete(session, outbox.deleted.iter().map(|chunk| chunk.get()))?,
            }
            if row_by_row {
                carefully(&table.statement(&outbox.columns, row_by_row::CHUNK)?, &outbox.chunks)
            } else {
                table.insert(session, &outbox.columns, outbox.chunks.iter().map(|chunk| chunk.get()))
            }
        })?;
        Ok(count)
    }

    fn advise_after_commit(&self, failure: Failure) -> Failure {
        let advice = "the rows are kept in the batch log, so let the table take them and start again";
        match (failure.kind(), &self.dead_letters) {
            (ErrorKind::Input | ErrorKind::Config, None) => {
                failure.advise(&format!("{advice}, or {SET_ASIDE}"))
            }
            (ErrorKind::Input | ErrorKind::Config, Some(_)) => failure.advise(advice),
            _ => failure,
        }
    }
}
