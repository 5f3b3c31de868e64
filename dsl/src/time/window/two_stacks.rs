//! Each key's total in a sliding window, at a cost that does not grow with the window's panes.
//!
//! A pivot divides the window. The panes before it are added up once, from the last to the first, and each leaves by an
//! undo. Those after it are added as they enter. It is all derived from the cells, and is made again at each new pivot.

use std::ops::Range;

use super::grid::Span;
use crate::Error;

/// `None` while a key has no cell, and an error once it has overflowed.
pub(super) type Total<V> = Option<Result<V, ()>>;

/// Adds a later value to a total.
pub(super) trait Merge<V>: Fn(&mut V, V) -> Result<(), Error> {}

impl<V, F: Fn(&mut V, V) -> Result<(), Error>> Merge<V> for F {}

/// Which panes the totals hold.
#[derive(Default)]
pub(super) struct Coverage {
    pivot: Option<i64>,
    panes: Range<i64>,
    /// For each pane before the pivot, latest first: its start, and the length of the undo log without it.
    marks: Vec<(i64, usize)>,
}

impl Coverage {
    pub fn has_pivot(&self, pivot: i64) -> bool {
        self.pivot == Some(pivot)
    }

    pub fn holds(&self, start: i64) -> bool {
        self.panes.contains(&start)
    }
}

pub(super) struct TwoStacks<V> {
    pub coverage: Coverage,
    /// By key.
    entries: Vec<Entry<V>>,
    undo: Vec<(u32, Total<V>)>,
    /// The keys that may have a total.
    pub live: Vec<u32>,
    /// How many cells have been added.
    pub cells: usize,
    pub has_stale: bool,
}

struct Entry<V> {
    front: Total<V>,
    back: Total<V>,
    is_live: bool,
    /// A cell has changed since it was added, so only the cells can tell the total.
    is_stale: bool,
}

impl<V> Default for TwoStacks<V> {
    fn default() -> Self {
        let (entries, undo, live) = (Vec::new(), Vec::new(), Vec::new());
        Self { coverage: Coverage::default(), entries, undo, live, cells: 0, has_stale: false }
    }
}

#[inline(always)]
fn add_value<V>(total: &mut Total<V>, later: V, merge: &impl Merge<V>) {
    match total {
        None => *total = Some(Ok(later)),
        Some(Ok(sum)) => {
            if merge(sum, later).is_err() {
                *total = Some(Err(()));
            }
        }
        Some(Err(())) => {}
    }
}

#[inline(always)]
fn add_total<V: Clone>(total: &mut Total<V>, later: &Total<V>, merge: &impl Merge<V>) {
    match later {
        None => {}
        Some(Ok(later)) => add_value(total, later.clone(), merge),
        Some(Err(())) => *total = Some(Err(())),
    }
}

impl<V: Clone> TwoStacks<V> {
    pub fn clear(&mut self) {
        for number in self.live.drain(..) {
            self.entries[number as usize] =
                Entry { front: None, back: None, is_live: false, is_stale: false };
        }
        self.undo.clear();
        self.coverage = Coverage::default();
        self.cells = 0;
        self.has_stale = false;
    }

    /// Moves on to a window. Gives the times of the panes that are yet to be added before the pivot, and after it.
    pub fn slide(&mut self, window: Span, pivot: i64) -> [Range<i64>; 2] {
        let mut missing = [pivot..pivot, self.coverage.panes.end.max(pivot)..window.end];
        if !self.coverage.has_pivot(pivot) {
            self.clear();
            missing = [window.start..pivot, pivot..window.end];
        }
        while let Some((_, length)) = self.coverage.marks.pop_if(|(start, _)| *start < window.start) {
            for (number, before) in self.undo.drain(length..) {
                self.entries[number as usize].front = before;
            }
        }
        self.coverage.pivot = Some(pivot);
        self.coverage.panes = window.start..window.end;
        missing
    }

    #[inline]
    fn entry(&mut self, number: u32) -> &mut Entry<V> {
        while self.entries.len() <= number as usize {
            self.entries.push(Entry { front: None, back: None, is_live: false, is_stale: false });
        }
        let entry = &mut self.entries[number as usize];
        if !std::mem::replace(&mut entry.is_live, true) {
            self.live.push(number);
        }
        entry
    }

    /// Adds a cell. Those before the pivot must come latest first, and the others earliest first.
    #[inline]
    pub fn add(&mut self, number: u32, start: i64, value: V, merge: &impl Merge<V>) {
        self.cells += 1;
        if self.coverage.pivot.is_some_and(|pivot| start >= pivot) {
            return add_value(&mut self.entry(number).back, value, merge);
        }
        if self.coverage.marks.last().is_none_or(|mark| mark.0 != start) {
            self.coverage.marks.push((start, self.undo.len()));
        }
        let entry = self.entry(number);
        let before = entry.front.replace(Ok(value));
        add_total(&mut entry.front, &before, merge);
        self.undo.push((number, before));
    }

    pub fn mark_stale(&mut self, number: u32) {
        self.entry(number).is_stale = true;
        self.has_stale = true;
    }

    #[inline]
    pub fn is_stale(&self, number: u32) -> bool {
        self.entries[number as usize].is_stale
    }

    #[inline]
    pub fn total(&self, number: u32, merge: &impl Merge<V>) -> Total<V> {
        let entry = &self.entries[number as usize];
        let mut total = entry.front.clone();
        add_total(&mut total, &entry.back, merge);
        total
    }
}
