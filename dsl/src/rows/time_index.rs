//! Finding the keys whose time has come, at a cost in proportion to their number.
//!
//! Each worker has one tree for a timed state, in a map beside the state's own, which commits with it. A row is a
//! time and a key. It may be stale: the key's record says when it is really due.

use super::page_key::PageKey;
use super::sort_key::{damaged, read_time, time_key};
use super::tree::{PageShard, Tree};
use crate::ids::StateId;
use crate::shard::{AnyShard, DueEdits, Sealer, Shard, SharedShard, StateReport};
use crate::tuples::CHUNK;
use crate::{Error, Key, Txid, Value};

/// The most that a worker deals with in one batch, besides twice the batch's own tuples.
const MOST_DUE: usize = 1 << 16;

/// A smaller cache gets one key for so many of its bytes.
const BYTES_PER_DUE: usize = 1024;

/// A worker's tree in an index.
pub(crate) fn index_tree(shard: &mut PageShard, worker: usize, txid: Txid) -> Result<Tree<'_>, Error> {
    let root = shard.locate_one(PageKey::root(&(worker as u32).to_be_bytes()), true)?;
    Ok(Tree::new(shard, root, txid, &[]))
}

type VisitDue<'a, K, V> = dyn FnMut(&mut Shard<K, V>, usize, &mut usize) -> Result<bool, Error> + 'a;

/// What a batch leaves.
#[derive(Clone, Copy)]
pub(crate) struct DueStatus {
    /// No key is due before this.
    pub next: Option<i64>,
    /// The time of the first thing that was due, but had to be left to the next batch.
    pub backlog: Option<i64>,
}

/// One batch's work on one worker's tree.
pub(crate) struct TimeIndex {
    shard: SharedShard,
    worker: usize,
    txid: Txid,
    /// How many more keys the batch may take from the tree. It depends on no clock, so a replay does the same.
    budget: usize,
    /// The same for their rows.
    row_budget: usize,
    has_input: bool,
    has_begun: bool,
    /// How far the sweep at the end of the input had got before this slice.
    swept_before: Vec<u8>,
    is_interrupted: bool,
    /// The keys that the batch has changed and made due, last first, once the tree has no more.
    fresh: Option<Vec<u32>>,
    backlog: Option<i64>,
    sealer: Sealer,
    /// How many of the sealer's edits the tree has, once they are sorted.
    applied: Option<usize>,
}

impl TimeIndex {
    pub fn new(shard: SharedShard, worker: usize, txid: Txid, cache_bytes: usize) -> Self {
        Self {
            shard,
            worker,
            txid,
            budget: Self::base_budget(cache_bytes),
            row_budget: Self::base_budget(cache_bytes),
            has_input: false,
            has_begun: false,
            swept_before: Vec::new(),
            is_interrupted: false,
            fresh: None,
            backlog: None,
            sealer: Sealer::default(),
            applied: None,
        }
    }

    pub fn base_budget(cache_bytes: usize) -> usize {
        (cache_bytes / BYTES_PER_DUE).clamp(2, MOST_DUE)
    }

    /// Each tuple can make something due, and the backlog must not grow.
    pub fn count_input(&mut self, tuples: usize) {
        self.budget += 2 * tuples;
        self.row_budget += 2 * tuples;
        self.has_input = true;
    }

    /// For the seal of the state's own shard, which says what the tree must gain and lose.
    pub fn edits(&mut self) -> &mut DueEdits {
        &mut self.sealer.due_edits
    }

    /// Shows `visit` some more of the keys that are due by `through`, earliest first. Returns whether the batch is done
    /// with them.
    ///
    /// `visit` sets the key's next due time. It may lower the budget for rows, and stop early if none is left. It
    /// returns whether it has.
    pub fn visit_due<K: Key, V: Value>(
        &mut self,
        shard: &mut Shard<K, V>,
        through: i64,
        visit: &mut VisitDue<'_, K, V>,
    ) -> Result<bool, Error> {
        let (taken, due) = self.next_due(shard, through, false)?;
        for &place in &due {
            if visit(shard, place as usize, &mut self.row_budget)? {
                self.interrupt(shard.due(place as usize))?;
            }
        }
        Ok(self.end_slice(shard, &taken))
    }

    /// Removes some more of the keys that have expired by `now`. Returns whether the batch is done with them.
    pub fn expire(&mut self, shard: &mut AnyShard, now: i64) -> Result<bool, Error> {
        let (taken, due) = self.next_due(shard, now, true)?;
        for place in due.into_iter().map(|place| place as usize) {
            shard.expire(place, self.txid, now);
            // A key that never had a time gets one when the batch ends.
            shard.touch(place, self.txid);
        }
        Ok(self.end_slice(shard, &taken))
    }

    /// The places of the keys that leave the tree in this slice, and of those that are due. With `undated`, a key
    /// that has a value and no due time is due.
    fn next_due(
        &mut self,
        shard: &mut AnyShard,
        through: i64,
        undated: bool,
    ) -> Result<(Vec<u32>, Vec<u32>), Error> {
        let mut taken = Vec::new();
        if self.fresh.is_none() {
            let is_last;
            (taken, is_last) = self.take(shard, through)?;
            if is_last {
                let is_due = |&place: &u32| shard.due_time(place as usize).is_some_and(|due| due <= through);
                self.fresh = Some(shard.changed().iter().rev().copied().filter(is_due).collect());
            }
        }
        let mut due = taken.clone();
        if let Some(fresh) = &mut self.fresh {
            due.extend(fresh.drain(fresh.len().saturating_sub(CHUNK)..));
        }
        due.sort_unstable();
        due.dedup();
        due.retain(|&place| {
            shard
                .due_time(place as usize)
                .map_or(undated && shard.has_value(place as usize), |due| due <= through)
        });
        Ok((taken, due))
    }

    /// A key still has rows that are due from this time on.
    fn interrupt(&mut self, due: Option<i64>) -> Result<(), Error> {
        self.leave(due);
        // The sweep at the end of the input must come back to it. Input can have put it anywhere in the tree.
        let swept = if self.has_input { &[][..] } else { &self.swept_before };
        index_tree(&mut self.shard.typed(), self.worker, self.txid)?.set_swept(swept);
        self.is_interrupted = true;
        Ok(())
    }

    fn end_slice(&mut self, shard: &mut AnyShard, taken: &[u32]) -> bool {
        for &place in taken {
            shard.index_again(place as usize, self.txid, &mut self.sealer.due_edits);
        }
        self.fresh.as_ref().is_some_and(Vec::is_empty)
    }

    /// Takes some keys out of the tree. Gives their places, and whether they are the batch's last.
    ///
    /// At the end of the input everything is due, but what later runs need stays in the tree. So that sweep remembers
    /// how far it has got.
    fn take(&mut self, shard: &mut AnyShard, through: i64) -> Result<(Vec<u32>, bool), Error> {
        let index = self.shard.clone();
        let mut index = index.typed();
        let mut tree = index_tree(&mut index, self.worker, self.txid)?;
        let sweeps = through == i64::MAX;
        if !std::mem::replace(&mut self.has_begun, true) && self.has_input || !sweeps {
            tree.set_swept(&[]);
        }
        tree.swept().clone_into(&mut self.swept_before);
        let start = if tree.swept().is_empty() { 0 } else { tree.rank(&[tree.swept(), &[0]].concat())? };
        let due = if sweeps { tree.len() } else { tree.rank(&time_key(through + 1))? };
        let end = due.min(start + self.budget.min(CHUNK) as u64).max(start);
        self.budget -= (end - start) as usize;
        let mut bytes = Vec::new();
        let mut ends = vec![0];
        let mut next = None;
        let is_last = end >= due || self.budget == 0 || self.row_budget == 0;
        tree.visit(start..due.min(end + 1), false, &mut |row, _| {
            let time = read_time(row).ok_or_else(damaged)?;
            if ends.len() as u64 > end - start {
                next = Some(time);
            } else {
                bytes.extend_from_slice(row);
                ends.push(bytes.len());
            }
            Ok(())
        })?;
        tree.remove_ranks(start..end)?;
        if let [.., from, to] = ends[..]
            && sweeps
            && !self.is_interrupted
        {
            tree.set_swept(&bytes[from..to]);
        }
        self.leave(next.filter(|_| is_last));
        Ok((shard.locate_packed(&mut ends.windows(2).map(|ends| &bytes[ends[0] + 8..ends[1]]))?, is_last))
    }

    fn leave(&mut self, time: Option<i64>) {
        self.backlog = self.backlog.into_iter().chain(time).min();
    }

    /// Does a slice of the edits, and then of the seal. At the end it gives the report.
    pub fn seal(&mut self, state: StateId) -> Result<Option<(StateReport, DueStatus)>, Error> {
        let mut shard = self.shard.typed();
        let mut tree = index_tree(&mut shard, self.worker, self.txid)?;
        let edits = &mut self.sealer.due_edits;
        let applied = self.applied.get_or_insert_with(|| {
            edits.sort();
            0
        });
        *applied += apply(&mut tree, (*applied..).map_while(|index| edits.get(index)).take(CHUNK))?;
        if edits.get(*applied).is_some() {
            return Ok(None);
        }
        let next = tree.first(&[], read_time)?;
        drop(tree);
        let mut refusal = Ok(());
        let report = shard.seal(state, false, &mut self.sealer, &mut |_, _| {}, &mut |_, _, cause| {
            refusal = Err(cause.context("the store refuses a page of the time index"));
        })?;
        refusal?;
        let status = DueStatus { next, backlog: self.backlog };
        Ok(report.map(|report| (StateReport { is_index: true, keys_added: 0, ..report }, status)))
    }
}

/// Makes some sorted edits, and returns how many they were.
fn apply<'a>(
    tree: &mut Tree<'_>,
    edits: impl Iterator<Item = (i64, &'a [u8], bool)>,
) -> Result<usize, Error> {
    let mut bytes = Vec::new();
    let mut rows = Vec::new();
    for (time, key, adds) in edits {
        let start = bytes.len();
        bytes.extend_from_slice(&time_key(time));
        bytes.extend_from_slice(key);
        rows.push((start..bytes.len(), adds));
    }
    let mut last = Vec::new();
    let count = tree.len();
    tree.visit(count.saturating_sub(1)..count, false, &mut |row, _| {
        row.clone_into(&mut last);
        Ok(())
    })?;
    let mut done = 0;
    while let Some((row, adds)) = rows.get(done) {
        let row = &bytes[row.clone()];
        if *adds { tree.insert(row, &[]) } else { tree.remove(row) }?;
        done += 1;
        // Most new times are later than all that the tree has.
        if *adds && *row > *last {
            done +=
                tree.append(rows[done..].iter().map_while(|(row, adds)| adds.then(|| &bytes[row.clone()])))?;
        }
    }
    Ok(done)
}
