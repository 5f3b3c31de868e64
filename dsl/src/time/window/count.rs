//! Count windows: a grid over each key's tuples, numbered from 0.

use std::collections::BTreeSet;
use std::marker::PhantomData;
use std::sync::Arc;
use std::vec::Drain;

use serde::{Deserialize, Serialize};

use super::closed::{Closed, Window};
use super::folding::{Folding, total};
use super::grid::Grid;
use super::open::OpenWindows;
use super::windowed::{Results, WindowSpec, Windowed, shape};
use crate::exec::{Context, Local, Step};
use crate::plan::{Dues, Verb};
use crate::rows::DueStatus;
use crate::shard::Shard;
use crate::state::{KeyRejects, Logic, MapState, Places, Update};
use crate::time::stream::{exchange_pairs, require_order};
use crate::time::watermark::{Tracker, unforced_end};
use crate::tuples::CHUNK;
use crate::{Error, Key, Value};

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    WindowSpec { groups, name, spec, folding, .. }: WindowSpec<'_, K, T, F>,
    grid: Grid,
) -> Windowed<K, T, F::Value> {
    let tracker = Tracker::new(&groups.sources, name);
    let shape = shape(&grid, F::MERGES);
    let counter = Counter { grid, folding, tuples: PhantomData };
    let (state, rejects) = MapState::stored(Verb::Window, exchange_pairs(groups.stream), name, spec);
    let (closed, results) = Results::new(state.node(), &tracker.watermark, 0, false);
    state.keep_with(Tallies { counter: counter.clone(), results, rejects });
    require_order(state.node(), groups.ordered);
    tracker.serve(&state.handle, Dues::Unused, shape, unforced_end());
    let open = OpenWindows::of_records(&state, move |tally, visit| {
        if let Some((window, value)) = counter.next_result(tally)? {
            visit(window, value);
        }
        Ok(())
    });
    closed.with(open, state.node().output().0, state.rejected_stream())
}

#[derive(Clone, Serialize, Deserialize)]
struct Tally<V> {
    /// The number of the next tuple.
    seen: i64,
    /// A combiner's panes, or a reducer's windows, in order. All belong to the next window to close, or to later ones.
    cells: Vec<Cell<V>>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Cell<V> {
    /// The number of the tuple at which it starts.
    from: i64,
    /// The times of its first and last tuples.
    times: (i64, i64),
    value: V,
}

struct Counter<T, F> {
    grid: Grid,
    folding: Arc<F>,
    tuples: PhantomData<fn(T)>,
}

impl<T, F> Clone for Counter<T, F> {
    fn clone(&self) -> Self {
        Self { grid: self.grid.clone(), folding: self.folding.clone(), tuples: PhantomData }
    }
}

type Outcome<V> = Result<Option<(Window, V)>, Error>;

impl<T: Value, F: Folding<T>> Counter<T, F> {
    /// The result so far of the next window to close.
    fn next_result(&self, Tally { cells, .. }: &Tally<F::Value>) -> Outcome<F::Value> {
        let (Some(first), Some(last)) = (cells.first(), cells.last()) else { return Ok(None) };
        let parts = if F::MERGES { cells.len() } else { 1 };
        let value = total(&*self.folding, 0..parts, &|index| &cells[index].value)?;
        Ok(Some((Window::of(first.times.0, last.times.1 + 1), value)))
    }

    /// A tuple that does not fit leaves the tally as it was.
    fn add(&self, Tally { seen, cells }: &mut Tally<F::Value>, time: i64, tuple: T) -> Result<(), Error> {
        let known = cells.len();
        let mut begin = |from| {
            if !matches!(cells.last(), Some(cell) if cell.from >= from) {
                cells.push(Cell { from, times: (time, time), value: self.folding.zero() });
            }
        };
        if F::MERGES {
            begin(self.grid.pane(*seen).start);
        } else {
            for window in self.grid.windows(*seen) {
                begin(window.start);
            }
        }
        let first_open = if F::MERGES { cells.len() - 1 } else { 0 };
        for cell in &mut cells[first_open..] {
            if let Err(overflow) = self.folding.add(&mut cell.value, tuple.clone()) {
                cells.truncate(known);
                return Err(overflow);
            }
            cell.times.1 = time;
        }
        *seen += 1;
        Ok(())
    }

    fn has_just_closed(&self, tally: &Tally<F::Value>) -> bool {
        self.grid.first(tally.seen - 1).end == tally.seen
    }
}

struct Tallies<K, T, F: Folding<T>> {
    counter: Counter<T, F>,
    results: Results<K, F::Value>,
    rejects: KeyRejects<K>,
}

#[derive(Default)]
struct Progress {
    /// The places of the keys that this batch has added to, if early results are read.
    changed: BTreeSet<usize>,
    /// At the end of the input: the keys whose last window is to be emitted, and how many of them are done.
    ending: Local,
}

impl<K: Key, T: Value, F: Folding<T>> Tallies<K, T, F> {
    fn emit_early(&self, cx: &Context, shard: &mut Shard<K, Tally<F::Value>>, place: usize) {
        if let Err(cause) = shard.check(place, cx.txid()) {
            return self.rejects.emit(cx, shard.key(place), cause);
        }
        // An overflow is reported once, when the window closes.
        if let Some(tally) = shard.latest(place).filter(|tally| !self.counter.has_just_closed(tally))
            && let Ok(Some((window, value))) = self.counter.next_result(tally)
        {
            self.results.emit_early(cx, shard.key(place).clone(), window, value);
        }
    }

    fn emit(&self, cx: &Context, key: &K, result: Outcome<F::Value>) {
        match result {
            Ok(Some((window, value))) => {
                // The end of the input closes windows whose last tuple is long past.
                let time =
                    (window.end.as_millis() - 1).max(self.results.onward.watermark.on(cx).before(cx.txid()));
                cx.output(self.results.port)
                    .emit((time, Closed { key: key.clone(), window, value, revision: 0 }));
            }
            Ok(None) => {}
            Err(overflow) => self.rejects.emit(cx, key, overflow.into()),
        }
    }
}

impl<K: Key, T: Value, F: Folding<T>> Logic for Tallies<K, T, F> {
    type Key = K;
    type Value = Tally<F::Value>;
    type Input = (i64, T);

    fn apply(
        &self,
        &mut Update { cx, txid, ref mut local, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Self::Value>,
        tuples: Drain<'_, (K, (i64, T))>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let mut changed = self.results.wants_early(cx).then(|| &mut local.get::<Progress>().changed);
        for (key, (time, tuple)) in tuples {
            let place = places.take();
            let record = shard.change(place, txid);
            let tally = record.get_or_insert_with(|| Tally { seen: 0, cells: Vec::new() });
            if let Err(overflow) = self.counter.add(tally, time, tuple) {
                if tally.cells.is_empty() {
                    *record = None;
                }
                self.rejects.emit(cx, &key, overflow.into());
                continue;
            }
            if !self.counter.has_just_closed(tally) {
                if let Some(changed) = &mut changed {
                    changed.insert(place);
                }
                continue;
            }
            if let Err(cause) = shard.check(place, txid) {
                self.rejects.emit(cx, &key, cause);
                continue;
            }
            let record = shard.change(place, txid);
            let Some(tally) = record else { continue };
            let result = self.counter.next_result(tally);
            let next = self.counter.grid.first(tally.seen);
            tally.cells.drain(..tally.cells.partition_point(|cell| cell.from < next.start));
            if tally.cells.is_empty() {
                *record = None;
            }
            shard.save(place, None);
            self.emit(cx, &key, result);
        }
        Ok(())
    }

    fn close(
        &self,
        &mut Update { cx, txid, ref mut local, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Self::Value>,
    ) -> Result<Step, Error> {
        let Progress { changed, ending } = local.get();
        let changed = std::mem::take(changed);
        if !self.results.onward.watermark.on(cx).after(txid).has_ended() {
            changed.into_iter().for_each(|place| self.emit_early(cx, shard, place));
            return Ok(Step::Done);
        }
        let (keys, done) = ending.get::<(Vec<K>, usize)>();
        if *done == 0 {
            shard.scan(txid, &mut |key, _| keys.push(key.clone()))?;
        }
        let places = shard.locate_keys(CHUNK.min(keys.len() - *done), &|index| &keys[*done + index])?;
        *done += places.len();
        for place in places {
            let place = place as usize;
            if let Err(cause) = shard.check(place, txid) {
                self.rejects.emit(cx, shard.key(place), cause);
            }
            if let Some(tally) = shard.change(place, txid).take()
                && !self.counter.has_just_closed(&tally)
            {
                self.emit(cx, shard.key(place), self.counter.next_result(&tally));
            }
        }
        if *done < keys.len() {
            return Ok(Step::More);
        }
        *keys = Vec::new();
        *done = 0;
        Ok(Step::Done)
    }

    fn sealed(&self, cx: &Context, status: DueStatus) {
        // Windows that are not full wait for the end of the input, and nothing may overtake them.
        self.results.onward.report(cx, DueStatus { next: Some(i64::MAX), ..status });
    }

    fn refused(&self, cx: &Context, key: &K, cause: anyhow::Error) {
        self.rejects.emit(cx, key, cause);
    }

    fn rejected_port(&self) -> usize {
        self.rejects.port()
    }
}
