//! Tumbling, sliding and calendar windows: filling their cells, closing them, and letting them go.
//!
//! Under a backlog, most cells come and go within one batch. Those are *transient*, and never enter the shard.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::Arc;

use super::arrivals::Arrivals;
use super::assign::{AssignCells, Assignment, CellKey, CellPart};
use super::corrections::Cells;
use super::directory::{Directory, Job, Task};
use super::folding::Folding;
use super::grid::Grid;
use super::open::OpenWindows;
use super::output::{Output, row};
use super::panes::{Cell, CellShard, Panes};
use super::sliding::SlidingWindow;
use super::two_stacks::TwoStacks;
use super::windowed::{Results, WindowSpec, Windowed, shape};
use crate::encoding::Encode;
use crate::exec::{Context, Step};
use crate::plan::{Dues, Traits, Verb};
use crate::rows::DueStatus;
use crate::shard::{SharedShard, Table};
use crate::state::{AnyLogic, MapState, Update};
use crate::time::late::Late;
use crate::time::watermark::{Finish, Tracker};
use crate::tuples::{CHUNK, Tuples, WireCodec};
use crate::{Error, Key, Txid, Value};

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    WindowSpec { groups, name, spec, folding, retention }: WindowSpec<'_, K, T, F>,
    grid: Grid,
) -> Windowed<K, T, F::Value> {
    let by_key = groups.stream.group_pairs();
    let sender = by_key.node.clone();
    let (limit_stream, limits) = sender.output();
    let mut tracker = Tracker::with_limits(&groups.sources, name, Some(limit_stream));
    tracker.retention = retention;
    let watermark = tracker.watermark.clone();
    let (late_stream, late) = Late::new(&sender, &watermark);
    let assignment = Arc::new(Assignment {
        grid: grid.clone(),
        retention,
        shared: F::MERGES,
        watermark: watermark.clone(),
        limits,
    });
    let combiner = folding.clone();
    let parts = by_key.exchange_through::<CellPart<K, F::Part<T>>>(
        WireCodec::of_parts::<CellPart<K, F::Part<T>>>(),
        Box::new(move |cx| {
            Box::new(AssignCells::new(cx, assignment.clone(), combiner.clone(), late.clone()))
        }),
    );
    let (state, rejected, rejects) = MapState::stored_for::<_, K>(Verb::Window, parts, name, spec);
    state.routed_by(user_key::<K>);
    // What is late depends on the watermark of the batch before, so the sender waits for that batch.
    sender.uses(state.node(), state.handle.id);
    sender.traits(Traits::default());
    tracker.serve(&state.handle, Dues::Cells, shape(&grid, F::MERGES), end_of_last_window(&grid));

    let (closed, results) = Results::new(state.node(), &watermark, 0, retention > 0);
    let panes =
        Arc::new(Panes { state: state.handle.id, grid, retention, watermark, folding, tuples: PhantomData });
    if F::MERGES {
        state.merged_by(Box::new(panes.clone()));
    }
    state.handle.keep_with(Box::new(Aligned(Output { panes: panes.clone(), results, rejects })));
    closed.with(OpenWindows::new(&state.handle, panes), late_stream, rejected)
}

fn user_key<K: Key>(cell: &CellKey<K>) -> &dyn Encode {
    &cell.0
}

fn end_of_last_window(grid: &Grid) -> Finish {
    let grid = grid.clone();
    Box::new(move |latest| grid.last(latest).end)
}

struct Aligned<K, T, F: Folding<T>>(Output<K, T, F>);

/// What a worker keeps between two slices of work.
struct Progress<K, P, V> {
    arrivals: Arrivals<K, P>,
    /// The start whose parts are going into the shard, and those that are left.
    storing: (i64, std::vec::IntoIter<(u32, P)>),
    /// By start, the transient cells, each with its key's number; and copies of others that the stacks will need.
    in_memory: BTreeMap<i64, Vec<(u32, V)>>,
    stacks: TwoStacks<V>,
    work: Work,
}

/// The rest of it, which has no types.
#[derive(Default)]
struct Work {
    /// By key, the index of its cell among those of the transient start that is being added up.
    indexes: Vec<u32>,
    /// The places of the cells that this batch has made.
    made: Vec<u32>,
    /// The others that it has changed although the stacks have them.
    revised: Vec<u32>,
    /// The cells behind the watermark that this batch has changed.
    behind: Cells,
    /// All that it has changed, if early results are read.
    changed: Cells,
    /// Once all of the batch's parts have come.
    directory: Option<Directory>,
    /// The end of the last window that this attempt has closed.
    closed: Option<i64>,
    job: Option<Job>,
}

impl<K, P, V> Default for Progress<K, P, V> {
    fn default() -> Self {
        Self {
            arrivals: Arrivals::default(),
            storing: Default::default(),
            in_memory: BTreeMap::new(),
            stacks: TwoStacks::default(),
            work: Work::default(),
        }
    }
}

fn count_cells<V>(by_start: &BTreeMap<i64, Vec<V>>) -> usize {
    by_start.values().map(Vec::len).sum()
}

type ProgressOf<K, T, F> = Progress<K, <F as Folding<T>>::Part<T>, <F as Folding<T>>::Value>;

impl<K: Key, T: Value, F: Folding<T>> AnyLogic for Aligned<K, T, F> {
    fn push(&self, update: &mut Update<'_>, _: &SharedShard, parts: &mut dyn Tuples) -> Result<(), Error> {
        update.local.get::<ProgressOf<K, T, F>>().arrivals.add(parts.typed());
        Ok(())
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        let &mut Update { cx, txid, .. } = update;
        let shard = &mut *shard.typed();
        let progress = update.local.get::<ProgressOf<K, T, F>>();
        let mut directory = progress.work.directory.take().unwrap_or_else(|| {
            Self::begin(progress);
            Directory::new(cx, self.0.panes.state, txid)
        });
        if self.fill(cx, (shard, txid), &mut directory, progress)?
            || self.close(cx, (shard, txid), &mut directory, progress)?
        {
            progress.work.directory = Some(directory);
            return Ok(Step::More);
        }
        // The numbers last as long as the stacks, unless they are mostly of keys that have left.
        let keys = progress.arrivals.keys.len();
        if keys > 2 * progress.stacks.cells && keys > 2 * count_cells(&progress.in_memory) {
            progress.stacks.clear();
            progress.in_memory.clear();
            progress.arrivals.keys.clear();
        }
        directory.list_fresh(shard, update.index_edits());
        Ok(Step::Done)
    }

    fn after_seal(&self, cx: &Context, status: DueStatus) {
        self.0.results.onward.report(cx, status);
    }

    fn reject(&self, cx: &Context, table: &dyn Table, place: usize, cause: anyhow::Error) {
        self.0.refused(cx, CellShard::<K, F::Value>::key_in(table, place), cause);
    }

    fn port(&self) -> Option<usize> {
        Some(self.0.rejects.port())
    }
}

impl<K: Key, T: Value, F: Folding<T>> Aligned<K, T, F> {
    /// Deals with the parts that come too late for the stacks.
    fn begin(Progress { arrivals, in_memory, stacks, .. }: &mut ProgressOf<K, T, F>) {
        let mut count = 0;
        for (&start, parts) in &arrivals.parts {
            count += parts.len();
            in_memory.remove(&start);
            if stacks.coverage.holds(start) {
                parts.iter().for_each(|part| stacks.mark_stale(part.0));
            }
        }
        if stacks.has_stale && 2 * count > stacks.cells {
            stacks.clear();
        }
    }

    /// Adds some more parts to their cells. Returns whether there were any.
    fn fill(
        &self,
        cx: &Context,
        (shard, txid): (&mut CellShard<K, F::Value>, Txid),
        directory: &mut Directory,
        progress: &mut ProgressOf<K, T, F>,
    ) -> Result<bool, Error> {
        let Panes { grid, watermark, retention, folding, .. } = &*self.0.panes;
        let Progress { arrivals, storing, in_memory, stacks, work } = progress;
        if storing.1.len() == 0 {
            let Some((start, parts)) = arrivals.parts.pop_first() else { return Ok(false) };
            // Only the shard can say that the store would refuse a cell, and a stale key's cells are read from it.
            let may_pass =
                *retention == 0 && !shard.expects_refusals() && !stacks.has_stale && !directory.has(start)?;
            if may_pass && grid.last(start).end <= watermark.on(cx).after(txid).time {
                directory.add_transient(start, parts.len());
                let reject = &mut |number, overflow: Error| {
                    self.0.reject(cx, arrivals.keys.key(number), start, overflow.into());
                };
                in_memory.insert(start, self.add_up(parts, arrivals.keys.len(), &mut work.indexes, reject));
                return Ok(true);
            }
            let slides = F::MERGES && !grid.tumbles();
            if may_pass
                && slides
                && shard.has_room_for_copies(directory.count(i64::MIN..i64::MAX)? + parts.len())
            {
                // The shard's own cells overflow alike, and tell of it.
                in_memory.insert(
                    start,
                    self.add_up(parts.clone(), arrivals.keys.len(), &mut work.indexes, &mut |_, _| {}),
                );
            }
            *storing = (start, parts.into_iter());
        }
        let (start, parts) = storing;
        let mut keys = Vec::new();
        for (number, _) in parts.as_slice().iter().take(CHUNK) {
            keys.push((arrivals.keys.key(*number).clone(), *start));
        }
        let is_behind = *retention > 0 && *start < watermark.on(cx).before(txid);
        let wants_early = self.0.results.wants_early(cx);
        for place in shard.locate_keys(keys.len(), &|index| &keys[index])? {
            let Some((number, part)) = parts.next() else { break };
            let record = shard.change(place as usize, txid);
            let is_new = record.is_none();
            let cell = record.get_or_insert_with(|| Cell { value: folding.zero(), corrections: Vec::new() });
            if let Err(overflow) = folding.add_part(&mut cell.value, part) {
                if is_new {
                    *record = None;
                }
                self.0.reject(cx, arrivals.keys.key(number), *start, overflow.into());
                continue;
            }
            if is_new {
                work.made.push(place);
            } else if stacks.coverage.holds(*start) {
                work.revised.push(place);
            }
            if is_behind {
                work.behind.add(place as usize);
            }
            if wants_early {
                work.changed.add(place as usize);
            }
        }
        Ok(true)
    }

    /// The cells that the parts of one start make.
    fn add_up(
        &self,
        parts: Vec<(u32, F::Part<T>)>,
        keys: usize,
        indexes: &mut Vec<u32>,
        reject: &mut dyn FnMut(u32, Error),
    ) -> Vec<(u32, F::Value)> {
        let folding = &*self.0.panes.folding;
        indexes.resize(keys, 0);
        let mut cells = Vec::<(u32, F::Value)>::new();
        for (number, part) in parts {
            let index = &mut indexes[number as usize];
            let is_new = cells.get(*index as usize).is_none_or(|cell| cell.0 != number);
            if is_new {
                *index = cells.len() as u32;
                cells.push((number, folding.zero()));
            }
            if let Err(overflow) = folding.add_part(&mut cells[*index as usize].1, part) {
                cells.truncate(cells.len() - usize::from(is_new));
                reject(number, overflow);
            }
        }
        cells
    }

    /// Does a slice of what is due. Returns whether there was any.
    fn close(
        &self,
        cx: &Context,
        (shard, txid): (&mut CellShard<K, F::Value>, Txid),
        directory: &mut Directory,
        progress: &mut ProgressOf<K, T, F>,
    ) -> Result<bool, Error> {
        let Panes { grid, watermark, retention, .. } = &*self.0.panes;
        let Work { made, revised, behind, changed, closed, job, .. } = &mut progress.work;
        for place in made.drain(..) {
            // A listed cell must keep its value, or its next tuple would list it again.
            if self.0.check(cx, shard, place as usize, txid) {
                shard.save(place as usize, None);
                directory.fresh.entry(shard.key(place as usize).1).or_default().push(place);
            }
        }
        for place in revised.drain(..) {
            self.0.check(cx, shard, place as usize, txid);
        }
        if !behind.places.is_empty() {
            self.0.emit_corrections(cx, shard, txid, directory, &std::mem::take(behind).places)?;
        }
        if !changed.places.is_empty() {
            self.0.emit_early(cx, shard, txid, directory, std::mem::take(changed).places)?;
        }
        let Some(mut current) = job.take() else {
            let watermarks = watermark.on(cx);
            let closed = watermarks.before(txid).max(closed.unwrap_or(i64::MIN));
            *job = directory.next_job(cx, (grid, F::MERGES, *retention), closed, watermarks.after(txid))?;
            if let Some(Job { task: Task::Merge(span), starts, .. }) = job {
                let mut pivot = grid.pivot(*span);
                // Without room for the undo log, each window is added up from all of its panes.
                if !progress.stacks.coverage.has_pivot(pivot)
                    && !shard.has_room_for_copies(directory.count(span.start..pivot)?)
                {
                    pivot = span.start;
                }
                let [before, after] = progress.stacks.slide(*span, pivot);
                *starts = directory.starts_outward(before, after)?;
            }
            return Ok(job.is_some());
        };
        let is_done = match current.starts.front() {
            Some(_) => self.visit(cx, (shard, txid), directory, &mut current, progress).map(|()| false)?,
            None => self.complete(cx, (shard, txid), directory, &mut current, progress)?,
        };
        progress.work.job = (!is_done).then_some(current);
        Ok(true)
    }

    /// Does a job's task for its next cells.
    fn visit(
        &self,
        cx: &Context,
        (shard, txid): (&mut CellShard<K, F::Value>, Txid),
        directory: &Directory,
        job: &mut Job,
        Progress { arrivals: Arrivals { keys, .. }, in_memory, stacks, .. }: &mut ProgressOf<K, T, F>,
    ) -> Result<(), Error> {
        let merge = &|total: &mut _, later| self.0.panes.folding.merge(total, later);
        let start = job.starts[0];
        let task = job.task;
        if let Some(cells) = in_memory.get(&start).filter(|_| !matches!(task, Task::Remove(_))) {
            let cells = &cells[job.advance(cells.len())];
            match task {
                Task::Emit(span) => {
                    let mut out = cx.output(self.0.results.port);
                    for (number, value) in cells {
                        out.emit(row(keys.key(*number).clone(), span, value.clone(), 0));
                    }
                }
                Task::Merge(_) if F::MERGES => {
                    cells.iter().for_each(|(number, value)| stacks.add(*number, start, value.clone(), merge));
                }
                _ => {}
            }
            return Ok(());
        }
        for place in directory.next_cells(shard, job)? {
            let place = place as usize;
            if !matches!(task, Task::Remove(_)) {
                self.0.check(cx, shard, place, txid);
            }
            let Some(cell) = shard.latest(place) else { continue };
            let key = &shard.key(place).0;
            match task {
                Task::Emit(span) => self.0.emit(cx, key.clone(), span, Ok(cell.value.clone()), 0),
                Task::Merge(_) if F::MERGES => {
                    stacks.add(keys.slot(key.clone(), || ()) as u32, start, cell.value.clone(), merge);
                }
                _ => *shard.change(place, txid) = None,
            }
        }
        Ok(())
    }

    /// Does a slice of what follows a job's last cell. Returns whether the job is done.
    fn complete(
        &self,
        cx: &Context,
        shard: (&mut CellShard<K, F::Value>, Txid),
        directory: &mut Directory,
        job: &mut Job,
        progress: &mut ProgressOf<K, T, F>,
    ) -> Result<bool, Error> {
        match job.task {
            Task::Remove(start) => {
                progress.in_memory.remove(&start);
                directory.remove(start)?;
            }
            Task::Merge(span) if F::MERGES && (job.done as usize) < progress.stacks.live.len() => {
                let first = job.done as usize;
                job.done += CHUNK as u64;
                let Progress { arrivals, in_memory, stacks, .. } = progress;
                let window = SlidingWindow { span, directory, keys: &arrivals.keys, in_memory, stacks };
                return self.0.emit_totals(cx, shard, &window, first).map(|()| false);
            }
            Task::Emit(span) | Task::Merge(span) => {
                progress.work.closed = Some(span.end);
                self.0.results.onward.note(cx, span.end - 1);
            }
        }
        Ok(true)
    }
}
