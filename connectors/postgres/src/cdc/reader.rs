//! The thread that prepares the server, copies the tables, and reads their changes.

use std::sync::atomic::AtomicU64;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use leister_core::ErrorKind;
use leister_database::{Sender, Wanted};

use super::decoder::Decoder;
use super::event::Event;
use super::position::{Copied, Lsn, Position, TablePosition};
use super::slot::Slot;
use super::source::Source;
use super::stream::Stream;
use super::{copy, publication};
use crate::client::Failure;
use crate::schema::Schema;

/// How long a run that is not bounded waits for the server as it stops. The next start confirms the slot anyway.
const GOODBYE: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub(super) struct Options {
    pub tables: Vec<(String, Wanted)>,
    pub copies: bool,
    /// For a bounded run: where it ends, which the first attempt sets.
    pub end: Option<Arc<OnceLock<Lsn>>>,
    pub max_transaction_bytes: usize,
}

pub(super) struct Reader {
    pub schema: Schema,
    pub slot: String,
    pub publication: String,
    pub options: Options,
    /// The position that the job has committed.
    pub committed: Arc<AtomicU64>,
}

impl Reader {
    pub fn run(&self, stored: Option<Position>, sender: &Sender<Event>) -> Result<(), Failure> {
        let slot = Slot { pool: &self.schema.pool, name: &self.slot, sender };
        let (sources, mut position) = self.prepare(&slot, stored.as_ref())?;
        let now = self.mark_log()?;
        let end = self.options.end.as_ref().map_or(now, |end| *end.get_or_init(|| now));
        sender.send(Event::Started(position.clone()), 0);
        if position.is_copying() {
            self.copy(&slot, &sources, &mut position)?;
        }

        let mut stream = self.stream(&slot, &sources, &position)?;
        let is_bounded = self.options.end.is_some();
        let outcome = stream.read_to(end).and_then(|()| {
            sender.send(Event::CaughtUp, 0);
            if is_bounded { stream.idle() } else { stream.read_to(Lsn(u64::MAX)) }
        });
        if sender.check().is_ok() {
            return outcome;
        }
        stream.close(if is_bounded { self.schema.pool.settings.timeout } else { GOODBYE })
    }

    /// Checks all that it can before it changes the server, since a publication can make the application's updates
    /// fail, and a slot keeps log.
    fn prepare(
        &self,
        slot: &Slot<'_>,
        stored: Option<&Position>,
    ) -> Result<(Vec<Source>, Position), Failure> {
        let system = self.check_server(slot)?;
        let mut sources: Vec<Source> = Vec::new();
        for (number, (name, wanted)) in self.options.tables.iter().enumerate() {
            let source = Source::find(&self.schema, number, name, *wanted)?;
            if sources.iter().any(|other| other.described.oid == source.described.oid) {
                return Err(Failure::new(ErrorKind::Config, format_args!("the table {name} is named twice")));
            }
            sources.push(source);
        }
        if let Some(stored) = stored {
            if stored.system != system {
                let message =
                    "this is not the server that the job has read; start it afresh with empty states";
                return Err(Failure::new(ErrorKind::Mismatch, message));
            }
            slot.check(stored.lsn)?;
        }
        let table = |source: &Source| Ok((source.name.clone(), self.table_position(source, stored)?));
        let tables = sources.iter().map(table).collect::<Result<_, Failure>>()?;
        // The server reads the publication as it was at each change, so it must be older than the slot.
        publication::prepare(&self.schema.pool, &self.publication, &sources, stored)?;
        let lsn = stored.map_or_else(|| slot.prepare(), |stored| Ok(stored.lsn))?;
        Ok((sources, Position { system, lsn, tables }))
    }

    /// Gives the server's identifier.
    fn check_server(&self, slot: &Slot<'_>) -> Result<String, Failure> {
        let sql = "SELECT current_setting('server_version_num')::int < 130000, pg_is_in_recovery(),
                          current_setting('wal_level') <> 'logical'";
        let problems = [
            "replication needs PostgreSQL 13 or later",
            "the server is a standby; name its primary, or add `target_session_attrs=read-write` to a URL of both",
            "the server's log is not logical; run `ALTER SYSTEM SET wal_level = logical`, and restart it",
        ];
        for row in self.schema.pool.query(sql, &[])? {
            if let Some(index) = (0..problems.len()).find(|&index| row.get(index)) {
                return Err(Failure::new(ErrorKind::Config, problems[index]));
            }
        }
        Ok(slot.connect()?.run("IDENTIFY_SYSTEM")?.into_iter().next().flatten().unwrap_or_default())
    }

    fn table_position(&self, source: &Source, stored: Option<&Position>) -> Result<TablePosition, Failure> {
        let (table, oid) = (&source.described.table, source.described.oid);
        let key = table.key_names();
        // The table may have been renamed, or be spelled in another way.
        let known = stored.and_then(|Position { tables, .. }| {
            tables.get(&source.name).or_else(|| tables.values().find(|known| known.oid == oid))
        });
        let change = match known {
            Some(known) if known.oid != oid => "has been dropped and made again",
            Some(known) if known.key != key => "has another primary key",
            Some(known) => return Ok(known.clone()),
            None => {
                let copied = if self.options.copies { Copied::Nothing } else { Copied::All };
                return Ok(TablePosition { oid, key, copied });
            }
        };
        let message =
            format!("{} {change} since the job began; start it afresh with empty states", table.name);
        Err(Failure::new(ErrorKind::Input, message))
    }

    /// A position after all that has committed. It writes a record of its own, since the server sends only what it has
    /// flushed, and with `synchronous_commit` off that can lag.
    fn mark_log(&self) -> Result<Lsn, Failure> {
        let (session, rows) =
            self.schema.pool.begin("SELECT pg_logical_emit_message(true, 'leister', '')")?;
        session.commit()?;
        Lsn::parse(rows.last().and_then(|row| row.get(0)))
    }

    fn copy(&self, slot: &Slot<'_>, sources: &[Source], position: &mut Position) -> Result<(), Failure> {
        let mut wire = slot.connect()?;
        let snapshot = slot.begin_snapshot(&mut wire)?;
        let unfinished: Vec<_> =
            sources.iter().filter(|it| *position.copied(&it.name) != Copied::All).collect();
        unfinished.iter().try_for_each(|source| copy::lock(&mut wire, source))?;
        if position.tables.values().any(|table| table.copied != Copied::Nothing) {
            self.stream(slot, sources, position)?.read_to(snapshot)?;
        }
        position.lsn = snapshot;
        slot.sender.send(Event::Reached(snapshot, 0), 0);
        for source in unfinished {
            copy::copy(&mut wire, source, position.copied(&source.name), slot.sender)?;
            position.set_copied(&source.name, Copied::All);
        }
        Ok(())
    }

    fn stream<'a>(
        &'a self,
        slot: &Slot<'a>,
        sources: &'a [Source],
        from: &Position,
    ) -> Result<Stream<'a>, Failure> {
        let start = (slot.stream(from.lsn, &self.publication)?, from.lsn);
        let (decoder, limit) = (Decoder::new(sources, from), self.options.max_transaction_bytes);
        Ok(Stream::new(start, slot.pool, slot.sender, decoder, &self.committed, limit))
    }
}
