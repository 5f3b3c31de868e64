//! Which cells of an aligned window one worker has, and which of them come next.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::rc::Rc;

use super::grid::{Grid, Span};
use crate::Txid;
use crate::encoding::Encode;
use crate::exec::Env;
use crate::ids::NodeId;
use crate::store::Codec;
use crate::time::watermark::Watermark;
use crate::tuples::Tuples;

#[derive(Default)]
pub(super) struct Directory {
    by_start: BTreeMap<i64, Cells>,
    /// Starts whose cells a batch removed, while queries can still ask for the batch before.
    retired: VecDeque<(Txid, i64)>,
    /// It lists the cells that are in the store.
    pub loaded: bool,
}

/// The cells that have one start.
struct Cells {
    keys: Box<dyn Tuples>,
    /// Those that are listed, but were refused by the store.
    refused: hashbrown::HashSet<Vec<u8>>,
}

/// Cells to go through, a slice at a time.
pub(super) struct Job {
    pub task: Task,
    /// The starts that are left.
    pub starts: VecDeque<i64>,
    /// How many cells of the first are done.
    pub done: usize,
}

#[derive(Clone, Copy)]
pub(super) enum Task {
    /// The window has one cell for each key.
    Emit(Span),
    /// Each key's cells are added up.
    Merge(Span),
    Remove(i64),
}

impl Directory {
    pub fn of(env: &Env, owner: NodeId) -> Rc<RefCell<Self>> {
        env.resources.of(owner, &Self::default)
    }

    pub fn clear(&mut self) {
        self.by_start.clear();
    }

    /// The list for a cell that has just got its first value, unless the cell is in it.
    pub fn list_for(
        &mut self,
        start: i64,
        cell: &dyn Encode,
        new_list: fn() -> Box<dyn Tuples>,
    ) -> Option<&mut dyn Tuples> {
        let cells = self
            .by_start
            .entry(start)
            .or_insert_with(|| Cells { keys: new_list(), refused: Default::default() });
        let listed = !cells.refused.is_empty() && cells.refused.remove(&packed(cell));
        if listed { None } else { Some(&mut *cells.keys) }
    }

    /// Notes that a listed cell has no value.
    pub fn refuse(&mut self, start: i64, cell: &dyn Encode) {
        if let Some(cells) = self.by_start.get_mut(&start) {
            cells.refused.insert(packed(cell));
        }
    }

    pub fn keys(&mut self, start: i64) -> &mut dyn Tuples {
        &mut *self.by_start.get_mut(&start).expect("a job's starts are listed").keys
    }

    pub fn starts_in(&self, range: std::ops::Range<i64>) -> Vec<i64> {
        self.by_start.range(range).map(|(&start, _)| start).collect()
    }

    /// Every start that a query could find a cell at, in order.
    pub fn readable_starts(&self) -> Vec<i64> {
        let retired = self.retired.iter().map(|&(_, start)| start);
        self.by_start.keys().copied().chain(retired).collect::<BTreeSet<_>>().into_iter().collect()
    }

    /// Drops the list of cells that batch `txid` has removed.
    pub fn retire(&mut self, start: i64, txid: Txid) {
        self.by_start.remove(&start);
        self.retired.push_back((txid, start));
    }

    pub fn forget_retired(&mut self, floor: Txid) {
        self.retired.retain(|&(txid, _)| txid > floor);
    }

    /// The first window to close after `closed`, or else the next cells to let go. If neither is due, it asks to be
    /// woken.
    pub fn next_job(
        &self,
        env: &Env,
        (grid, shared, retention): (&Grid, bool, i64),
        closed: i64,
        watermark: Watermark,
    ) -> Option<Job> {
        let next =
            grid.next(closed, shared, |time| self.by_start.range(time..).next().map(|(&start, _)| start));
        if let Some(span) = next.filter(|span| span.end <= watermark.time) {
            let starts = self.starts_in(span.cells(shared));
            let task = if starts.len() > 1 { Task::Merge(span) } else { Task::Emit(span) };
            return Some(Job { task, starts: starts.into(), done: 0 });
        }
        let first = self.by_start.keys().next().copied();
        let expiry = first.map(|start| grid.last(start).end + retention);
        if let Some(start) = first.filter(|_| expiry <= Some(watermark.time)) {
            return Some(Job { task: Task::Remove(start), starts: [start].into(), done: 0 });
        }
        watermark.wake_for(next.map(|span| span.end).into_iter().chain(expiry).min(), env);
        None
    }
}

/// A key that cannot be encoded never keeps a value, so it does not matter how it is listed.
pub(super) fn packed(key: &dyn Encode) -> Vec<u8> {
    key.key_bytes(Codec::MessagePack).unwrap_or_default()
}
