//! Reads transactions from the slot, and tells the server how far the job has committed.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use leister_core::ErrorKind;
use leister_database::Sender;

use super::decoder::Decoder;
use super::event::{Edit, Event};
use super::pgoutput::{self, Input};
use super::position::Lsn;
use crate::client::{Failure, Message, Pool, Wire};

const TICK: Duration = Duration::from_secs(1);

pub(super) struct Stream<'a> {
    wire: Wire,
    pool: &'a Arc<Pool>,
    sender: &'a Sender<Event>,
    decoder: Decoder<'a>,
    /// What the job has committed, and what the server was last told of that.
    committed: &'a AtomicU64,
    confirmed: u64,
    max_transaction_bytes: usize,
    open: Option<Transaction>,
    /// Every transaction that committed before this has been sent on.
    seen: Lsn,
    ticked: Instant,
    /// Where the server's log ended at the last tick.
    log_end: Lsn,
}

#[derive(Default)]
struct Transaction {
    edits: Vec<Edit>,
    bytes: usize,
}

impl<'a> Stream<'a> {
    /// `wire` streams from `start`.
    pub fn new(
        (wire, start): (Wire, Lsn),
        pool: &'a Arc<Pool>,
        sender: &'a Sender<Event>,
        decoder: Decoder<'a>,
        committed: &'a AtomicU64,
        max_transaction_bytes: usize,
    ) -> Self {
        let (open, ticked) = (None, Instant::now());
        Self {
            wire,
            pool,
            sender,
            decoder,
            committed,
            confirmed: 0,
            max_transaction_bytes,
            open,
            seen: start,
            ticked,
            log_end: start,
        }
    }

    /// Sends on every transaction that committed before `end`, and no other.
    pub fn read_to(&mut self, end: Lsn) -> Result<(), Failure> {
        while self.seen < end {
            match self.wire.poll()? {
                Some(Message { tag: b'd', body }) => self.take(Input(&body), end)?,
                Some(Message { tag: b'c' | b'C', .. }) => {
                    return Err(Failure::new(ErrorKind::Unavailable, "the server is shutting down"));
                }
                Some(_) => {}
                None => self.wire.check_silence()?,
            }
            self.tick()?;
            // One transaction may be larger than all the room, so it is only waited for between them.
            while self.open.is_none() && !self.sender.has_room(self.tick_length())? {
                self.tick()?;
            }
        }
        self.sender.send(Event::Reached(self.seen, 0), 0);
        Ok(())
    }

    /// Keeps the connection up until the spout stops.
    pub fn idle(&mut self) -> Result<(), Failure> {
        loop {
            self.sender.sleep(self.tick_length())?;
            self.report(false)?;
        }
    }

    /// When this returns, the slot has confirmed what the job has committed, and is free.
    pub fn close(mut self, limit: Duration) -> Result<(), Failure> {
        self.report(false)?;
        self.wire.send(b'c', &[])?;
        let began = Instant::now();
        while self.wire.poll()?.is_none_or(|message| message.tag != b'Z') {
            if began.elapsed() > limit {
                return Err(Failure::new(
                    ErrorKind::Unavailable,
                    "the server did not confirm the slot's position",
                ));
            }
        }
        Ok(())
    }

    fn take(&mut self, mut input: Input<'_>, end: Lsn) -> Result<(), Failure> {
        let damaged = || Failure::new(ErrorKind::Failed, "the server sent a change that cannot be read");
        let (tag, lsn) = input.byte().zip(input.lsn()).ok_or_else(damaged)?;
        if tag == b'k' {
            if self.open.is_none() {
                self.advance(lsn, end);
            }
            let [.., wants_reply] = input.take::<9>().ok_or_else(damaged)?;
            return if wants_reply == 1 { self.report(false) } else { Ok(()) };
        }
        let _end_and_time = input.take::<16>();
        let open = &mut self.open;
        let mut add = |edit: Edit| {
            let open = open.get_or_insert_default();
            open.bytes += edit.size();
            open.edits.push(edit);
        };
        match input.message().ok_or_else(damaged)? {
            pgoutput::Message::Begin(commit) => {
                self.open = Some(Transaction::default());
                self.advance(commit, end);
            }
            pgoutput::Message::Commit(lsn) => {
                self.seen = self.seen.max(lsn);
                if let Some(Transaction { edits, bytes }) =
                    self.open.take().filter(|open| !open.edits.is_empty())
                {
                    self.sender.send(Event::Transaction(edits, lsn), bytes);
                }
            }
            pgoutput::Message::Relation(oid, attributes) => self.decoder.describe(oid, attributes)?,
            pgoutput::Message::Change { oid, is_insert, old, new } => {
                self.decoder.change(oid, is_insert, old, new, &mut add)?;
            }
            pgoutput::Message::Truncate(oids) => {
                oids.iter().for_each(|&oid| self.decoder.truncate(oid, &mut add))
            }
            pgoutput::Message::Other => {}
        }
        self.check_size()
    }

    /// Nothing more has committed before `lsn`.
    fn advance(&mut self, lsn: Lsn, end: Lsn) {
        self.seen = self.seen.max(lsn.min(end));
    }

    fn check_size(&self) -> Result<(), Failure> {
        let limit = self.max_transaction_bytes;
        let Some(open) = self.open.as_ref().filter(|open| open.bytes > limit) else { return Ok(()) };
        let message = format!(
            "the transaction that commits at {} is over the limit of {limit} bytes after {} changes, and must fit in \
             one batch; raise `max_transaction_bytes`",
            self.seen,
            open.edits.len()
        );
        Err(Failure::new(ErrorKind::Input, message))
    }

    fn tick_length(&self) -> Duration {
        TICK.min(self.pool.settings.timeout / 4)
    }

    fn tick(&mut self) -> Result<(), Failure> {
        if self.ticked.elapsed() < self.tick_length() {
            return Ok(());
        }
        self.ticked = Instant::now();
        self.sender.check()?;
        self.report(true)?;
        // Against the end of a tick ago, so that a reader that keeps up has no lag.
        self.sender.send(Event::Reached(self.seen, self.log_end.0.saturating_sub(self.seen.0)), 0);
        let rows = self.pool.query("SELECT pg_current_wal_flush_lsn()::text", &[])?;
        self.log_end = Lsn::parse(rows.first().map(|row| row.get(0)))?;
        Ok(())
    }

    fn report(&mut self, wants_reply: bool) -> Result<(), Failure> {
        // A server that shuts down waits until all is confirmed, or, if it is told 0, until all has been received.
        let committed = self.committed.load(Ordering::Relaxed);
        let flushed =
            if std::mem::replace(&mut self.confirmed, committed) == committed { 0 } else { committed };
        let mut status = vec![b'r'];
        status.extend([self.seen.0, flushed, flushed, 0].into_iter().flat_map(u64::to_be_bytes));
        status.push(wants_reply.into());
        self.wire.send(b'd', &status)
    }
}
