//! Reads one part into batches, without keeping the feeder waiting.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::task::{Poll, Waker};
use std::time::{Duration, Instant};

use leister_core::spout::{Batch, Piece};
use leister_core::{Error, Rejected};
use leister_formats::Format;

use super::ahead::Ahead;
use super::failure::Failure;
use super::position::{Position, Read};
use super::remote::{Remote, retrying};
use super::task::{Opened, Records, Room, Start, Step, Task};
use super::{blocks, text};

/// A batch that has begun to fill waits so long for each download, and so long in all. Small batches cost more.
const WAIT: Duration = Duration::from_millis(50);
const TOTAL_WAIT: Duration = Duration::from_millis(250);

/// How long a batch may wait for downloads.
pub(super) enum Patience {
    /// It is empty so far, and the waker will tell when to ask again.
    None,
    Until(Instant),
    Endless,
}

impl Patience {
    fn wait(&self) -> Duration {
        match self {
            Self::None => Duration::ZERO,
            Self::Until(end) => end.saturating_duration_since(Instant::now()).min(WAIT),
            Self::Endless => Duration::MAX,
        }
    }
}

/// How a part's turn in a batch ended.
pub(super) enum Stop {
    Waiting,
    Full,
    End,
    Failed(Failure),
}

pub(super) struct Turn {
    pub records: usize,
    /// Whether the position has moved.
    pub moved: bool,
    pub stop: Stop,
}

enum State<T> {
    Opening(Ahead<Opened<T>>),
    Open(Box<dyn Records<T>>),
    Failed(Failure),
    Ended,
}

pub(super) struct Reader<T> {
    state: State<T>,
    /// Until its turn is near.
    near: Option<Sender<()>>,
    /// After the last turn.
    pub position: Position,
    /// The object has other content than an earlier version, and is read from its start.
    pub is_anew: bool,
}

impl<T: Send + 'static> Reader<T> {
    pub fn open(
        format: &Format<T>,
        task: &Task,
        from: Option<&Position>,
        eager: bool,
        waker: &Waker,
    ) -> Result<Self, Error> {
        let from = from.cloned().unwrap_or_default();
        let position = Position {
            version: task.object.version.clone(),
            size: task.object.size,
            stride: task.stride,
            read: from.read,
            left: task.left.max(1),
            restarts: from.restarts,
            ..Position::default()
        };
        let (sender, near) = channel();
        let (format, own_waker, mut once) = (format.clone(), waker.clone(), Some((task.clone(), near)));
        let open = move || {
            once.take().map(|(task, near)| open(&format, task, &from, eager, near, &own_waker)).transpose()
        };
        let state = State::Opening(Ahead::start(waker, open)?);
        let mut reader = Self { state, near: Some(sender), position, is_anew: false };
        if !eager {
            reader.unpack();
        }
        Ok(reader)
    }

    /// Lets it unpack ahead. One that was opened `eager` gives no blocks until then.
    pub fn unpack(&mut self) {
        if let Some(near) = self.near.take() {
            _ = near.send(());
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.state, State::Failed(_))
    }

    pub fn is_costly(&self) -> bool {
        matches!(&self.state, State::Open(records) if records.is_costly())
    }

    /// Adds up to `records` records to the batch, and if `fits`, no more than that has room for.
    pub fn take(
        &mut self,
        records: usize,
        fits: bool,
        patience: &mut Patience,
        batch: &mut Batch<T>,
    ) -> Turn {
        self.unpack();
        let (mut taken, mut moved) = (0, false);
        let stop = loop {
            // Even at its end, a part that was only probed stays open, to hold the watermark at its time.
            if taken == records {
                break Stop::Full;
            }
            let room = match fits {
                true => Room { records: batch.room().min(records - taken), bytes: batch.byte_room() },
                false => Room { records: records - taken, bytes: usize::MAX },
            };
            let wait = if room.records == 0 { Duration::ZERO } else { patience.wait() };
            match self.step(room, wait) {
                Ok(Step::Piece(piece)) => {
                    taken += piece.records();
                    batch.add(piece);
                    if matches!(patience, Patience::None) {
                        *patience = Patience::Until(Instant::now() + TOTAL_WAIT);
                    }
                }
                Ok(Step::Passed) => {}
                Ok(Step::Waiting) if room.records > 0 => break Stop::Waiting,
                Ok(Step::Waiting | Step::Full) => break Stop::Full,
                Ok(Step::End) => break Stop::End,
                Err(failure) => break Stop::Failed(failure),
            }
            moved = true;
        };
        if let State::Open(records) = &self.state {
            (self.position.read, self.position.left) = (records.read(), records.left().max(1));
        }
        match &stop {
            Stop::End => (self.state, self.position.left, moved) = (State::Ended, 0, true),
            Stop::Failed(failure) => self.state = State::Failed(failure.clone()),
            Stop::Waiting | Stop::Full => {}
        }
        Turn { records: taken, moved, stop }
    }

    fn step(&mut self, room: Room, wait: Duration) -> Result<Step<T>, Failure> {
        if let State::Opening(opening) = &self.state {
            let Poll::Ready(Some(opened)) = opening.poll(wait)? else { return Ok(Step::Waiting) };
            if opened.is_anew {
                self.is_anew = true;
                self.position.restarts += 1;
                self.position.read = Read::default();
            }
            self.state = opened.records.map_or(State::Ended, State::Open);
        }
        match &mut self.state {
            State::Open(records) => records.next(room, wait),
            State::Failed(failure) => Err(failure.clone()),
            State::Opening(_) | State::Ended => Ok(Step::End),
        }
    }
}

fn open<T: Send + 'static>(
    format: &Format<T>,
    mut task: Task,
    from: &Position,
    eager: bool,
    near: Receiver<()>,
    waker: &Waker,
) -> Result<Opened<T>, Failure> {
    if task.until.is_some() {
        // A later version will do, if it starts alike.
        task.object = retrying(|| task.storage.head(&task.object.key))?.ok_or(Failure::Changed(None))?;
    }
    let known = task.until.as_deref().unwrap_or(from);
    let is_begun = |read: &Read| read.records > 0 || read.offset > 0;
    let is_other = !known.is_of(&task.object) && is_begun(&known.read);
    // A version that gave nothing may still have left its checksum.
    let from = if from.is_of(&task.object) || is_begun(&from.read) { from.read } else { Read::default() };
    let start = Start { from, earlier: is_other.then_some((known.read, known.size)), eager, near };
    let remote = Remote::open(task.storage.clone(), task.object.clone())?;
    let open = if format.has_blocks() { blocks::open } else { text::open };
    let opened = open(format, &remote, &task, start, waker)?;
    if task.until.is_some() && (opened.is_anew || opened.records.is_none()) {
        return Err(Failure::Changed(None));
    }
    Ok(opened)
}

/// One rejection that stands for the rest of a part.
pub(super) fn refusal<T>(task: &Task, read: &Read, cause: &str) -> Piece<T> {
    let line = if read.offset > 0 { read.lines } else { read.records } + 1;
    let rejected = Rejected::new(String::new(), cause).at(&*task.part.url, line);
    let piece = Piece::rejected(task.partition.clone(), rejected);
    piece.at(task.part.url.clone(), line)
}
