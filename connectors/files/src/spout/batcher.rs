//! Fills batches from the files, between one `open` and the next.

mod replay;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::{HashMap, HashSet};
use leister_core::spout::{Batch, Next, PartitionStatus, Piece, Positions};
use leister_core::{Error, ErrorKind, Rejected, Txid};
use leister_formats::Format;

use super::failure::Failure;
use super::history::History;
use super::lag::FileLag;
use super::listing::Selection;
use super::matching::{Matcher, is_in_place};
use super::open_files::OpenFiles;
use super::options::Settings;
use super::position::{LastRange, Refusal};
use super::queue::Queue;
use super::range::{Range, Request, Room};
use super::reader::Reader;
use super::schedule::{self, Task};
use super::series;
use super::statuses::Statuses;
use super::tracked::Tracked;
use super::turns::{Kind, Turn, Turns};
use super::warnings::Warnings;

const FILES_PER_BATCH: usize = 10_000;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// How many files stay open between batches.
const MAX_READERS: usize = 16;

/// With this many files, polls are spaced so that they take a tenth of the time at most.
const MANY_FILES: usize = 1000;

/// The state that is kept across calls to `open`.
pub(super) struct Source<T> {
    pub format: Format<T>,
    pub open_files: OpenFiles,
    pub lag: FileLag,
}

pub(super) struct Batcher<T> {
    settings: Settings,
    selection: Arc<Selection>,
    files: Vec<Tracked>,
    queue: Queue,
    /// By file, the readers of some tasks that are begun.
    readers: HashMap<usize, Reader<T>>,
    /// The files must be listed, again or for the first time, before the input can count as read.
    unsettled: bool,
    next_poll: Instant,
    /// The batch that the files were last listed for.
    polled_for: Option<Txid>,
    statuses: Statuses,
    warnings: Warnings,
    history: Option<History<T>>,
}

impl<T: Send + 'static> Batcher<T> {
    pub fn new(settings: Settings, selection: Arc<Selection>, positions: &Positions) -> Result<Self, Error> {
        let mut files = Vec::new();
        // An earlier run may have read objects, whose partitions are URLs.
        for (partition, _) in positions.iter().filter(|(partition, _)| !partition.contains("://")) {
            files.extend(positions.get(partition)?.map(|position| Tracked::stored(partition, position)));
        }
        Ok(Self {
            settings,
            selection,
            files,
            queue: Queue::default(),
            readers: HashMap::new(),
            unsettled: true,
            next_poll: Instant::now(),
            polled_for: None,
            statuses: Statuses::default(),
            warnings: Warnings::default(),
            history: None,
        })
    }

    pub fn next_batch(&mut self, source: &Source<T>, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let follow = self.settings.options.follow;
        let is_due = Instant::now() >= self.next_poll
            || self.shares_watermark(batch) && self.polled_for != Some(batch.txid());
        if self.queue.is_empty() && (follow || self.unsettled) && is_due {
            self.poll(batch)?;
            if follow {
                source.lag.polled(&self.selection, &self.files, &self.settings);
            }
        }
        let room = Room { records: batch.room(), bytes: batch.byte_room() };
        let mut turns = Turns::new(batch.pace(), room, &self.queue, &self.files);
        for order in 0..FILES_PER_BATCH {
            let Some(mut turn) = turns.next(&self.queue, &self.files) else { break };
            // A compressed file that lost its reader would be unpacked from its start for each share.
            let has_reader = self.readers.len() < MAX_READERS || self.readers.contains_key(&turn.file);
            if turn.kind == Kind::Share && self.files[turn.file].position.compressed && !has_reader {
                continue;
            }
            let given = turn.room;
            self.take_turn(source, order, &mut turn, batch)?;
            turns.spend(given, turn.room);
            for file in self.queue.advance(turn.task, turn.kind == Kind::Probe) {
                self.statuses.set(&mut self.files[file], true, &self.settings);
                turns.add_due(file, &self.files);
            }
        }
        self.report_statuses(batch);
        batch.set_backlog(self.queue.backlog);
        source.lag.set_backlog(self.queue.backlog);
        self.warnings.report(batch);
        let listed = self.files.iter().filter(|file| file.is_listed()).map(|file| &*file.partition);
        let unclosed = self.settings.unclosed.warnings(listed, self.settings.options.rotation_wait);
        unclosed.into_iter().for_each(|warning| batch.warn(warning));
        let pause = self.next_poll.saturating_duration_since(Instant::now());
        Ok(match () {
            () if !self.queue.is_empty() => Next::Now,
            () if self.statuses.has_ending() => Next::After(Duration::ZERO),
            () if follow || self.unsettled => {
                Next::After(self.settings.options.poll_interval.unwrap_or(POLL_INTERVAL).max(pause))
            }
            () => Next::Done,
        })
    }

    /// Whether other processes may find new files that the same watermark must wait for.
    fn shares_watermark(&self, batch: &Batch<T>) -> bool {
        self.settings.options.follow && self.settings.is_in_cluster() && batch.pace().is_some()
    }

    fn report_statuses(&mut self, batch: &mut Batch<T>) {
        if self.shares_watermark(batch) {
            let is_current = self.polled_for == Some(batch.txid()) || !self.queue.is_empty();
            self.statuses.report_in_cluster(is_current, batch);
        } else {
            self.statuses.report(batch);
        }
    }

    fn poll(&mut self, batch: &mut Batch<T>) -> anyhow::Result<()> {
        let began = Instant::now();
        self.polled_for = Some(batch.txid());
        let matches = Matcher::run(&mut self.files, &self.selection, &self.settings);
        self.unsettled = matches.unsettled;
        self.warnings.begin_poll();
        matches.unreadable.into_iter().try_for_each(|failure| self.pass_over(failure))?;
        matches.gaps.iter().for_each(|gap| self.warnings.log(gap));
        for at in matches.vanished {
            let file = &mut self.files[at];
            let since = file.position.missing_since.or(Some(batch.clock().as_millis()));
            file.update(|position| position.missing_since = since.filter(|_| !is_in_place(position)));
            file.lost = true;
        }
        self.forget_lost(batch);

        let has_job = self.schedule(batch);
        // The position of an unread file shows after a stop that the file was there. With a large backlog, it is not written.
        let stores_unread = self.files.len() <= FILES_PER_BATCH;
        for (file, has_job) in self.files.iter_mut().zip(has_job) {
            if file.is_ours(&self.settings) {
                if has_job && !file.position.behind {
                    file.update(|position| position.behind = true);
                }
                if stores_unread || !has_job || file.is_stored {
                    file.save(batch)?;
                }
            }
        }
        if matches.looked_at >= MANY_FILES && self.settings.options.follow {
            self.next_poll = Instant::now() + 9 * began.elapsed();
        }
        Ok(())
    }

    /// Queues what there is to read, and sets the statuses. Says by file whether it has a task.
    fn schedule(&mut self, batch: &Batch<T>) -> Vec<bool> {
        let tasks = schedule::tasks(&self.files, &self.settings);
        let mut has_job = vec![false; self.files.len()];
        tasks.iter().for_each(|task| has_job[task.file] = true);
        let places = if batch.pace().is_some() { series::places(&self.files) } else { Vec::new() };
        self.queue = Queue::new(tasks, &self.files, &places);
        self.readers.clear();
        let later: HashSet<usize> = self.queue.later().collect();
        for (at, file) in self.files.iter_mut().enumerate().filter(|(_, file)| file.is_ours(&self.settings)) {
            let was_closed = file.has_successor && file.status == Some(PartitionStatus::Ended);
            let has_grown = has_job[at] && !file.position.behind && !file.position.compressed;
            if was_closed && has_grown && !std::mem::replace(&mut file.grew_late, true) {
                self.warnings.log(&format!(
                    "{} has grown after a later file of its series began; its new lines may be late",
                    file.position.path
                ));
            }
            file.has_successor = matches!(places.get(at), Some(Some(place)) if place.has_successor);
            if !later.contains(&at) {
                self.statuses.set(file, has_job[at], &self.settings);
            }
        }
        has_job
    }

    /// Forgets the files that have been gone for long, and those whose positions are of no more use.
    fn forget_lost(&mut self, batch: &mut Batch<T>) {
        let Self { files, settings, statuses, .. } = self;
        let is_unread = |file: &Tracked| file.lost && !file.is_started();
        let mut vacant: HashSet<String> =
            files.iter().filter(|file| is_unread(file)).map(|file| file.position.path.clone()).collect();
        if !vacant.is_empty() {
            files
                .iter()
                .filter(|file| file.is_listed())
                .for_each(|file| _ = vacant.remove(&file.position.path));
        }
        files.retain_mut(|file| {
            let absence =
                file.position.missing_since.map(|since| batch.clock().as_millis().saturating_sub(since));
            let expired = absence
                .is_some_and(|ms| Duration::from_millis(ms.max(0) as u64) > settings.options.forget_after);
            // Until a successor takes over, it shows that the log is watched.
            let is_needed =
                absence.is_some() && file.position.watched && vacant.contains(&file.position.path);
            let is_forgotten = file.lost && (expired || (is_unread(file) && !is_needed));
            if is_forgotten && file.is_ours(settings) {
                statuses.set(file, false, settings);
                if file.is_stored {
                    batch.forget_position(&file.partition);
                }
            }
            !is_forgotten
        });
    }

    fn take_turn(
        &mut self,
        source: &Source<T>,
        order: usize,
        turn: &mut Turn,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<()> {
        let Some(mut task) = self.queue.take(turn.task) else { return Ok(()) };
        let room = &mut turn.room;
        let is_brief = turn.kind == Kind::Probe && !self.readers.contains_key(&task.file);
        if let Some(format) = self.files[task.file].binary.filter(|_| !source.format.has_blocks()) {
            let cause = format!("the file is {format}, which is not read; convert, remove or exclude it");
            return self.refuse(&task, cause, order, room, batch);
        }
        let (reader, range) = match self.read(source, &task, room, is_brief) {
            Ok(Some(read)) => read,
            Ok(None) => {
                // The file has changed since it was listed. What follows it waits, to keep the order.
                self.files[task.file].verified = None;
                self.unsettled = true;
                self.queue.backlog += task.backlog;
                self.queue.clear();
                return Ok(());
            }
            Err(cause) => {
                let failure = Failure::at(&task.entry.path)(cause);
                match failure.damage().filter(|_| self.settings.options.follow) {
                    Some(cause) => return self.refuse(&task, cause, order, room, batch),
                    None if failure.is_in_content() => return Err(self.error(failure).into()),
                    None => self.pass_over(failure)?,
                }
                // Event time must not wait for it.
                self.statuses.set(&mut self.files[task.file], false, &self.settings);
                return Ok(());
            }
        };

        let file = &mut self.files[task.file];
        let version = task.entry.stat.version;
        let left = reader.backlog(&range.end);
        file.update(|position| {
            if range.end.is_after(&position.read) {
                position.read = range.end;
                position.last_range = LastRange { order, checksum: range.checksum };
                position.key = position.key.or(Some(range.end.head));
                position.refused = None;
            }
            position.behind = !range.drained || !range.complete || left > 0;
            position.finished = (range.drained && range.complete && position.compressed).then_some(version);
        });
        file.save(batch)?;
        range.pieces.into_iter().for_each(|piece| batch.add(piece));

        if range.drained {
            file.drained = Some((version, task.finishes));
            self.statuses.set(file, false, &self.settings);
        } else {
            task.backlog = left.max(1);
            if !is_brief && (file.position.compressed || self.readers.len() < MAX_READERS) {
                self.readers.insert(task.file, reader);
            }
            self.queue.put_back(turn.task, task);
        }
        Ok(())
    }

    /// None if the file is no longer what it was when it was listed.
    fn read(
        &mut self,
        source: &Source<T>,
        task: &Task,
        room: &mut Room,
        is_brief: bool,
    ) -> io::Result<Option<(Reader<T>, Range<T>)>> {
        let Tracked { partition, position, .. } = &self.files[task.file];
        let mut reader = self.readers.remove(&task.file);
        if reader.is_none() {
            let entry = &task.entry;
            let from = &position.read;
            let request = Request { partition, entry, from, up_to: None, finishes: task.finishes };
            reader =
                Reader::open(request, &source.format, &self.settings, &source.open_files)?.filter(|reader| {
                    let is_same = from.offset > 0 || self.settings.key(reader.content()) == position.key;
                    is_same && reader.content().hole == position.hole
                });
        }
        let Some(mut reader) = reader else { return Ok(None) };
        if is_brief {
            reader.carry_bytes();
        }
        Ok(reader.read(room)?.map(|range| (reader, range)))
    }

    /// Rejects the rest of a file as one record, unless it has been rejected for the same cause.
    fn refuse(
        &mut self,
        task: &Task,
        cause: String,
        order: usize,
        room: &mut Room,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<()> {
        let file = &mut self.files[task.file];
        if file.position.refusal_cause() != Some(&cause) {
            batch.add(rejection(file, &cause));
            room.records = room.records.saturating_sub(1);
        }
        file.update(|position| {
            position.refused = Some(Refusal { version: task.entry.stat.version, cause });
            position.last_range.order = order;
            position.behind = false;
        });
        self.statuses.set(file, false, &self.settings);
        file.save(batch)
    }

    /// A followed file may become readable, as when its writer sets its permissions last.
    fn pass_over(&mut self, failure: Failure) -> Result<(), Error> {
        if !self.settings.options.follow {
            return Err(self.error(failure));
        }
        self.warnings.unreadable(&failure);
        Ok(())
    }

    pub fn reread_batch(
        &mut self,
        source: &Source<T>,
        end: &Positions,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<Next> {
        let history = match &mut self.history {
            Some(history) => history,
            none => none.insert(History::new(&self.settings, &self.selection, &self.files, end)?),
        };
        history.next_batch(&self.settings, &source.format, &source.open_files, batch)
    }

    fn error(&self, failure: Failure) -> Error {
        failure.into_error(if self.settings.options.follow {
            ErrorKind::Unavailable
        } else {
            ErrorKind::Config
        })
    }
}

fn rejection<T>(file: &Tracked, cause: &str) -> Piece<T> {
    let path =
        file.entry.as_ref().map_or(file.position.path.as_str().into(), |entry| entry.path.to_string_lossy());
    let line = file.position.read.lines + 1;
    let rejected = Rejected::new(String::new(), cause).at(&*path, line);
    let piece = Piece::rejected(file.partition.clone(), rejected);
    piece.at(&*path, line)
}
