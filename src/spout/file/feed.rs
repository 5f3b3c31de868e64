//! Fills batches from the files, between one `open` and the next.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::failure::Failure;
use super::listing::Selection;
use super::options::Settings;
use super::progress::Progress;
use super::reader::{Format, OpenFiles, Reader, Request, Room};
use super::schedule::{self, Job};
use super::survey::{Survey, is_in_place};
use super::tracked::{LastRange, Position, Tracked};
use crate::spout::{Batch, Next, PartitionStatus, Positions};
use crate::{Error, ErrorKind, Txid};

/// The most that the pieces of one batch hold in memory. Those of large plain files hold nothing.
const CARRIED_BYTES: usize = 8 << 20;
const FILES_PER_BATCH: usize = 10_000;

/// With this many files, polls are spaced so that they take a tenth of the time at most.
const MANY_FILES: usize = 1000;

/// What lasts from one `open` to the next.
pub(super) struct Source<T> {
    pub format: Format<T>,
    pub open_files: OpenFiles,
}

pub(super) struct Feed<T> {
    settings: Settings,
    selection: Arc<Selection>,
    files: Vec<Tracked>,
    jobs: VecDeque<Job>,
    /// The reader of the first job.
    reader: Option<Reader<T>>,
    backlog: u64,
    /// The files must be listed, again or for the first time, before the input can count as read.
    unsettled: bool,
    next_poll: Instant,
    statuses: Statuses,
}

impl<T: Send + 'static> Feed<T> {
    pub fn new(settings: Settings, selection: Arc<Selection>, positions: &Positions) -> Result<Self, Error> {
        let mut files = Vec::new();
        for (partition, _) in positions.iter() {
            files.extend(positions.get(partition)?.map(|position| Tracked::new(partition.into(), position)));
        }
        Ok(Self {
            settings,
            selection,
            files,
            jobs: VecDeque::new(),
            reader: None,
            backlog: 0,
            unsettled: true,
            next_poll: Instant::now(),
            statuses: Statuses::default(),
        })
    }

    pub fn next_batch(&mut self, source: &Source<T>, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let follow = self.settings.options.follow;
        self.statuses.begin(batch.txid());
        if self.jobs.is_empty() && (follow || self.unsettled) && Instant::now() >= self.next_poll {
            self.poll(batch)?;
        }
        let mut room = Room { records: batch.room(), bytes: batch.byte_room(), memory: CARRIED_BYTES };
        for order in 0..FILES_PER_BATCH {
            if self.jobs.is_empty() || !room.is_left() {
                break;
            }
            self.read_first_job(source, order, &mut room, batch)?;
        }
        self.statuses.report(batch);
        batch.set_backlog(self.backlog);
        let pause = self.next_poll.saturating_duration_since(Instant::now());
        Ok(match () {
            () if !self.jobs.is_empty() => Next::Now,
            () if follow || self.unsettled => Next::After(self.settings.options.poll_interval.max(pause)),
            () => Next::Done,
        })
    }

    fn poll(&mut self, batch: &mut Batch<T>) -> anyhow::Result<()> {
        let began = Instant::now();
        self.unsettled =
            Survey::run(&mut self.files, &self.selection, &self.settings).map_err(|f| self.error(f))?;
        self.note_missing(batch);
        self.jobs = schedule::jobs(&self.files, &self.settings).into();
        self.backlog = self.jobs.iter().map(|job| job.backlog).sum();

        let mut behind = vec![false; self.files.len()];
        self.jobs.iter().for_each(|job| behind[job.file] = true);
        for (file, behind) in self.files.iter_mut().zip(behind) {
            if self.settings.owns(file.position.key) {
                if std::mem::take(&mut file.moved) && file.is_started() {
                    batch.set_position(&file.partition, &file.position)?;
                }
                let status =
                    if behind { PartitionStatus::Behind } else { resting_status(file, &self.settings) };
                self.statuses.set(file, status);
            }
        }
        if self.files.len() >= MANY_FILES && self.settings.options.follow {
            self.next_poll = Instant::now() + 9 * began.elapsed();
        }
        Ok(())
    }

    /// Dates the absence of missing files, and forgets those that have been gone for long.
    fn note_missing(&mut self, batch: &mut Batch<T>) {
        let Self { files, settings, statuses, .. } = self;
        files.retain_mut(|file| {
            if file.entry.is_some() {
                return true;
            }
            if !std::mem::replace(&mut file.lost, true) {
                let since = file.position.missing_since.or(Some(batch.clock().as_millis()));
                file.update(|position| position.missing_since = since.filter(|_| !is_in_place(position)));
            }
            let absence = file
                .position
                .missing_since
                .map(|since| batch.clock().as_millis().saturating_sub(since).max(0));
            let expired =
                absence.is_some_and(|ms| Duration::from_millis(ms as u64) > settings.options.forget_after);
            if settings.owns(file.position.key) {
                statuses.set(file, PartitionStatus::Ended);
                if expired && file.is_started() {
                    batch.forget_position(&file.partition);
                }
            }
            file.is_started() && !expired
        });
    }

    fn read_first_job(
        &mut self,
        source: &Source<T>,
        order: usize,
        room: &mut Room,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<()> {
        let Some(mut job) = self.jobs.pop_front() else { return Ok(()) };
        let failed = |feed: &Self, cause| feed.error(Failure::at(&job.entry.path)(cause));
        let Tracked { partition, position, .. } = &self.files[job.file];
        let mut reader = self.reader.take();
        if reader.is_none() {
            let (entry, from) = (&job.entry, &position.read);
            let request = Request { partition, entry, from, up_to: u64::MAX, finishes: job.finishes };
            reader = Reader::open(request, &source.format, &self.settings, &source.open_files)
                .map_err(|cause| failed(self, cause))?
                .filter(|reader| from.offset > 0 || self.settings.key(&reader.content) == position.key);
        }
        let range = reader.as_mut().map(|reader| reader.read(room)).transpose();
        let range = range.map_err(|cause| failed(self, cause))?.flatten();
        let file = &mut self.files[job.file];
        let (Some(reader), Some(range)) = (reader, range) else {
            // The file has changed since it was listed. What follows it waits, to keep the order.
            (file.verified, self.unsettled) = (None, true);
            self.jobs.clear();
            return Ok(());
        };

        let version = job.entry.stat.version;
        let finished = (range.drained && range.complete && file.position.compressed).then_some(version);
        if range.end.offset > file.position.read.offset {
            file.position.read = range.end;
            file.position.last_range = LastRange { order, checksum: range.checksum };
            file.position.key = file.position.key.or(Some(range.end.head));
            file.moved = true;
        }
        file.update(|position| position.finished = finished);
        if std::mem::take(&mut file.moved) && file.is_started() {
            batch.set_position(&file.partition, &file.position)?;
        }
        range.pieces.into_iter().for_each(|piece| batch.add(piece));

        self.backlog -= job.backlog;
        if range.drained {
            file.drained = Some((version, job.finishes));
            self.statuses.set(file, resting_status(file, &self.settings));
        } else {
            job.backlog = reader.content.left_after(range.end.offset).max(1);
            self.backlog += job.backlog;
            self.jobs.push_front(job);
            self.reader = Some(reader);
        }
        Ok(())
    }

    pub fn repeat_batch(
        &mut self,
        source: &Source<T>,
        end: &Positions,
        batch: &mut Batch<T>,
    ) -> anyhow::Result<()> {
        let mut files: HashMap<Arc<str>, Tracked> =
            self.files.drain(..).map(|file| (file.partition.clone(), file)).collect();
        let mut ranges = Vec::new();
        for (partition, _) in end.iter() {
            let before = files.remove(partition).map(|file| file.position);
            let Some(position) = end.get::<Position>(partition)? else {
                if before.is_some_and(|before| self.settings.owns(before.key)) {
                    batch.forget_position(partition);
                }
                continue;
            };
            if self.settings.owns(position.key) {
                batch.set_position(partition, &position)?;
                let from = before.map(|before| before.read).unwrap_or_default();
                if position.read.offset > from.offset {
                    ranges.push((position.last_range.order, self.files.len(), from));
                }
            }
            self.files.push(Tracked::new(partition.into(), position));
        }
        self.files.extend(files.into_values());
        (self.reader, self.unsettled) = (None, true);
        self.jobs.clear();

        Survey::run(&mut self.files, &self.selection, &self.settings)
            .map_err(|failure| self.error(failure))?;
        ranges.sort_by_key(|&(order, ..)| order);
        for (_, file, from) in ranges {
            self.repeat_range(source, &self.files[file], &from, batch)?;
        }
        self.statuses.begin(batch.txid());
        let behind: hashbrown::HashSet<_> =
            schedule::jobs(&self.files, &self.settings).iter().map(|job| job.file).collect();
        for (at, file) in
            self.files.iter_mut().enumerate().filter(|(_, f)| self.settings.owns(f.position.key))
        {
            let status = if behind.contains(&at) {
                PartitionStatus::Behind
            } else {
                resting_status(file, &self.settings)
            };
            self.statuses.set(file, status);
        }
        self.statuses.report(batch);
        Ok(())
    }

    fn repeat_range(
        &self,
        source: &Source<T>,
        file: &Tracked,
        from: &Progress,
        batch: &mut Batch<T>,
    ) -> Result<(), Error> {
        let Tracked { partition, position, .. } = file;
        let gone = || {
            let message = format!(
                "batch {} must be repeated exactly, but lines {} to {} of {} are gone or have changed; put the file back",
                batch.txid(),
                from.lines + 1,
                position.read.lines,
                position.path,
            );
            Error::new(ErrorKind::Input, message)
        };
        let entry = file.entry.as_ref().ok_or_else(gone)?;
        let failed = |cause| self.error(Failure::at(&entry.path)(cause));
        let request = Request { partition, entry, from, up_to: position.read.offset, finishes: true };
        let reader = Reader::open(request, &source.format, &self.settings, &source.open_files);
        let mut room = Room::UNLIMITED;
        let range = reader.map_err(failed)?.ok_or_else(gone)?.read(&mut room).map_err(failed)?;
        let range = range.filter(|range| range.checksum == position.last_range.checksum).ok_or_else(gone)?;
        range.pieces.into_iter().for_each(|piece| batch.add(piece));
        Ok(())
    }

    /// A followed file may become readable, as when its writer sets its permissions last.
    fn error(&self, failure: Failure) -> Error {
        failure.into_error(if self.settings.options.follow {
            ErrorKind::Unavailable
        } else {
            ErrorKind::Config
        })
    }
}

/// The status of a file that has nothing to read.
fn resting_status(file: &Tracked, settings: &Settings) -> PartitionStatus {
    let may_grow = file.entry.is_some() && !file.position.compressed && !file.position.rotated;
    if settings.options.follow && may_grow { PartitionStatus::CaughtUp } else { PartitionStatus::Ended }
}

/// The changes of status under one txid. They are reported again if no batch opens and the txid comes back.
#[derive(Default)]
struct Statuses {
    txid: Txid,
    changes: HashMap<Arc<str>, PartitionStatus>,
}

impl Statuses {
    fn begin(&mut self, txid: Txid) {
        if txid != self.txid {
            *self = Self { txid, changes: HashMap::new() };
        }
    }

    fn set(&mut self, file: &mut Tracked, status: PartitionStatus) {
        if file.status.replace(status) != Some(status) {
            self.changes.insert(file.partition.clone(), status);
        }
    }

    fn report<T: Send + 'static>(&self, batch: &mut Batch<T>) {
        self.changes.iter().for_each(|(partition, &status)| batch.set_status(partition.clone(), status));
    }
}
