//! The parts that are left to read, and their statuses.
//!
//! In event time, a part holds the watermark until its first record shows where it starts. To spare that for each
//! object of a long dated series, only the next few are *due*, and those hold the watermark for the rest.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use leister_core::spout::{Batch, PartitionStatus};

use super::position::Part;
use super::task::Task;
use crate::names::{Dates, LOOKAHEAD, MAX_ALIGNED, TOTAL_LOOKAHEAD, dates};

/// A task's place in the order of reading.
pub(super) type Ticket = u64;

#[derive(Default)]
pub(super) struct Queue {
    /// Each with the name of its series.
    tasks: HashMap<Ticket, (Task, Option<Arc<str>>)>,
    tickets: BTreeMap<Part, Ticket>,
    issued: Ticket,
    due: BTreeSet<Ticket>,
    series: HashMap<Arc<str>, Series>,
    /// The due tasks that have no status yet.
    unreported: BTreeSet<Ticket>,
    ended: Vec<Arc<str>>,
    /// The partition that holds the watermark for those with no status, while it does.
    hold: Option<Arc<str>>,
    resting: Option<Part>,
    pub backlog: u64,
}

#[derive(Default)]
struct Series {
    due: usize,
    /// The latest dates of a task that has become due.
    reached: Dates,
    later: BTreeSet<(Dates, Ticket)>,
}

impl Queue {
    pub fn is_empty(&self) -> bool {
        self.tasks.is_empty()
    }

    /// Whether few enough are due to be read side by side.
    pub fn can_align(&self) -> bool {
        self.due.len() <= MAX_ALIGNED
    }

    pub fn due_from(&self, first: Ticket) -> impl Iterator<Item = (Ticket, &Task)> {
        self.due.range(first..).filter_map(|&ticket| Some((ticket, self.get(ticket)?)))
    }

    pub fn get(&self, ticket: Ticket) -> Option<&Task> {
        self.tasks.get(&ticket).map(|(task, _)| task)
    }

    pub fn of_object(&self, url: &Arc<str>) -> Vec<Ticket> {
        let part = |index| Part { url: url.clone(), index };
        self.tickets.range(part(0)..=part(u64::MAX)).map(|(_, &ticket)| ticket).collect()
    }

    pub fn has(&self, part: &Part) -> bool {
        self.tickets.contains_key(part)
    }

    /// Adds tasks in their order, or in event time by the dates in their keys.
    pub fn extend(&mut self, tasks: Vec<Task>, is_timed: bool) {
        let dated = |task: Task| (is_timed.then(|| dates(&task.part.url)).flatten(), task);
        let mut tasks: Vec<_> = tasks.into_iter().map(dated).collect();
        fn order((found, _): &(Option<(String, Dates)>, Task)) -> (bool, Option<&Dates>) {
            (found.is_none(), found.as_ref().map(|(_, dates)| dates))
        }
        tasks.sort_by(|a, b| order(a).cmp(&order(b)));
        let mut touched = BTreeSet::new();
        for (found, task) in tasks {
            self.issued += 1;
            let (ticket, mut name) = (self.issued, None);
            self.backlog += task.left;
            self.tickets.insert(task.part.clone(), ticket);
            if let Some((pattern, dates)) = found {
                let pattern = name.insert(Arc::<str>::from(pattern));
                self.series.entry(pattern.clone()).or_default().later.insert((dates, ticket));
                touched.insert(pattern.clone());
            } else {
                self.due.insert(ticket);
                self.unreported.insert(ticket);
            }
            self.tasks.insert(ticket, (task, name));
        }
        touched.iter().for_each(|name| self.admit(name));
    }

    fn admit(&mut self, name: &str) {
        let lookahead = (TOTAL_LOOKAHEAD / self.series.len().max(1)).clamp(2, LOOKAHEAD);
        let Some(series) = self.series.get_mut(name) else { return };
        // Those that are due cannot hold the watermark for one with an earlier date.
        while series.later.first().is_some_and(|(dates, _)| series.due < lookahead || *dates < series.reached)
            && let Some((dates, ticket)) = series.later.pop_first()
        {
            series.due += 1;
            series.reached = std::mem::take(&mut series.reached).max(dates);
            self.due.insert(ticket);
            self.unreported.insert(ticket);
        }
        if series.due == 0 {
            self.series.remove(name);
        }
    }

    pub fn set_left(&mut self, ticket: Ticket, left: u64) {
        if let Some((task, _)) = self.tasks.get_mut(&ticket) {
            self.backlog = self.backlog - std::mem::replace(&mut task.left, left) + left;
        }
    }

    pub fn remove(&mut self, ticket: Ticket) {
        let Some((task, name)) = self.tasks.remove(&ticket) else { return };
        self.backlog -= task.left;
        self.tickets.remove(&task.part);
        self.unreported.remove(&ticket);
        let was_due = self.due.remove(&ticket);
        if let Some(name) = name
            && let Some(series) = self.series.get_mut(&name)
        {
            if was_due {
                series.due -= 1;
            } else if let Some((_, dates)) = dates(&task.part.url) {
                series.later.remove(&(dates, ticket));
            }
            self.admit(&name);
        }
        if was_due {
            self.ended.push(task.partition);
        }
    }

    /// Reports what has changed. Until the input `is_listed`, anything may yet turn up.
    ///
    /// An object has ended once it is read. But the `newest` of a followed input counts as caught up, so that the spout
    /// has a partition which can turn idle.
    pub fn report<T: Send + 'static>(
        &mut self,
        is_listed: bool,
        newest: Option<Part>,
        process: u64,
        batch: &mut Batch<T>,
    ) {
        self.ended.drain(..).for_each(|partition| batch.set_status(partition, PartitionStatus::Ended));
        let newest = newest.filter(|part| !self.has(part));
        if newest != self.resting {
            let before = std::mem::replace(&mut self.resting, newest);
            before.iter().for_each(|part| batch.set_status(part.partition(), PartitionStatus::Ended));
            self.resting
                .iter()
                .for_each(|part| batch.set_status(part.partition(), PartitionStatus::CaughtUp));
        }
        if !is_listed || !self.can_align() {
            let hold = self.hold.get_or_insert_with(|| format!("unread objects of process {process}").into());
            return batch.set_status(hold.clone(), PartitionStatus::Behind);
        }
        self.hold.take().into_iter().for_each(|hold| batch.set_status(hold, PartitionStatus::Ended));
        for task in std::mem::take(&mut self.unreported).into_iter().filter_map(|ticket| self.get(ticket)) {
            batch.set_status(task.partition.clone(), PartitionStatus::Behind);
        }
    }
}
