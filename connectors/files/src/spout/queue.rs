//! The files that are left to read until the next poll.
//!
//! In event time, a file holds the watermark until its first record shows where it starts. To spare that for each file
//! of a long dated series, only the next few are *due*. The rest are neither reported nor read yet, and the due ones
//! hold the watermark for them.

use std::collections::{BTreeSet, VecDeque};

use hashbrown::HashMap;
use leister_lake::names::{LOOKAHEAD, TOTAL_LOOKAHEAD};

use super::schedule::Task;
use super::series::Place;
use super::tracked::Tracked;

#[derive(Default)]
pub(super) struct Queue {
    /// In the order of reading. One that is done, or being read, is `None`.
    tasks: Vec<Option<Task>>,
    due: BTreeSet<usize>,
    /// By task: its series, and how many of that come before it.
    ranks: Vec<Option<(usize, usize)>>,
    series: HashMap<usize, Series>,
    lookahead: usize,
    /// How many tasks are not due.
    later: usize,
    pub backlog: u64,
}

#[derive(Default)]
struct Series {
    /// How many of its tasks are or were due.
    admitted: usize,
    later: VecDeque<usize>,
}

impl Queue {
    /// `places` is by file, or empty outside event time.
    pub fn new(mut tasks: Vec<Task>, files: &[Tracked], places: &[Option<Place>]) -> Self {
        let place = |task: &Task| places.get(task.file).and_then(Option::as_ref);
        tasks.sort_by_key(|task| (place(task).is_none(), place(task).map(|place| &place.dates)));
        let mut queue = Self { backlog: tasks.iter().map(|task| task.backlog).sum(), ..Self::default() };
        let mut needed = HashMap::new();
        for (at, task) in tasks.iter().enumerate() {
            let Some(place) = place(task) else {
                queue.ranks.push(None);
                queue.due.insert(at);
                continue;
            };
            let later = &mut queue.series.entry(place.series).or_default().later;
            queue.ranks.push(Some((place.series, later.len())));
            later.push_back(at);
            queue.later += 1;
            // What was due before stays so. A file that is begun cannot hold the watermark for those after it.
            let file = &files[task.file];
            if file.is_started() || file.status.is_some() {
                needed.insert(place.series, later.len() + usize::from(file.is_started()));
            }
        }
        queue.tasks = tasks.into_iter().map(Some).collect();
        queue.lookahead = (TOTAL_LOOKAHEAD / queue.series.len().max(1)).clamp(2, LOOKAHEAD);
        for series in queue.series.keys().copied().collect::<Vec<_>>() {
            queue.admit(series, needed.get(&series).map_or(0, |&count| count).max(queue.lookahead));
        }
        queue
    }

    pub fn is_empty(&self) -> bool {
        self.due.is_empty()
    }

    /// Drops every task, but leaves them in the backlog.
    pub fn clear(&mut self) {
        *self = Self { backlog: self.backlog, ..Self::default() };
    }

    pub fn due_count(&self) -> usize {
        self.due.len()
    }

    /// The tasks that are due, from this one on, each with its file.
    pub fn due_from(&self, first: usize) -> impl Iterator<Item = (usize, usize)> {
        self.due.range(first..).filter_map(|&at| Some((at, self.tasks[at].as_ref()?.file)))
    }

    pub fn has_later(&self) -> bool {
        self.later > 0
    }

    /// The files of the tasks that are not due.
    pub fn later(&self) -> impl Iterator<Item = usize> {
        let later = self.series.values().flat_map(|series| &series.later);
        later.filter_map(|&at| Some(self.tasks[at].as_ref()?.file))
    }

    pub fn take(&mut self, at: usize) -> Option<Task> {
        let task = self.tasks.get_mut(at)?.take()?;
        self.due.remove(&at);
        self.backlog -= task.backlog;
        Some(task)
    }

    pub fn put_back(&mut self, at: usize, task: Task) {
        self.backlog += task.backlog;
        self.due.insert(at);
        self.tasks[at] = Some(task);
    }

    /// Moves the series on after a task was read, or only probed. Gives the files that have become due.
    pub fn advance(&mut self, at: usize, probed: bool) -> Vec<usize> {
        let Some(&Some((series, rank))) = self.ranks.get(at) else { return Vec::new() };
        let count = match probed {
            true => self.series[&series].admitted + usize::from(!self.due.contains(&at)),
            false => rank + 1 + self.lookahead,
        };
        self.admit(series, count)
    }

    /// Makes tasks due until the series has had `count`.
    fn admit(&mut self, series: usize, count: usize) -> Vec<usize> {
        let mut files = Vec::new();
        let Some(series) = self.series.get_mut(&series) else { return files };
        while series.admitted < count
            && let Some(at) = series.later.pop_front()
        {
            series.admitted += 1;
            self.later -= 1;
            self.due.insert(at);
            files.extend(self.tasks[at].as_ref().map(|task| task.file));
        }
        files
    }
}
