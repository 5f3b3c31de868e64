//! Fills batches from the objects, between one `open` and the next.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use leister_core::Error;
use leister_core::spout::{Batch, Next, Open, PartitionStatus, Positions};
use leister_formats::Format;

use super::ledger::Ledger;
use super::lister::{Change, Lag, Lister, Orders};
use super::position::{Part, Share};
use super::queue::{Queue, Ticket};
use super::reader::{Patience, Reader};
use super::replay;
use super::selection::Selection;
use super::task::Task;
use super::turns::Turns;
use crate::storage::{Object, Place};

/// The threads call the waker, so this only bounds a wait for room.
const RECHECK: Duration = Duration::from_millis(100);

/// What the builders set.
#[derive(Clone, Debug)]
pub(super) struct Options {
    pub places: Vec<Place>,
    pub excluded: Vec<Place>,
    pub follow: bool,
    pub poll_interval: Duration,
    pub forget_after: Duration,
    pub split_bytes: u64,
}

pub(super) struct Batcher<T> {
    format: Format<T>,
    options: Options,
    selection: Arc<Selection>,
    waker: Waker,
    lag: Lag,
    is_first_run: bool,
    ledger: Ledger,
    queue: Queue,
    readers: HashMap<Ticket, Reader<T>>,
    /// It starts with the first batch, as a batch may have to be repeated before that.
    lister: Option<Lister>,
    /// Whether the queue has been filled.
    is_listed: bool,
    changes: Vec<Change>,
    newest: Option<(Arc<str>, u64)>,
    unmatched: Vec<String>,
}

impl<T: Send + 'static> Batcher<T> {
    pub fn new(format: &Format<T>, options: &Options, lag: &Lag, context: &Open<'_>) -> Result<Self, Error> {
        format.options().framing()?;
        let (process, processes) = (context.process as u64, context.processes as u64);
        let share = Share { process, processes, stride: (processes > 1).then_some(options.split_bytes) };
        Ok(Self {
            format: format.clone(),
            options: options.clone(),
            selection: Arc::new(Selection::new(&options.places, &options.excluded)?),
            waker: context.waker.clone(),
            lag: lag.clone(),
            is_first_run: context.committed == 0,
            ledger: Ledger::new(share, context.positions)?,
            queue: Queue::default(),
            readers: HashMap::new(),
            lister: None,
            is_listed: false,
            changes: Vec::new(),
            newest: None,
            unmatched: Vec::new(),
        })
    }

    pub fn next_batch(&mut self, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        let pace = batch.pace();
        self.take_news(pace.is_some())?;
        let has_chores = self.ledger.tidy(self.options.forget_after, batch)?;
        let mut turns = self.turns(batch);
        match pace.filter(|_| turns.queue.can_align()) {
            Some(pace) => turns.aligned(&pace)?,
            None => turns.in_order()?,
        }
        let has_moved = turns.moved > 0;

        let newest = self.newest.as_ref().filter(|_| self.options.follow).and_then(|(url, size)| {
            let last = size.saturating_sub(1) / self.ledger.stride(url).unwrap_or(u64::MAX);
            let part = Part { url: url.clone(), index: last };
            self.ledger.get(&part).is_some_and(|position| position.read.records > 0).then_some(part)
        });
        self.queue.report(self.is_listed, newest, self.ledger.share.process, batch);
        // A table that loads first must not pass for loaded before it is listed.
        batch.set_backlog(if self.is_listed { self.queue.backlog } else { 1 });
        self.lag.set(self.is_listed.then_some(self.queue.backlog));
        self.unmatched.iter().for_each(|warning| batch.warn(warning));
        Ok(match () {
            () if has_chores || !self.changes.is_empty() || (has_moved && !self.queue.is_empty()) => {
                Next::Now
            }
            () if !self.queue.is_empty() => Next::After(RECHECK),
            () if self.options.follow || !self.is_listed => Next::WhenWoken,
            () => Next::Done,
        })
    }

    fn turns<'a>(&'a mut self, batch: &'a mut Batch<T>) -> Turns<'a, T> {
        let Self { format, options, waker, ledger, queue, readers, changes, .. } = self;
        let (follow, patience) = (options.follow, Patience::None);
        Turns { format, follow, waker, ledger, queue, readers, changes, batch, patience, moved: 0 }
    }

    fn take_news(&mut self, is_timed: bool) -> Result<(), Error> {
        let lister = match &mut self.lister {
            Some(lister) => lister,
            none => {
                let orders = Orders {
                    selection: self.selection.clone(),
                    share: self.ledger.share,
                    interval: self.options.follow.then_some(self.options.poll_interval),
                    must_match: self.is_first_run && !self.options.follow,
                    lag: self.lag.clone(),
                    waker: self.waker.clone(),
                };
                none.insert(Lister::start(orders, self.ledger.urls().cloned().collect())?)
            }
        };
        // The last word on each object counts. If that is out of date, its reader finds out.
        let mut changes = BTreeMap::new();
        for (url, object) in self.changes.drain(..) {
            lister.doubt(url.clone());
            changes.insert(url, object);
        }
        if let Some(news) = lister.news()? {
            changes.extend(news.changes);
            (self.newest, self.is_listed) = (news.newest, true);
            self.unmatched = if self.options.follow { news.unmatched } else { Vec::new() };
        }
        let mut tasks = Vec::new();
        for (url, object) in changes {
            self.apply(&url, object, &mut tasks);
        }
        self.queue.extend(tasks, is_timed);
        Ok(())
    }

    fn apply(&mut self, url: &Arc<str>, object: Option<Object>, tasks: &mut Vec<Task>) {
        let mut is_unread = self.ledger.set_missing(url, object.is_none());
        for ticket in self.queue.of_object(url) {
            let is_same = |task: &Task| object.as_ref().is_some_and(|now| now.version == task.object.version);
            let has_failed = self.readers.get(&ticket).is_some_and(Reader::has_failed);
            if has_failed || !self.queue.get(ticket).is_some_and(is_same) {
                self.queue.remove(ticket);
                self.readers.remove(&ticket);
                is_unread = true;
            }
        }
        let (Some(object), Some((storage, _))) = (object, self.selection.locate(url)) else {
            if is_unread {
                tracing::warn!("{url} was deleted before it was read to its end");
            }
            return;
        };
        let (stride, index) = (self.ledger.stride(url), Arc::default());
        for part in self.ledger.share.parts(url, object.size, stride).filter(|part| !self.queue.has(part)) {
            let position = self.ledger.get(&part).filter(|position| position.is_of(&object));
            let left = position.map_or_else(|| part.bytes(object.size, stride), |position| position.left);
            if left > 0 {
                let (partition, storage, object) = (part.partition(), storage.clone(), object.clone());
                tasks.push(Task {
                    part,
                    partition,
                    storage,
                    object,
                    stride,
                    left,
                    until: None,
                    index: Arc::clone(&index),
                });
            }
        }
    }

    pub fn repeat_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<()> {
        self.queue.report(false, None, self.ledger.share.process, batch);
        replay::repeat(&self.format, &self.selection, &mut self.ledger, end, &self.waker, batch)?;
        // The hold stands in for them until the input is listed.
        for (partition, _) in end.iter() {
            if Part::named(partition).is_some_and(|part| self.ledger.get(&part).is_some()) {
                batch.set_status(partition, PartitionStatus::Ended);
            }
        }
        Ok(())
    }

    pub fn reread_batch(&mut self, end: &Positions, batch: &mut Batch<T>) -> anyhow::Result<Next> {
        if !self.is_listed {
            self.queue.extend(replay::history(&self.selection, &self.ledger, end)?, false);
            self.is_listed = true;
        }
        self.turns(batch).in_order()?;
        self.queue.report(true, None, self.ledger.share.process, batch);
        batch.set_backlog(self.queue.backlog);
        Ok(if self.queue.is_empty() { Next::Done } else { Next::After(RECHECK) })
    }
}
