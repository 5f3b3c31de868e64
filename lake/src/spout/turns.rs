//! Divides a batch among the parts that are due.
//!
//! Outside event time they are read one after another, while the next ones download. In event time, each is first
//! *probed* for a record that tells where it starts, and the room goes to those that are furthest back.

use std::collections::{HashMap, HashSet};
use std::task::Waker;

use leister_core::spout::{Batch, Pace, PartitionStatus};
use leister_core::{Error, ErrorKind};
use leister_formats::Format;

use super::failure::Failure;
use super::ledger::Ledger;
use super::lister::Change;
use super::queue::{Queue, Ticket};
use super::reader::{Patience, Reader, Stop, refusal};
use super::replay;

const PARTS_PER_BATCH: usize = 10_000;

/// In order: how many parts are open, and how many bytes may lie before the last of them.
const OPEN_PARTS: usize = 32;
const OPEN_BYTES: u64 = 32 << 20;
/// How many of those unpack their blocks ahead.
const UNPACKING_PARTS: usize = 8;

/// In event time: how many parts are opened to be probed, how many to be read, and how many stay open.
const PROBED: usize = 32;
const ALIGNED: usize = 16;
const MAX_READERS: usize = 64;

/// One batch, while it is filled.
pub(super) struct Turns<'a, T> {
    pub format: &'a Format<T>,
    pub follow: bool,
    pub waker: &'a Waker,
    pub ledger: &'a mut Ledger,
    pub queue: &'a mut Queue,
    pub readers: &'a mut HashMap<Ticket, Reader<T>>,
    /// What the readers have found. It waits for the next batch, since a position records one range.
    pub changes: &'a mut Vec<Change>,
    pub batch: &'a mut Batch<T>,
    pub patience: Patience,
    /// How many positions have moved.
    pub moved: usize,
}

enum Outcome {
    /// It gave so many records, and its download is behind.
    Waiting(usize),
    Full,
    Over,
}

impl<T: Send + 'static> Turns<'_, T> {
    pub fn in_order(&mut self) -> anyhow::Result<()> {
        let mut first = 0;
        while self.moved < PARTS_PER_BATCH {
            let mut before = 0;
            let next = self.queue.due_from(first).take(OPEN_PARTS).map_while(|(ticket, task)| {
                let is_near = before < OPEN_BYTES;
                before += task.left;
                is_near.then_some(ticket)
            });
            let next: Vec<Ticket> = next.collect();
            next.iter().try_for_each(|&ticket| self.open(ticket, true))?;
            for ticket in next.iter().take(UNPACKING_PARTS) {
                self.readers.get_mut(ticket).into_iter().for_each(Reader::unpack);
            }
            match next.first() {
                Some(&ticket) if matches!(self.take(ticket, usize::MAX)?, Outcome::Over) => {
                    first = ticket + 1
                }
                _ => break,
            }
        }
        Ok(())
    }

    pub fn aligned(&mut self, pace: &Pace) -> anyhow::Result<()> {
        let due: Vec<_> =
            self.queue.due_from(0).map(|(ticket, task)| (ticket, task.partition.clone())).collect();
        let probes = due.iter().filter_map(|(ticket, name)| Some((*ticket, pace.records_to_probe(name)?)));
        let probes: Vec<(Ticket, usize)> = probes.filter(|(_, records)| *records > 0).take(PROBED).collect();
        // A part that ends makes another due, which holds the watermark until it is probed. So that the watermark
        // moves, probes get batches of their own.
        if !probes.is_empty() {
            self.open_all(&Vec::from_iter(probes.iter().map(|(ticket, _)| *ticket)))?;
            return probes.into_iter().try_for_each(|(ticket, records)| self.take(ticket, records).map(drop));
        }

        // The first parts are likely to be the earliest, so those whose probes are still in flight come first.
        let untimed = due.iter().take_while(|(_, name)| pace.records_to_probe(name).is_some());
        let untimed: Vec<Ticket> = untimed.take(ALIGNED).map(|(ticket, _)| *ticket).collect();
        let mut earliest = pace.shares(&due.iter().map(|(_, name)| &**name).collect::<Vec<_>>());
        let earliest =
            std::iter::from_fn(|| earliest.next_share(0, 0)).take(ALIGNED).map(|(at, _)| due[at].0);
        self.open_all(&Vec::from_iter(untimed.iter().copied().chain(earliest)))?;
        for ticket in untimed {
            if !matches!(self.take(ticket, usize::MAX)?, Outcome::Over) {
                return Ok(());
            }
        }
        let open: Vec<_> = due.iter().filter(|(ticket, _)| self.readers.contains_key(ticket)).collect();
        let mut shares = pace.shares(&open.iter().map(|(_, name)| &**name).collect::<Vec<_>>());
        let mut least = 1;
        while let Some((at, share)) = shares.next_share(self.batch.room(), self.batch.byte_room()) {
            match self.take(open[at].0, share.max(least))? {
                Outcome::Waiting(records) => shares.fell_short(records),
                Outcome::Full => {}
                Outcome::Over => continue,
            }
            least = 0;
        }
        Ok(())
    }

    /// Opens the first, and as many others as there is room for.
    fn open_all(&mut self, wanted: &[Ticket]) -> Result<(), Error> {
        let kept: HashSet<&Ticket> = wanted.iter().collect();
        for (at, &ticket) in wanted.iter().enumerate() {
            if self.readers.len() >= MAX_READERS && !self.readers.contains_key(&ticket) {
                let spare =
                    self.readers.iter().filter(|(other, it)| !kept.contains(other) && !it.is_costly());
                match spare.map(|(&other, _)| other).max() {
                    Some(spare) => drop(self.readers.remove(&spare)),
                    None if at > 0 => continue,
                    None => {}
                }
            }
            self.open(ticket, false)?;
        }
        Ok(())
    }

    fn open(&mut self, ticket: Ticket, eager: bool) -> Result<(), Error> {
        if let Some(task) = self.queue.get(ticket).filter(|_| !self.readers.contains_key(&ticket)) {
            let reader = Reader::open(self.format, task, self.ledger.get(&task.part), eager, self.waker)?;
            self.readers.insert(ticket, reader);
        }
        Ok(())
    }

    /// Gives a part its one turn in this batch, if it is open.
    fn take(&mut self, ticket: Ticket, records: usize) -> anyhow::Result<Outcome> {
        let (Some(task), Some(reader)) = (self.queue.get(ticket), self.readers.get_mut(&ticket)) else {
            return Ok(Outcome::Waiting(0));
        };
        let turn = reader.take(records, true, &mut self.patience, self.batch);
        let url = &task.part.url;
        if std::mem::take(&mut reader.is_anew) {
            tracing::warn!("{url} has been replaced by other content, which is read from its start");
        }
        let mut refused = None;
        let mut outcome = match turn.stop {
            Stop::Waiting => Outcome::Waiting(turn.records),
            Stop::Full => Outcome::Full,
            Stop::End => Outcome::Over,
            Stop::Failed(failure) if task.until.is_some() => {
                return Err(replay::error(task, None, failure).into());
            }
            Stop::Failed(Failure::Service(error)) => return Err(error.into()),
            Stop::Failed(Failure::Changed(object)) => {
                self.changes.push((url.clone(), object));
                Outcome::Waiting(turn.records)
            }
            Stop::Failed(Failure::Damaged(cause)) if !self.follow => {
                return Err(Error::new(ErrorKind::Input, cause).at(url).into());
            }
            Stop::Failed(Failure::Damaged(cause)) => {
                refused = Some(cause);
                Outcome::Full
            }
            Stop::Failed(Failure::Foreign(format)) => {
                refused =
                    Some(format!("the object is {format}, which is not read; convert, remove or exclude it"));
                Outcome::Full
            }
        };
        let position = &mut reader.position;
        if let Some(cause) = refused.filter(|_| self.batch.room() > 0) {
            self.batch.add(refusal(task, &position.read, &cause));
            (position.refused, position.left, outcome) = (Some(cause), 0, Outcome::Over);
        }
        let is_over = matches!(outcome, Outcome::Over);
        if turn.moved || is_over {
            position.order = self.moved;
            self.moved += 1;
            self.batch.set_position(&task.partition, position)?;
            self.batch.set_status(task.partition.clone(), PartitionStatus::Behind);
            self.ledger.note(&task.part, Some(position.clone()));
            self.queue.set_left(ticket, position.left);
        }
        if is_over {
            self.readers.remove(&ticket);
            self.queue.remove(ticket);
        }
        Ok(outcome)
    }
}
