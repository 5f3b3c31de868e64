//! An open spool with its sockets, and how far batches have read it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use leister_core::spout::{Batch, Next, Open, PartitionStatus, Piece, Positions};
use leister_core::{ErrorKind, Txid};
use leister_formats::PIECE_BYTES;
use serde::{Deserialize, Serialize};

use crate::decode::{Decoder, Received};
use crate::monitor::SocketMonitor;
use crate::net::Listener;
use crate::options::Options;
use crate::spool::{Queue, Reader, Writer, Writing};

const PARTITION: &str = "spool";
const PIECE_MESSAGES: usize = 1024;

/// How often the warnings are renewed while no message comes.
const REFRESH: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct Position {
    spool: u64,
    next: u64,
}

/// Where the position in a spool is kept once another has taken its place, in case it returns.
fn former(spool: u64) -> String {
    format!("{PARTITION}-{spool:016x}")
}

/// The fields drop in order: the sockets close, what they took in is synced, and the folder is let go.
pub(crate) struct Session {
    listener: Option<Listener>,
    _writing: Writing,
    queue: Arc<Queue>,
    monitor: SocketMonitor,
    reader: Reader,
    /// As of the last batch that was cut.
    position: Option<Position>,
    /// Where each batch ends.
    uncommitted: VecDeque<(Txid, u64)>,
}

impl Session {
    /// No sender is heard until the spool is known to fit the batch log.
    pub(crate) fn start(
        options: &Options,
        monitor: &SocketMonitor,
        context: &Open<'_>,
    ) -> anyhow::Result<Self> {
        let mut writer = Writer::open(options)?;
        let queue = writer.queue.clone();
        let next = resume_at(&queue, context.positions)?;
        if next > queue.numbers().end {
            writer.skip_to(next)?;
        }
        let mut session = Self {
            listener: None,
            _writing: writer.start(monitor.clone())?,
            reader: Reader::new(queue.clone(), next),
            queue: queue.clone(),
            monitor: monitor.clone(),
            position: None,
            uncommitted: VecDeque::new(),
        };
        session.go_to(next, context)?;
        if !options.is_bounded {
            session.listener = Some(Listener::start(options, queue, monitor.clone())?);
        }
        Ok(session)
    }

    /// Goes back to the last commit. The senders notice nothing.
    pub(crate) fn rewind(&mut self, context: &Open<'_>) -> anyhow::Result<()> {
        let next = resume_at(&self.queue, context.positions)?;
        self.go_to(next.min(self.queue.numbers().end), context)
    }

    fn go_to(&mut self, next: u64, context: &Open<'_>) -> anyhow::Result<()> {
        self.position = context.positions.get(PARTITION)?;
        self.reader = Reader::new(self.queue.clone(), next);
        self.uncommitted.clear();
        self.monitor.figures().read = next;
        self.queue.set_waker(context.waker);
        self.queue.commit(next);
        Ok(())
    }

    pub(crate) fn next_batch<T: Send + 'static>(
        &mut self,
        decoder: &Arc<Decoder<T>>,
        batch: &mut Batch<Received<T>>,
    ) -> anyhow::Result<Next> {
        let end = self.queue.numbers().end;
        while batch.room() > 0 && self.add_piece(decoder, batch, end, (batch.room(), batch.byte_room()))? {}
        self.finish(batch)
    }

    pub(crate) fn repeat_batch<T: Send + 'static>(
        &mut self,
        decoder: &Arc<Decoder<T>>,
        moves: &Positions,
        batch: &mut Batch<Received<T>>,
    ) -> anyhow::Result<()> {
        let Some(end) = moves.get::<Position>(PARTITION)? else { return Ok(()) };
        let folder = &self.queue.folder;
        if end.spool != folder.id || end.next > self.queue.numbers().end {
            let what = format!("lacks the messages of batch {}, which must be repeated", batch.txid());
            folder.lost(ErrorKind::Mismatch, what)?;
        } else {
            while self.add_piece(decoder, batch, end.next, (usize::MAX, usize::MAX))? {}
        }
        self.finish(batch).map(drop)
    }

    /// False if there was none.
    fn add_piece<T: Send + 'static>(
        &mut self,
        decoder: &Arc<Decoder<T>>,
        batch: &mut Batch<Received<T>>,
        end: u64,
        (count, bytes): (usize, usize),
    ) -> anyhow::Result<bool> {
        let read = self.reader.read(end, count.min(PIECE_MESSAGES), bytes.min(PIECE_BYTES))?;
        let Some((messages, size)) = read else { return Ok(false) };
        let (decoder, first) = (decoder.clone(), messages.first);
        let piece = Piece::new(PARTITION, messages.count, move |out| {
            decoder.emit(messages, out);
            Ok(())
        });
        batch.add(piece.bytes(size).at(PARTITION, first));
        Ok(true)
    }

    fn finish<T: Send + 'static>(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let position = Position { spool: self.queue.folder.id, next: self.reader.next };
        // An empty spool is recorded too, so that its loss shows.
        let before = self.position.replace(position);
        if before != Some(position) {
            batch.set_position(PARTITION, &position)?;
            self.uncommitted.push_back((batch.txid(), position.next));
        }
        if let Some(before) = before.filter(|before| before.spool != position.spool) {
            batch.set_position(&former(before.spool), &before)?;
        }

        let backlog = self.queue.numbers().end.saturating_sub(position.next);
        let warning = self.queue.warning();
        let mut figures = self.monitor.figures();
        figures.read = position.next;
        [warning, figures.drops(), figures.refusals()].into_iter().flatten().for_each(|it| batch.warn(it));
        let (status, next) = match (backlog, &self.listener) {
            (1.., _) => (PartitionStatus::Behind, Next::Now),
            (0, Some(_)) => (PartitionStatus::CaughtUp, Next::After(REFRESH)),
            (0, None) => (PartitionStatus::Ended, Next::Done),
        };
        batch.set_backlog(backlog);
        batch.set_status(PARTITION, status);
        Ok(next)
    }

    pub(crate) fn committed(&mut self, txid: Txid) {
        let count = self.uncommitted.partition_point(|&(open, _)| open <= txid);
        if let Some((_, end)) = self.uncommitted.drain(..count).next_back() {
            self.queue.commit(end);
        }
    }
}

/// The number of the first message that has not committed.
fn resume_at(queue: &Queue, positions: &Positions) -> anyhow::Result<u64> {
    let (folder, held) = (&queue.folder, queue.numbers());
    let mut position = positions.get::<Position>(PARTITION)?;
    if position.is_some_and(|position| position.spool != folder.id) {
        folder.lost(
            ErrorKind::Mismatch,
            "is new, or is not the one that this job has read; put that one back",
        )?;
        position = positions.get(&former(folder.id))?;
    }
    let next = position.map_or(held.start, |position| position.next);
    if next > held.end {
        let what = format!("is older than the batch log: it has had {} messages, not {next}", held.end);
        folder.lost(ErrorKind::Mismatch, what)?;
    } else if next < held.start {
        let what = format!(
            "no longer holds the messages {next} to {}, as when the batch log is from a backup",
            held.start - 1
        );
        folder.lost(ErrorKind::Input, what)?;
    }
    Ok(next.max(held.start))
}
