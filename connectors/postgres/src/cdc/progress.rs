//! Cuts what has been read into batches of whole transactions, and has the slot confirm those that commit.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use leister_core::spout::{Batch, Next, PartitionStatus};
use leister_core::{Error, Txid};
use leister_database::{Feed, Statuses, cells};

use super::event::{self, Edit, Event};
use super::position::{Copied, Lsn, Position};

/// Has the position and all tuples.
pub(super) const PARTITION: &str = "changes";
/// Has no tuples. It holds event time back during the copy, whose rows are in the order of their keys.
const COPY: &str = "copy";

/// The slot confirms only what the job has committed. So when other tables have written this much log, or any for this
/// long, the position moves in a batch with no tuples.
const IDLE_BYTES: u64 = 16 << 20;
const IDLE_TIME: Duration = Duration::from_secs(5);

pub(super) struct Progress {
    feed: Feed<Event>,
    /// The tables' names, by number.
    tables: Vec<String>,
    is_bounded: bool,
    position: Option<Position>,
    /// The position in the last batch, and when that was cut.
    stored: (Option<Position>, Instant),
    uncommitted: VecDeque<(Txid, Lsn)>,
    committed: Arc<AtomicU64>,
    is_caught_up: bool,
    /// Bytes of the server's log that the reader has yet to see.
    lag: u64,
    statuses: Statuses,
}

impl Progress {
    pub fn new(
        feed: Feed<Event>,
        tables: Vec<String>,
        is_bounded: bool,
        stored: Option<Position>,
        committed: Arc<AtomicU64>,
    ) -> Self {
        Self {
            feed,
            tables,
            is_bounded,
            position: None,
            stored: (stored, Instant::now()),
            uncommitted: VecDeque::new(),
            committed,
            is_caught_up: false,
            lag: 0,
            statuses: Statuses::default(),
        }
    }

    /// Gives the edits for the batch, and tells it all else.
    pub fn cut<T: Send + 'static>(&mut self, batch: &mut Batch<T>) -> anyhow::Result<(Vec<Edit>, Next)> {
        let (edits, is_full) = self.take(batch.room(), batch.byte_room())?;
        if !edits.is_empty() || self.is_due() {
            batch.set_position(PARTITION, &self.position)?;
            self.stored = (self.position.clone(), Instant::now());
            self.uncommitted.extend(self.position.as_ref().map(|position| (batch.txid(), position.lsn)));
        }
        self.confirm_end()?;

        let backlog = (self.lag + self.feed.bytes() as u64).max((!self.is_caught_up).into());
        let (status, next) = match backlog {
            _ if self.is_done() => (PartitionStatus::Ended, Next::Done),
            _ if is_full => (PartitionStatus::Behind, Next::Now),
            // The reader speaks once a second, so a position that is due is noticed.
            0 => (PartitionStatus::CaughtUp, Next::WhenWoken),
            _ => (PartitionStatus::Behind, Next::WhenWoken),
        };
        let is_copying = self.position.as_ref().is_none_or(Position::is_copying);
        self.statuses.set(
            batch,
            COPY,
            if is_copying { PartitionStatus::Behind } else { PartitionStatus::Ended },
        );
        self.statuses.set(batch, PARTITION, status);
        batch.set_backlog(backlog);
        self.feed.warn(batch);
        Ok((edits, next))
    }

    pub fn committed(&mut self, txid: Txid) -> Result<(), Error> {
        while let Some((_, lsn)) = self.uncommitted.pop_front_if(|(batch, _)| *batch <= txid) {
            self.committed.store(lsn.0, Ordering::Relaxed);
        }
        self.confirm_end()
    }

    /// Also says whether more is waiting.
    fn take(&mut self, room: usize, mut byte_room: usize) -> Result<(Vec<Edit>, bool), Error> {
        let mut taken = Vec::new();
        while !self.is_done()
            && let Some(event) = self.feed.take()?
        {
            let left = if byte_room == 0 { 0 } else { room.saturating_sub(taken.len()) };
            let mut edits = match (event, &mut self.position) {
                (Event::Started(position), own) => {
                    *own = Some(position);
                    continue;
                }
                (_, None) => continue,
                (Event::CaughtUp, _) => {
                    self.is_caught_up = true;
                    continue;
                }
                (Event::Reached(lsn, lag), Some(position)) => {
                    (position.lsn, self.lag) = (lsn, lag);
                    continue;
                }
                (Event::CopyEnded(table), Some(position)) => {
                    position.set_copied(&self.tables[table], Copied::All);
                    continue;
                }
                // One that is too large for any batch gets one to itself.
                (Event::Transaction(edits, lsn), Some(position)) => {
                    if left == 0 || (edits.len() > left && !taken.is_empty()) {
                        let bytes = event::size(&edits);
                        self.feed.put_back(Event::Transaction(edits, lsn), bytes);
                        return Ok((taken, true));
                    }
                    position.lsn = lsn;
                    edits
                }
                (Event::Copied(mut edits), Some(position)) => {
                    if edits.len() > left {
                        let rest = edits.split_off(left);
                        let bytes = event::size(&rest);
                        self.feed.put_back(Event::Copied(rest), bytes);
                    }
                    let Some(Edit { shape, change }) = edits.last() else { return Ok((taken, true)) };
                    let key = cells::pick(change.row().map_or(&[], Vec::as_slice), &shape.key);
                    position.set_copied(&self.tables[shape.table], Copied::Through(key));
                    edits
                }
            };
            byte_room = byte_room.saturating_sub(event::size(&edits));
            if taken.is_empty() {
                taken = edits;
            } else {
                taken.append(&mut edits);
            }
        }
        Ok((taken, false))
    }

    /// Whether the position should be stored although there are no tuples.
    fn is_due(&self) -> bool {
        match (&self.position, &self.stored) {
            (None, _) => false,
            (Some(_), (None, _)) => true,
            (Some(now), (Some(stored), at)) => {
                let moved = now.lsn.0.saturating_sub(stored.lsn.0);
                let has_waited = self.is_done() || at.elapsed() >= IDLE_TIME;
                now.tables != stored.tables || moved >= IDLE_BYTES || (moved > 0 && has_waited)
            }
        }
    }

    fn is_done(&self) -> bool {
        self.is_bounded && self.is_caught_up
    }

    /// Once the last batch of a bounded run has committed, waits until the slot has confirmed it.
    fn confirm_end(&mut self) -> Result<(), Error> {
        if self.is_done() && self.uncommitted.is_empty() { self.feed.finish() } else { Ok(()) }
    }
}

impl Drop for Progress {
    /// Waits for the reader, so that the slot is free for the next.
    fn drop(&mut self) {
        let _ = self.feed.finish();
    }
}
