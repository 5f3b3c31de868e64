//! Tumbling, sliding and calendar windows: filling their cells, closing them, and letting them go.

use std::marker::PhantomData;
use std::sync::Arc;
use std::vec::Drain;

use leister_core::time::Timestamp;

use super::assign::{AssignCells, CellKey};
use super::closed::Closed;
use super::directory::{Directory, Job, Task};
use super::folding::{Folding, total};
use super::grid::{Grid, Span};
use super::open::OpenWindows;
use super::panes::{self, Cell, CellShard, Panes};
use super::windowed::{Results, WindowSpec, Windowed, shape};
use crate::encoding::Encode;
use crate::exec::{Context, Local, Step};
use crate::keys::Groups;
use crate::plan::{Dues, Traits, Verb};
use crate::rows::DueStatus;
use crate::state::{KeyRejects, Logic, MapState, Places, Update};
use crate::store::Codec;
use crate::time::late::Late;
use crate::time::watermark::{Finish, Tracker};
use crate::{Error, GroupedStream, Key, Txid, Value};

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    WindowSpec { groups, name, spec, folding, retention }: WindowSpec<'_, K, T, F>,
    grid: Grid,
) -> Windowed<K, T, F::Value> {
    let sender = groups.stream.node(Verb::Window).internal();
    let (limit_stream, limits) = sender.output();
    let mut tracker = Tracker::with_limits(&groups.sources, name, Some(limit_stream));
    tracker.retention = retention;
    let watermark = tracker.watermark.clone();
    let (late_stream, late) = Late::new(&sender, &watermark);
    let assign = AssignCells {
        grid: grid.clone(),
        retention,
        shared: F::MERGES,
        watermark: watermark.clone(),
        late,
        limits,
    };
    let by_cell = GroupedStream::new(sender.clone(), Box::new(assign)).routed_by(user_key::<K>);
    let (state, rejected, rejects) =
        MapState::stored_for::<_, K>(Verb::Window, folding.exchange(by_cell), name, spec);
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
    state.keep_with(Aligned { panes: panes.clone(), results, rejects });
    closed.with(OpenWindows::new(&state.handle, panes), late_stream, rejected)
}

fn user_key<K: Key>(cell: &CellKey<K>) -> &dyn Encode {
    &cell.0
}

fn end_of_last_window(grid: &Grid) -> Finish {
    let grid = grid.clone();
    Box::new(move |latest| grid.last(latest).end)
}

struct Aligned<K, T, F: Folding<T>> {
    panes: Arc<Panes<T, F>>,
    results: Results<K, F::Value>,
    rejects: KeyRejects<K>,
}

#[derive(Default)]
struct Progress {
    /// The places of the cells that this batch has made.
    made: Vec<u32>,
    /// The cells behind the watermark that this batch has changed.
    behind: Cells,
    /// All that it has changed, if early results are read.
    changed: Cells,
    /// Once the batch's tuples are applied.
    directory: Option<Directory>,
    /// The end of the last window that this attempt has closed.
    closed: Option<i64>,
    job: Option<Job>,
    /// The [`Totals`] of a job that merges.
    totals: Local,
}

type Totals<K, V> = Groups<K, Option<Result<V, Error>>>;

/// Places, each once.
#[derive(Default)]
struct Cells {
    places: Vec<usize>,
    known: hashbrown::HashSet<usize>,
}

impl Cells {
    fn add(&mut self, place: usize) {
        if self.known.insert(place) {
            self.places.push(place);
        }
    }
}

/// The closed windows that this batch has changed. Each is counted in one of its cells.
#[derive(Default)]
struct Corrected {
    /// With the place of that cell.
    windows: Vec<(usize, Span)>,
    known: hashbrown::HashSet<(Vec<u8>, Span)>,
}

impl Corrected {
    /// Counts, in a cell's `corrections`, those of its windows that are new here, and gives them.
    fn count(&self, key: &[u8], windows: Vec<Span>, corrections: &mut Vec<(i64, u32)>) -> Vec<Span> {
        let new: Vec<_> =
            windows.into_iter().filter(|&window| !self.known.contains(&(key.to_vec(), window))).collect();
        for window in &new {
            match corrections.iter_mut().find(|(end, _)| *end == window.end) {
                Some((_, count)) => *count += 1,
                None => corrections.push((window.end, 1)),
            }
        }
        new
    }

    fn add(&mut self, place: usize, key: &[u8], windows: Vec<Span>) {
        self.known.extend(windows.iter().map(|&window| (key.to_vec(), window)));
        self.windows.extend(windows.into_iter().map(|window| (place, window)));
    }
}

/// The windows of a cell that end after `horizon` and by `watermark`.
fn retained_windows(grid: &Grid, shared: bool, start: i64, horizon: i64, watermark: i64) -> Vec<Span> {
    let closed = grid.windows(start).take_while(|window| window.end <= watermark);
    closed.filter(|window| window.end > horizon && window.cells(shared).contains(&start)).collect()
}

fn corrections_of(window: Span, corrections: &[(i64, u32)]) -> u32 {
    corrections.iter().filter(|&&(end, _)| end == window.end).map(|&(_, count)| count).sum()
}

/// A key that cannot be encoded never keeps a value, so it does not matter what it gives.
fn packed(key: &dyn Encode) -> Vec<u8> {
    key.key_bytes(Codec::MessagePack).unwrap_or_default()
}

fn in_window(start: i64, cause: anyhow::Error) -> anyhow::Error {
    cause.context(format!("the window from {}", Timestamp::from_millis(start)))
}

impl<K: Key, T: Value, F: Folding<T>> Logic for Aligned<K, T, F> {
    type Key = CellKey<K>;
    type Value = Cell<F::Value>;
    type Input = F::Part<T>;

    fn apply(
        &self,
        Update { cx, txid, local, .. }: &mut Update<'_>,
        shard: &mut CellShard<K, F::Value>,
        parts: Drain<'_, (CellKey<K>, F::Part<T>)>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let Panes { folding, watermark, retention, .. } = &*self.panes;
        let watermark = watermark.on(cx).before(*txid);
        let Progress { made, behind, changed, .. } = local.get();
        let wants_early = self.results.wants_early(cx);
        for (key, part) in parts {
            let place = places.take();
            let record = shard.change(place, *txid);
            let is_new = record.is_none();
            let cell = record.get_or_insert_with(|| Cell { value: folding.zero(), corrections: Vec::new() });
            if let Err(overflow) = folding.add_part(&mut cell.value, part) {
                if is_new {
                    *record = None;
                }
                self.reject(cx, &key.0, key.1, overflow.into());
                continue;
            }
            if is_new {
                made.push(place as u32);
            }
            if *retention > 0 && key.1 < watermark {
                behind.add(place);
            }
            if wants_early {
                changed.add(place);
            }
        }
        Ok(())
    }

    fn close(&self, update: &mut Update<'_>, shard: &mut CellShard<K, F::Value>) -> Result<Step, Error> {
        let &mut Update { cx, txid, .. } = update;
        let Panes { state, grid, watermark, retention, .. } = &*self.panes;
        let Progress { made, behind, changed, directory: open, closed, job, totals } = update.local.get();
        let directory = open.get_or_insert_with(|| Directory::new(cx, *state, txid));
        for place in made.drain(..) {
            // A listed cell must keep its value, or its next tuple would list it again.
            if self.check(cx, shard, place as usize, txid) {
                shard.save(place as usize, None);
                directory.fresh.entry(shard.key(place as usize).1).or_default().push(place);
            }
        }
        if !behind.places.is_empty() {
            self.emit_corrections(cx, shard, txid, directory, &std::mem::take(behind).places)?;
        }
        if !changed.places.is_empty() {
            self.emit_early(cx, shard, txid, directory, std::mem::take(changed).places)?;
        }
        if job.is_none() {
            let watermarks = watermark.on(cx);
            let closed = watermarks.before(txid).max(closed.unwrap_or(i64::MIN));
            *job = directory.next_job(cx, (grid, F::MERGES, *retention), closed, watermarks.after(txid))?;
        }
        let Some(current) = job else {
            open.take().into_iter().for_each(|directory| directory.list_fresh(shard, update.index_edits()));
            return Ok(Step::Done);
        };
        if let Some(places) = directory.next_cells(shard, current)? {
            self.visit(cx, (shard, txid), current.task, &places, totals.get());
            return Ok(Step::More);
        }
        match current.task {
            Task::Emit(span) => *closed = Some(span.end),
            Task::Merge(span) => {
                *closed = Some(span.end);
                for (key, total) in totals.get::<Totals<K, F::Value>>().take() {
                    if let Some(total) = total {
                        self.emit(cx, key, span, total, 0);
                    }
                }
            }
            Task::Remove(start) => directory.remove(start)?,
        }
        closed.iter().for_each(|end| self.results.onward.note(cx, end - 1));
        *job = None;
        Ok(Step::More)
    }

    fn sealed(&self, cx: &Context, status: DueStatus) {
        self.results.onward.report(cx, status);
    }

    fn refused(&self, cx: &Context, cell: &CellKey<K>, cause: anyhow::Error) {
        self.reject(cx, &cell.0, cell.1, cause);
    }

    fn rejected_port(&self) -> usize {
        self.rejects.port()
    }
}

impl<K: Key, T: Value, F: Folding<T>> Aligned<K, T, F> {
    fn reject(&self, cx: &Context, key: &K, start: i64, cause: anyhow::Error) {
        self.rejects.emit(cx, key, in_window(start, cause));
    }

    fn emit(&self, cx: &Context, key: K, span: Span, value: Result<F::Value, Error>, revision: u32) {
        match value {
            Ok(value) => cx
                .output(self.results.port)
                .emit((span.end - 1, Closed { key, window: span.window(), value, revision })),
            Err(overflow) => self.reject(cx, &key, span.start, overflow.into()),
        }
    }

    /// Takes back what this batch did to a cell, if the store would refuse it. Returns whether the cell stands.
    fn check(&self, cx: &Context, shard: &mut CellShard<K, F::Value>, place: usize, txid: Txid) -> bool {
        let Err(cause) = shard.check(place, txid) else { return true };
        self.refused(cx, shard.key(place), cause);
        false
    }

    /// Does a task for some cells.
    fn visit(
        &self,
        cx: &Context,
        (shard, txid): (&mut CellShard<K, F::Value>, Txid),
        task: Task,
        places: &[u32],
        totals: &mut Totals<K, F::Value>,
    ) {
        for &place in places {
            let place = place as usize;
            if !matches!(task, Task::Remove(_)) {
                self.check(cx, shard, place, txid);
            }
            let Some(cell) = shard.latest(place) else { continue };
            let key = &shard.key(place).0;
            match task {
                Task::Emit(span) => self.emit(cx, key.clone(), span, Ok(cell.value.clone()), 0),
                Task::Merge(_) => match &mut totals.entry(key.clone(), || None).1 {
                    Some(Err(_)) => {}
                    total @ Some(Ok(_)) => {
                        if let Some(Ok(sum)) = total
                            && let Err(overflow) = self.panes.folding.merge(sum, cell.value.clone())
                        {
                            *total = Some(Err(overflow));
                        }
                    }
                    first => *first = Some(Ok(cell.value.clone())),
                },
                Task::Remove(_) => *shard.change(place, txid) = None,
            }
        }
    }

    fn emit_early(
        &self,
        cx: &Context,
        shard: &mut CellShard<K, F::Value>,
        txid: Txid,
        directory: &Directory,
        mut changed: Vec<usize>,
    ) -> Result<(), Error> {
        let Panes { grid, watermark, folding, .. } = &*self.panes;
        let closed = watermark.on(cx).after(txid).time;
        changed.retain(|&place| self.check(cx, shard, place, txid));
        let mut done = hashbrown::HashSet::new();
        for place in changed {
            let Some(cell) = shard.latest(place) else { continue };
            let (key, start) = shard.key(place).clone();
            if !F::MERGES || grid.tumbles() {
                let span = grid.last(start);
                if span.end > closed {
                    self.results.emit_early(cx, key, span.window(), cell.value.clone());
                }
                continue;
            }
            let bytes = packed(&key);
            for span in
                grid.windows(start).filter(|&span| span.end > closed && done.insert((bytes.clone(), span)))
            {
                let cells = panes::read(shard, &key, &mut directory.starts_in(span.cells(true))?, txid)?;
                // An overflow is reported once, when the window closes.
                if let Ok(value) = total(&**folding, 0..cells.len(), &|index| &cells[index].value) {
                    self.results.emit_early(cx, key.clone(), span.window(), value);
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn emit_corrections(
        &self,
        cx: &Context,
        shard: &mut CellShard<K, F::Value>,
        txid: Txid,
        directory: &Directory,
        behind: &[usize],
    ) -> Result<(), Error> {
        let Panes { grid, watermark, retention, folding, .. } = &*self.panes;
        let watermarks = watermark.on(cx);
        let horizon = watermarks.horizon(txid, *retention);
        let mut corrected = Corrected::default();
        for &place in behind {
            let (key, start) = shard.key(place);
            let windows = retained_windows(grid, F::MERGES, *start, horizon, watermarks.before(txid));
            let key = packed(key);
            let Some(cell) = shard.change(place, txid) else { continue };
            let windows = corrected.count(&key, windows, &mut cell.corrections);
            if self.check(cx, shard, place, txid) {
                corrected.add(place, &key, windows);
            }
        }
        for &(place, span) in &corrected.windows {
            let key = shard.key(place).0.clone();
            let cells = panes::read(shard, &key, &mut directory.starts_in(span.cells(F::MERGES))?, txid)?;
            let mut revision = 0;
            for cell in &cells {
                revision += corrections_of(span, &cell.corrections);
            }
            self.emit(
                cx,
                key,
                span,
                total(&**folding, 0..cells.len(), &|index| &cells[index].value),
                revision,
            );
        }
        Ok(())
    }
}
