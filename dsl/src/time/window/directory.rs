//! Which cells of an aligned window one worker has, and which of them come next.
//!
//! They are listed in the state's time index. A row is a cell's start, the batch that made it, and its key. So a
//! batch adds to the end of each start's rows, and a cell that comes and goes in one batch is never listed.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use super::grid::{Grid, Span};
use crate::exec::Env;
use crate::ids::StateId;
use crate::rows::{Tree, damaged, index_tree, read_time, time_key};
use crate::shard::{AnyShard, DueEdits, SharedShard};
use crate::store::Codec;
use crate::time::watermark::Watermark;
use crate::tuples::CHUNK;
use crate::{Error, Txid};

/// The start and the txid.
const BEFORE_KEY: usize = 16;

/// The cells as of one batch.
pub(super) struct Directory {
    index: SharedShard,
    worker: usize,
    txid: Txid,
    /// By start, the places of the cells that the open batch has made.
    pub fresh: BTreeMap<i64, Vec<u32>>,
    /// By start, at least the number of its transient cells.
    transient: BTreeMap<i64, usize>,
}

/// Cells to go through, a slice at a time.
pub(super) struct Job {
    pub task: Task,
    /// The starts that are left.
    pub starts: VecDeque<i64>,
    /// How many cells of the first are done; after the last, how many keys.
    pub done: u64,
}

impl Job {
    /// The indexes of the next cells of the first start, which has so many.
    pub fn advance(&mut self, cells: usize) -> Range<usize> {
        let next = self.done as usize..cells.min(self.done as usize + CHUNK);
        self.pass(next.len(), cells as u64);
        next
    }

    fn pass(&mut self, count: usize, cells: u64) {
        self.done += count as u64;
        if self.done >= cells {
            self.starts.pop_front();
            self.done = 0;
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Task {
    /// The window has one cell for each key.
    Emit(Span),
    /// Each key's cells are added up. The job's starts are those that the last window did not have.
    Merge(Span),
    Remove(i64),
}

impl Directory {
    pub fn new(env: &Env, state: StateId, txid: Txid) -> Self {
        let index = env.resources.index_shard(state).expect("a window has a time index");
        Self { index, worker: env.site.worker, txid, fresh: BTreeMap::new(), transient: BTreeMap::new() }
    }

    fn with_tree<T>(&self, use_it: impl FnOnce(&mut Tree<'_>) -> Result<T, Error>) -> Result<T, Error> {
        use_it(&mut index_tree(&mut self.index.typed(), self.worker, self.txid)?)
    }

    /// The first start from a time on.
    fn start_from(&self, time: i64) -> Result<Option<i64>, Error> {
        let listed = self.with_tree(|tree| tree.first(&time_key(time), read_time))?;
        let fresh = self.fresh.range(time..).next().map(|(&start, _)| start);
        let transient = self.transient.range(time..).next().map(|(&start, _)| start);
        Ok([listed, fresh, transient].into_iter().flatten().min())
    }

    pub fn has(&self, start: i64) -> Result<bool, Error> {
        Ok(self.start_from(start)? == Some(start))
    }

    pub fn is_transient(&self, start: i64) -> bool {
        self.transient.contains_key(&start)
    }

    pub fn add_transient(&mut self, start: i64, cells: usize) {
        self.transient.insert(start, cells);
    }

    /// About how many cells start at these times.
    pub fn count(&self, starts: Range<i64>) -> Result<usize, Error> {
        let listed = self.with_tree(|tree| tree.ranks(&time_key(starts.start), &time_key(starts.end)))?;
        let fresh: usize = self.fresh.range(starts.clone()).map(|(_, places)| places.len()).sum();
        let transient: usize = self.transient.range(starts).map(|(_, cells)| cells).sum();
        Ok((listed.end - listed.start) as usize + fresh + transient)
    }

    /// The starts of one range from the last, and then those of another from the first.
    pub fn starts_outward(&self, before: Range<i64>, after: Range<i64>) -> Result<VecDeque<i64>, Error> {
        Ok(self.starts_in(before)?.into_iter().rev().chain(self.starts_in(after)?).collect())
    }

    pub fn starts_in(&self, mut range: Range<i64>) -> Result<Vec<i64>, Error> {
        let mut starts = Vec::new();
        while let Some(start) = self.start_from(range.start)?.filter(|start| range.contains(start)) {
            starts.push(start);
            range.start = start + 1;
        }
        Ok(starts)
    }

    /// The places of the next cells of a job's first start.
    pub fn next_cells(&self, shard: &mut AnyShard, job: &mut Job) -> Result<Vec<u32>, Error> {
        let start = job.starts[0];
        let mut keys = Vec::new();
        let mut ends = vec![0];
        let listed = self.with_tree(|tree| {
            let ranks = tree.ranks(&time_key(start), &time_key(start + 1))?;
            let first = ranks.start + job.done;
            tree.visit(first..ranks.end.min(first + CHUNK as u64), false, &mut |row, _| {
                keys.extend_from_slice(row.get(BEFORE_KEY..).ok_or_else(damaged)?);
                ends.push(keys.len());
                Ok(())
            })?;
            Ok(ranks.end - ranks.start)
        })?;
        let mut places = shard.locate_packed(&mut ends.windows(2).map(|ends| &keys[ends[0]..ends[1]]))?;
        let fresh = self.fresh.get(&start).map_or(&[][..], Vec::as_slice);
        if let Some(done) = job.done.checked_sub(listed) {
            places.extend(fresh.iter().skip(done as usize).take(CHUNK));
        }
        job.pass(places.len(), listed + fresh.len() as u64);
        Ok(places)
    }

    pub fn remove(&mut self, start: i64) -> Result<(), Error> {
        self.fresh.remove(&start);
        self.transient.remove(&start);
        self.with_tree(|tree| {
            let ranks = tree.ranks(&time_key(start), &time_key(start + 1))?;
            tree.remove_ranks(ranks)
        })
    }

    /// Ends the batch: the cells that it has made and kept go into the index.
    pub fn list_fresh(self, shard: &AnyShard, edits: &mut DueEdits) {
        let mut row = self.txid.to_be_bytes().to_vec();
        for (start, places) in self.fresh {
            for place in places {
                row.truncate(size_of::<Txid>());
                // A key that cannot be encoded stops the job when it is sealed.
                if shard.table.key(place as usize).encode_as_key(Codec::MessagePack, &mut row).is_ok() {
                    edits.push(start, &row, true);
                }
            }
        }
    }

    /// A watermark that closes the windows of about `budget` cells beyond this one, if there are more.
    pub fn limit(&self, grid: &Grid, watermark: i64, budget: usize) -> Result<Option<i64>, Error> {
        self.with_tree(|tree| {
            let mut limit = None;
            if tree.len() > budget as u64 {
                let rank = tree.rank(&time_key(watermark))? + budget as u64;
                tree.visit(rank..rank + 1, false, &mut |row, _| {
                    limit = read_time(row).map(|start| grid.first(start).end);
                    Ok(())
                })?;
            }
            Ok(limit)
        })
    }

    /// The first window to close after `closed`, or else the next cells to let go. If neither is due, it asks to be
    /// woken.
    pub fn next_job(
        &self,
        env: &Env,
        (grid, shared, retention): (&Grid, bool, i64),
        closed: i64,
        watermark: Watermark,
    ) -> Result<Option<Job>, Error> {
        let Some(first) = self.start_from(i64::MIN)? else { return Ok(None) };
        let expiry = grid.last(first).end + retention;
        let next = self.start_from(grid.first(closed.max(first)).start)?;
        let next = next.map(|cell| grid.next_with(closed.max(first), shared, cell));
        if expiry <= watermark.time && next.is_none_or(|span| span.start > first) {
            return Ok(Some(Job { task: Task::Remove(first), starts: [first].into(), done: 0 }));
        }
        if let Some(span) = next.filter(|span| span.end <= watermark.time) {
            let (task, starts) = match shared && !grid.tumbles() {
                true => (Task::Merge(span), VecDeque::new()),
                false => (Task::Emit(span), [span.start].into()),
            };
            return Ok(Some(Job { task, starts, done: 0 }));
        }
        watermark.wake_for(Some(next.map_or(expiry, |span| span.end.min(expiry))), env);
        Ok(None)
    }
}

/// The starts of this worker's cells, as of the batch that is read.
pub(crate) fn cell_starts(env: &Env, state: StateId) -> Result<Vec<i64>, Error> {
    Directory::new(env, state, env.read_txid()).starts_in(i64::MIN..i64::MAX)
}
