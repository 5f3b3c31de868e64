//! Tumbling, sliding and calendar windows: filling their cells, closing them, and letting them go.

use std::cell::RefCell;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::folding::total;
use super::grid::{Grid, Span};
use super::panes::{self, Cell, CellKey, Directory, PaneView, cell_shard};
use super::sender::{Part, Sender};
use super::{Closed, Folding, OpenWindows, Parts, Windowed, shape};
use crate::exec::{CHUNK, Groups, Outlet, Step, Wiring};
use crate::plan::{Hosts, NodeRole};
use crate::state::{Logic, Shard, Turn, WAY_PAST, blame_key, persist_with};
use crate::time::Timestamp;
use crate::time::watermark::Marks;
use crate::verbs::rejects;
use crate::{Error, Key, Rejected, Txid, Value};

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    parts: Parts<'_, K, T, F>,
    grid: Grid,
) -> Windowed<K, T, F::Value> {
    let Parts { groups, name, spec, folding, tracker } = parts;
    let retention = tracker.retention;
    let sender = groups.stream.node("window").role(NodeRole::Hidden);
    let late = sender.output();
    let owner = sender.id;
    let shared = (tracker.watermark.clone(), grid.clone(), folding);

    let (watermark, windows, folding) = shared.clone();
    sender.build(move |wiring| {
        let marks = watermark.marks(wiring);
        Sender::<K, T, F>::wire(wiring, windows.clone(), retention, folding.clone(), marks);
    });

    let (watermark, windows, folding) = shared.clone();
    let (state, closed) =
        persist_with("window", sender.clone().posts(Hosts::All), name, spec, move |wiring, id| {
            cell_shard::<K, F::Value>(wiring, id);
            Closer {
                grid: windows.clone(),
                retention,
                folding: folding.clone(),
                marks: watermark.marks(wiring),
                directory: Directory::<K>::of(wiring, owner),
                behind: Groups::default(),
                closed: i64::MIN,
                job: None,
                tuples: PhantomData::<fn(T)>,
            }
        });
    // What is late depends on the watermark of the batch before, so the sender waits for that batch.
    sender.edit(|node| node.uses = Some(state.id()));
    let merger = shared.2.clone();
    if F::MERGES {
        state.merged_by(move |cell, other| {
            cell.corrections.extend(other.corrections);
            Ok(merger.merge(&mut cell.value, other.value)?)
        });
    }
    tracker.serve(&state, shape::<T, F>(&grid), move |latest| grid.last(latest).end);

    let (watermark, windows, folding) = shared;
    let open = OpenWindows::new(&state, move |wiring, id| {
        PaneView::<K, T, F>::new(wiring, (id, owner), &watermark, windows.clone(), folding.clone())
    });
    Windowed { open, closed, late, rejected: state.node().output() }
}

struct Closer<K, T, F: Folding<T>> {
    grid: Grid,
    retention: i64,
    folding: Arc<F>,
    marks: Marks,
    directory: Rc<RefCell<Directory<K>>>,
    /// The cells behind the watermark that this batch has changed.
    behind: Groups<CellKey<K>, ()>,
    /// The end of the last window that this attempt has closed.
    closed: i64,
    job: Option<Job<K, F::Value>>,
    tuples: PhantomData<fn(T)>,
}

/// Cells to go through, a slice at a time.
struct Job<K, V> {
    cells: std::vec::IntoIter<CellKey<K>>,
    task: Task<K, V>,
}

enum Task<K, V> {
    /// The window has one cell for each key.
    Emit(Span),
    Join(Span, Groups<K, Option<Result<V, Error>>>),
    Remove,
}

type CellTurn<'a, K, V> = Turn<'a, CellKey<K>, Cell<V>, Closed<K, V>>;

impl<K: Key, T: Value, F: Folding<T>>
    Logic<CellKey<K>, Cell<F::Value>, Part<T, F::Value>, Closed<K, F::Value>> for Closer<K, T, F>
{
    fn take(
        &mut self,
        turn: CellTurn<'_, K, F::Value>,
        mail: Vec<(CellKey<K>, Part<T, F::Value>)>,
    ) -> Result<(), Error> {
        let Turn { shard, txid, reject, .. } = turn;
        let directory = &mut *self.directory.borrow_mut();
        let watermark = self.marks.before(txid);
        directory.load(shard, txid)?;
        for (place, part) in shard.locate_mail(mail, &mut Vec::new())? {
            let add = |value: &mut F::Value| match part {
                Part::Tuple(tuple) => self.folding.add(value, tuple),
                Part::Total(total) => self.folding.merge(value, total),
            };
            let added = match shard.change(place, txid) {
                Some(cell) => add(&mut cell.value).map(|()| false),
                absent => {
                    let mut value = self.folding.zero();
                    add(&mut value)
                        .map(|()| absent.replace(Cell { value, corrections: Vec::new() }).is_none())
                }
            };
            let cell = shard.key(place);
            match added {
                Ok(true) => directory.add(cell),
                Ok(false) => {}
                Err(overflow) => {
                    reject(cell, overflow.into());
                    continue;
                }
            }
            if self.retention > 0 && cell.1 < watermark {
                self.behind.entry(cell.clone(), || ());
            }
        }
        Ok(())
    }

    fn close(&mut self, mut turn: CellTurn<'_, K, F::Value>) -> Result<Step, Error> {
        self.directory.borrow_mut().load(turn.shard, turn.txid)?;
        self.emit_corrections(&mut turn)?;
        let Some(mut job) = self.job.take().or_else(|| self.next_job(&turn)) else { return Ok(Step::Done) };
        let Turn { shard, txid, out, reject, .. } = turn;
        let mut emit =
            |key, span: Span, value| out(Closed { key, window: span.window(), value, revision: 0 });

        let mut places = Vec::new();
        shard.locate(job.cells.by_ref().take(CHUNK), &mut places)?;
        for place in places.into_iter().map(|place| place as usize) {
            if !matches!(job.task, Task::Remove) {
                self.check(shard, place, txid, reject);
            }
            let (Some(cell), (key, _)) = (shard.latest(place), shard.key(place)) else { continue };
            match &mut job.task {
                Task::Emit(span) => emit(key.clone(), *span, cell.value.clone()),
                Task::Join(_, totals) => {
                    let total = &mut totals.entry(key.clone(), || None).1;
                    let part = cell.value.clone();
                    *total = Some(match total.take() {
                        Some(sum) => sum.and_then(|mut sum| self.folding.merge(&mut sum, part).map(|()| sum)),
                        None => Ok(part),
                    });
                }
                Task::Remove => *shard.change(place, txid) = None,
            }
        }
        if job.cells.len() > 0 {
            self.job = Some(job);
        } else if let Task::Join(span, mut totals) = job.task {
            for (key, total) in totals.take().into_iter().filter_map(|(key, total)| Some((key, total?))) {
                match total {
                    Ok(total) => emit(key, span, total),
                    Err(overflow) => reject(&(key, span.start), overflow.into()),
                }
            }
        }
        Ok(Step::More)
    }

    fn refused(&mut self, cell: &CellKey<K>) {
        self.directory.borrow_mut().refused.insert(cell.clone());
    }

    fn blame((key, start): &CellKey<K>, cause: anyhow::Error) -> anyhow::Error {
        blame_key(key, cause.context(format!("the window from {}", Timestamp::from_millis(*start))))
    }

    const REJECTED: usize = 4;

    fn rejects(wiring: &mut Wiring<'_>) -> Outlet<Rejected<CellKey<K>>> {
        let mut out = rejects::<K>(wiring, Self::REJECTED, WAY_PAST);
        Box::new(move |rejected| out(rejected.map(|(key, _)| key)))
    }
}

impl<K: Key, T, F: Folding<T>> Closer<K, T, F> {
    /// Takes back what this batch did to a cell, if the store would refuse it. Returns whether the cell stands.
    fn check(
        &self,
        shard: &mut Shard<CellKey<K>, Cell<F::Value>>,
        place: usize,
        txid: Txid,
        reject: &mut dyn FnMut(&CellKey<K>, anyhow::Error),
    ) -> bool {
        let Err(cause) = shard.check(place, txid) else { return true };
        if shard.latest(place).is_none() {
            self.directory.borrow_mut().refused.insert(shard.key(place).clone());
        }
        reject(shard.key(place), cause);
        false
    }

    /// The closed windows that this batch has changed. Each is noted in one of its cells.
    fn note_corrections(&mut self, turn: &mut CellTurn<'_, K, F::Value>) -> Result<Vec<(K, Span)>, Error> {
        let txid = turn.txid;
        let mut places = Vec::new();
        let watermark = self.marks.before(txid);
        let horizon = self.marks.horizon(txid, self.retention);
        let mut corrected = Vec::new();
        let mut noted = hashbrown::HashSet::new();
        turn.shard.locate(self.behind.take().into_iter().map(|(cell, ())| cell), &mut places)?;
        for place in places.into_iter().map(|place| place as usize) {
            let (key, start) = turn.shard.key(place).clone();
            let closed = self.grid.windows(start).take_while(|window| window.end <= watermark);
            let windows: Vec<(K, Span)> = closed
                .filter(|window| window.end > horizon && window.cells(F::MERGES).contains(&start))
                .map(|window| (key.clone(), window))
                .filter(|window| !noted.contains(window))
                .collect();
            if let Some(cell) = turn.shard.change(place, txid) {
                windows.iter().for_each(|(_, window)| cell.note_correction(window.end));
            }
            if self.check(turn.shard, place, txid, turn.reject) {
                noted.extend(windows.iter().cloned());
                corrected.extend(windows);
            }
        }
        Ok(corrected)
    }

    fn emit_corrections(&mut self, turn: &mut CellTurn<'_, K, F::Value>) -> Result<(), Error> {
        let corrected = self.note_corrections(turn)?;
        let directory = self.directory.borrow();
        for (key, span) in corrected {
            let starts = directory.keys_by_start.range(span.cells(F::MERGES)).map(|(&start, _)| start);
            let cells = panes::read(turn.shard, &key, starts, turn.txid)?;
            let counts = cells.iter().flat_map(|(_, cell)| &cell.corrections);
            let revision = counts.filter(|&&(end, _)| end == span.end).map(|&(_, count)| count).sum();
            match total(&*self.folding, cells.into_iter().map(|(_, cell)| cell.value)) {
                Ok(value) => (turn.out)(Closed { key, window: span.window(), value, revision }),
                Err(overflow) => (turn.reject)(&(key, span.start), overflow.into()),
            }
        }
        Ok(())
    }

    /// The next window to close, or else the next cells to let go. If there is neither, it asks to be woken.
    fn next_job(&mut self, turn: &CellTurn<'_, K, F::Value>) -> Option<Job<K, F::Value>> {
        let mark = self.marks.after(turn.txid);
        let directory = &mut *self.directory.borrow_mut();
        let by_start = &mut directory.keys_by_start;
        let closed = self.closed.max(self.marks.before(turn.txid));
        let next =
            self.grid.next(closed, F::MERGES, |time| by_start.range(time..).next().map(|(&start, _)| start));
        if let Some(span) = next.filter(|span| span.end <= mark.time) {
            self.closed = span.end;
            let panes = by_start.range(span.cells(F::MERGES));
            let task = if panes.clone().nth(1).is_some() {
                Task::Join(span, Groups::default())
            } else {
                Task::Emit(span)
            };
            let cells: Vec<_> =
                panes.flat_map(|(&start, keys)| keys.iter().map(move |key| (key.clone(), start))).collect();
            return Some(Job { cells: cells.into_iter(), task });
        }

        let expiry = by_start.first_key_value().map(|(&start, _)| self.grid.last(start).end + self.retention);
        if expiry.is_some_and(|expiry| expiry <= mark.time) {
            let (start, keys) = by_start.pop_first()?;
            directory.retired.push_back((turn.txid, start));
            directory.refused.retain(|cell| cell.1 > start);
            let cells: Vec<_> = keys.into_iter().map(|key| (key, start)).collect();
            return Some(Job { cells: cells.into_iter(), task: Task::Remove });
        }

        let floor = turn.shard.floor();
        directory.retired.retain(|&(txid, _)| txid > floor);
        mark.wake_for(next.map(|span| span.end).into_iter().chain(expiry).min(), turn.env);
        None
    }
}
