//! What a worker does: it stages each batch, and has its files written on another thread as they fall due.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::Duration;

use leister_core::sink::StagePart;
use leister_core::time::Timestamp;
use leister_core::{Error, ErrorKind, Txid, threads};
use leister_formats::{Encoded, RowEncoder};
use parking_lot::Mutex;

use super::backlog::{Backlog, Draft, Gathered};
use super::join::Joiner;
use super::layout::{Layout, SegmentId};
use super::ledger::{Part, Progress, Sealed, Waiting};
use super::notes::{Note, explain, fenced};
use super::partition::Group;
use super::segment::{Builder, Header, Segments};
use super::settings::Settings;

/// Past any of these, all of a worker's files roll, which bounds its memory and the sink's notes.
const MAX_PARTITIONS: usize = 100_000;
const MAX_PIECES: usize = 1_000_000;
const MAX_SEGMENTS: usize = 20_000;

/// The same for the bytes that are in files, but are kept because their segments have other rows too.
const MAX_SPENT_BYTES: u64 = 4 << 30;

/// A worker slows down when its files are written so slowly that a partition is this far past its size.
const MAX_EXCESS_BYTES: u64 = 256 << 20;

/// How long it then waits in each batch, as it does at the end of the input.
const WAIT: Duration = Duration::from_millis(500);

/// How soon a quiet stream looks whether its files are written.
const POLL: Duration = Duration::from_millis(200);

/// Encodes the rows of the partition with this index, given what stands for their txid.
type Encode<'a> = dyn Fn(&mut RowEncoder, usize, u64) -> Result<Encoded, Error> + 'a;

/// By epoch and index.
type Registry = BTreeMap<(u64, usize), Arc<Mutex<Worker>>>;

/// The workers of this process.
#[derive(Clone)]
pub(super) struct Workers {
    settings: Settings,
    all: Arc<Mutex<Registry>>,
}

struct Worker {
    settings: Settings,
    layout: Layout,
    /// The run and its shift, once the worker has had rows.
    run: Option<(u64, u64)>,
    encoder: RowEncoder,
    /// The last one, which most pieces can share.
    header: Header,
    backlog: Backlog,
    /// The sizes of the segments that the backlog or the job needs.
    segments: BTreeMap<Txid, u64>,
    joined: BTreeMap<String, Txid>,
    job: Option<Job>,
    /// As of the batch before.
    watermark: i64,
}

/// Files that are being written. Dropping it stops that.
struct Job {
    outcome: Receiver<Result<Vec<Sealed>, Error>>,
    stop: Arc<AtomicBool>,
    /// The earliest end of a partition in it that had punctual rows.
    end: Option<i64>,
    /// The last batch whose pieces it can have.
    txid: Txid,
    /// By partition, the last that it has.
    through: BTreeMap<String, Txid>,
}

impl Workers {
    pub fn new(settings: Settings) -> Self {
        Self { settings, all: Arc::default() }
    }

    pub fn stage(
        &self,
        groups: Vec<Group>,
        context: &StagePart<'_>,
        encode: &Encode<'_>,
    ) -> Result<Part, Error> {
        let epoch = context.id.epoch;
        self.drop_before(epoch);
        let new = || Arc::new(Mutex::new(Worker::new(&self.settings, context.name)));
        let worker = self.all.lock().entry((epoch, context.worker)).or_insert_with(new).clone();
        let mut worker = worker.lock();
        worker.stage(groups, context, encode).map_err(|error| explain(&worker.layout, epoch, error))
    }

    pub fn drop_before(&self, epoch: u64) {
        self.all.lock().retain(|&(own, _), _| own >= epoch);
    }

    /// Stops the jobs and waits for them, so that they leave nothing behind after the last cleaning.
    pub fn stop(&self) {
        let all = std::mem::take(&mut *self.all.lock());
        let jobs = Vec::from_iter(all.values().filter_map(|worker| worker.try_lock()?.job.take()));
        jobs.iter().for_each(|job| job.stop.store(true, Ordering::Relaxed));
        jobs.iter().for_each(|job| drop(job.outcome.recv()));
    }
}

impl Worker {
    fn new(settings: &Settings, name: &str) -> Self {
        Self {
            settings: settings.clone(),
            layout: Layout::new(&settings.place, name),
            run: None,
            encoder: settings.format.encoder(),
            header: Header::default(),
            backlog: Backlog::default(),
            segments: BTreeMap::new(),
            joined: BTreeMap::new(),
            job: None,
            watermark: i64::MIN,
        }
    }

    fn stage(
        &mut self,
        groups: Vec<Group>,
        context: &StagePart<'_>,
        encode: &Encode<'_>,
    ) -> Result<Part, Error> {
        let has_segment = !groups.is_empty();
        if has_segment {
            self.store(groups, context, encode)?;
        }
        self.watermark = context.watermark.map_or(i64::MIN, Timestamp::as_millis);

        let mut files = self.collect(if self.is_behind() { WAIT } else { Duration::ZERO })?;
        self.roll(context)?;
        if context.end_of_input {
            files.extend(self.collect(WAIT)?);
        }
        let rolled = (!files.is_empty()).then(|| (files, self.waiting()));

        let next = if self.job.is_some() { Some(context.clock + POLL) } else { self.due() };
        if let Some(next) = next {
            context.wake_at(next);
            if context.end_of_input {
                context.continue_at_once();
            }
        }
        let held = self.earliest_end().into_iter().chain(self.job.as_ref().and_then(|job| job.end));
        let complete = held.map(|end| end.saturating_sub(1)).fold(self.watermark, i64::min);
        let progress = context.watermark.map(|_| Progress { watermark: self.watermark, complete });
        Ok(Part { txid: context.id.txid, worker: context.worker, has_segment, rolled, progress })
    }

    fn store(
        &mut self,
        groups: Vec<Group>,
        context: &StagePart<'_>,
        encode: &Encode<'_>,
    ) -> Result<(), Error> {
        let (run, shift) = self.run(context.id.epoch)?;
        let txid = context.id.txid;
        let mut groups = Vec::from_iter(groups.into_iter().enumerate());
        groups.sort_unstable_by(|(_, a), (_, b)| a.path.cmp(&b.path));
        let mut segment = Builder::default();
        for (index, group) in groups {
            self.layout.check_length(&group.path)?;
            segment.push(group, encode(&mut self.encoder, index, txid.saturating_add(shift))?);
        }
        for (group, mut piece) in
            segment.store(&self.layout, run, SegmentId { txid, worker: context.worker })?
        {
            if piece.header != self.header {
                self.header = piece.header;
            }
            piece.header = self.header.clone();
            *self.segments.entry(txid).or_default() += piece.len;
            self.backlog.add(group, piece, context.clock.as_millis(), self.watermark);
        }
        Ok(())
    }

    fn run(&mut self, epoch: u64) -> Result<(u64, u64), Error> {
        if let Some(known) = self.run {
            return Ok(known);
        }
        match Note::latest(&self.layout)? {
            Some(note) if note.epoch > epoch => Err(fenced(&self.layout)),
            Some(Note { ledger, .. }) if ledger.epoch == epoch => {
                Ok(*self.run.insert((ledger.run, ledger.shift)))
            }
            _ => {
                let problem =
                    "does not find what its coordinator wrote; every process must see the sink's folder";
                Err(self.layout.error(ErrorKind::Config, problem))
            }
        }
    }

    fn due(&self) -> Option<Timestamp> {
        let since = self.backlog.partitions().map(|gathered| gathered.since).min()?;
        Some(Timestamp::from_millis(since) + self.settings.roll_age)
    }

    fn earliest_end(&self) -> Option<i64> {
        self.backlog.partitions().filter(|gathered| !gathered.is_late).map(|gathered| gathered.end).min()
    }

    fn is_full(&self) -> bool {
        let pieces: usize = self.backlog.partitions().map(|gathered| gathered.pieces.len()).sum();
        let segments =
            self.job.as_ref().map_or(self.segments.len(), |job| self.segments.range(job.txid + 1..).count());
        self.backlog.partitions().len() >= MAX_PARTITIONS || pieces >= MAX_PIECES || segments >= MAX_SEGMENTS
    }

    fn is_behind(&self) -> bool {
        let most = self.settings.roll_bytes.saturating_add(MAX_EXCESS_BYTES);
        self.job.is_some()
            && (self.is_full() || self.backlog.partitions().any(|gathered| gathered.bytes > most))
    }

    /// Starts a job for the files that are due, unless one is under way.
    ///
    /// By time, all partitions roll together. Each segment is then read once, and can be deleted.
    fn roll(&mut self, context: &StagePart<'_>) -> Result<(), Error> {
        let (None, Some((run, shift))) = (&self.job, self.run) else { return Ok(()) };
        let waiting_bytes: u64 = self.backlog.partitions().map(|gathered| gathered.bytes).sum();
        let all = context.end_of_input
            || self.due().is_some_and(|due| due <= context.clock)
            || self.is_full()
            || self.segments.values().sum::<u64>() > waiting_bytes + MAX_SPENT_BYTES;
        let (watermark, roll_bytes) = (self.watermark, self.settings.roll_bytes);
        // Late rows wait for their time, or each batch of them would make a file.
        let is_due = |gathered: &Gathered| all || !gathered.is_late && gathered.end <= watermark;
        let taken =
            self.backlog.partitions().filter(|gathered| is_due(gathered) || gathered.bytes >= roll_bytes);
        let end = taken.filter(|gathered| !gathered.is_late).map(|gathered| gathered.end).min();
        let drafts = self.backlog.take(roll_bytes, is_due);
        if drafts.is_empty() {
            return Ok(());
        }
        let (stop, (sender, outcome)) = (Arc::<AtomicBool>::default(), mpsc::channel());
        let (layout, format, worker) = (self.layout.clone(), self.settings.format.clone(), context.worker);
        let stopped = stop.clone();
        let work = move |drafts: &[Draft]| {
            let segments = &Segments::list(&layout, run, Some(worker))?;
            Joiner { layout: &layout, format: &format, segments, run, shift, stop: &stopped }.join(drafts, 1)
        };
        let through = drafts
            .iter()
            .filter_map(|draft| Some((draft.partition.path.clone(), draft.pieces.last()?.segment.txid)));
        let through = through.collect();
        let thread = threads::thread("files");
        thread
            .spawn(move || sender.send(work(&drafts)))
            .map_err(|cause| Error::new(ErrorKind::Unavailable, cause))?;
        self.job = Some(Job { outcome, stop, end, txid: context.id.txid, through });
        Ok(())
    }

    /// The job's files, if it is done.
    fn collect(&mut self, wait: Duration) -> Result<Vec<Sealed>, Error> {
        let Some(job) = &mut self.job else { return Ok(Vec::new()) };
        let files = match job.outcome.recv_timeout(wait) {
            Ok(files) => files?,
            Err(RecvTimeoutError::Timeout) => return Ok(Vec::new()),
            Err(RecvTimeoutError::Disconnected) => {
                return Err(self.layout.error(ErrorKind::Failed, "has panicked while writing a file"));
            }
        };
        self.joined.append(&mut job.through);
        self.job = None;
        let pieces = self.backlog.partitions().flat_map(|gathered| &gathered.pieces);
        let needed = BTreeSet::from_iter(pieces.map(|piece| piece.segment.txid));
        self.segments.retain(|txid, _| needed.contains(txid));
        self.joined.retain(|_, through| needed.first().is_some_and(|oldest| *through >= *oldest));
        Ok(files)
    }

    fn waiting(&self) -> Waiting {
        Waiting { segments: self.segments.keys().copied().collect(), joined: self.joined.clone() }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}
