//! Count windows: a grid over each key's tuples, numbered from 0.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::folding::total;
use super::grid::Grid;
use super::{Closed, Folding, OpenWindows, Parts, Window, Windowed, shape};
use crate::exec::{CHUNK, Step};
use crate::state::{Logic, Turn, persist_with, shard};
use crate::time::stream::{post, require_order};
use crate::time::watermark::{Marks, stay};
use crate::{Error, Key, Value};

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    parts: Parts<'_, K, T, F>,
    grid: Grid,
) -> Windowed<K, T, F::Value> {
    let Parts { groups, name, spec, folding, tracker } = parts;
    let shape = shape::<T, F>(&grid);
    let counter = Arc::new(Counter { grid, folding, tuples: PhantomData::<fn(T)> });
    let for_batches = counter.clone();
    let watermark = tracker.watermark.clone();
    let (state, closed) = persist_with("window", post(groups.stream), name, spec, move |wiring, id| {
        shard::<K, Tally<F::Value>>(wiring, id).borrow_mut().forgo_agenda();
        Tallies { counter: for_batches.clone(), marks: watermark.marks(wiring), unfinished: None }
    });
    require_order(state.node(), groups.ordered);
    tracker.serve(&state, shape, stay);
    let open =
        OpenWindows::of_records(&state, move |tally| Ok(counter.next_result(tally)?.into_iter().collect()));
    Windowed { open, closed, late: state.node().output(), rejected: state.rejected_stream() }
}

#[derive(Clone, Serialize, Deserialize)]
struct Tally<V> {
    /// The number of the next tuple.
    seen: i64,
    /// A combiner's panes, or a reducer's windows, in order. All belong to the next window to close, or to later ones.
    cells: VecDeque<Cell<V>>,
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

impl<T: Value, F: Folding<T>> Counter<T, F> {
    /// The result so far of the next window to close.
    fn next_result(&self, tally: &Tally<F::Value>) -> Result<Option<(Window, F::Value)>, Error> {
        let (Some(first), Some(last)) = (tally.cells.front(), tally.cells.back()) else { return Ok(None) };
        let parts = tally.cells.iter().take(if F::MERGES { usize::MAX } else { 1 });
        let value = total(&*self.folding, parts.map(|cell| cell.value.clone()))?;
        Ok(Some((Window::of(first.times.0, last.times.1 + 1), value)))
    }

    /// A tuple that does not fit leaves the tally as it was.
    fn add(&self, tally: &mut Tally<F::Value>, time: i64, tuple: T) -> Result<(), Error> {
        let Tally { seen, cells } = tally;
        let known = cells.len();
        let mut begin = |from| {
            if cells.back().is_none_or(|cell| cell.from < from) {
                cells.push_back(Cell { from, times: (time, time), value: self.folding.zero() });
            }
        };
        if F::MERGES {
            begin(self.grid.pane(*seen).start);
        } else {
            self.grid.windows(*seen).for_each(|window| begin(window.start));
        }
        let mut open = cells.iter_mut().rev().take(if F::MERGES { 1 } else { usize::MAX });
        let added = open.try_for_each(|cell| {
            self.folding.add(&mut cell.value, tuple.clone()).map(|()| cell.times.1 = time)
        });
        added.map(|()| *seen += 1).inspect_err(|_| cells.truncate(known))
    }

    fn has_just_closed(&self, tally: &Tally<F::Value>) -> bool {
        self.grid.first(tally.seen - 1).end == tally.seen
    }
}

struct Tallies<K, T, F> {
    counter: Arc<Counter<T, F>>,
    marks: Marks,
    /// At the end of the input, the keys whose last window is still to be emitted.
    unfinished: Option<std::vec::IntoIter<K>>,
}

type CountTurn<'a, K, V> = Turn<'a, K, Tally<V>, Closed<K, V>>;

impl<K: Key, T: Value, F: Folding<T>> Logic<K, Tally<F::Value>, (i64, T), Closed<K, F::Value>>
    for Tallies<K, T, F>
{
    fn take(&mut self, turn: CountTurn<'_, K, F::Value>, mail: Vec<(K, (i64, T))>) -> Result<(), Error> {
        let Turn { shard, txid, out, reject, .. } = turn;
        for (place, (time, tuple)) in shard.locate_mail(mail, &mut Vec::new())? {
            let record = shard.change(place, txid);
            let tally = record.get_or_insert_with(|| Tally { seen: 0, cells: VecDeque::new() });
            if let Err(overflow) = self.counter.add(tally, time, tuple) {
                record.take_if(|tally| tally.cells.is_empty());
                reject(shard.key(place), overflow.into());
                continue;
            }
            if !self.counter.has_just_closed(tally) {
                continue;
            }
            if let Err(cause) = shard.check(place, txid) {
                reject(shard.key(place), cause);
                continue;
            }
            let record = shard.change(place, txid);
            let Some(tally) = record else { continue };
            let result = self.counter.next_result(tally);
            let next = self.counter.grid.first(tally.seen);
            tally.cells.retain(|cell| cell.from >= next.start);
            record.take_if(|tally| tally.cells.is_empty());
            shard.save(place);
            report(shard.key(place), result, out, reject);
        }
        Ok(())
    }

    fn close(&mut self, turn: CountTurn<'_, K, F::Value>) -> Result<Step, Error> {
        let Turn { shard, txid, out, reject, .. } = turn;
        if !self.marks.after(txid).has_ended() {
            return Ok(Step::Done);
        }
        let Some(keys) = &mut self.unfinished else {
            let mut keys = Vec::new();
            shard.scan(txid, &mut |key, _| keys.push(key.clone()))?;
            self.unfinished = Some(keys.into_iter());
            return Ok(Step::More);
        };
        let mut places = Vec::new();
        shard.locate(keys.take(CHUNK), &mut places)?;
        for place in places.into_iter().map(|place| place as usize) {
            shard.check(place, txid).unwrap_or_else(|cause| reject(shard.key(place), cause));
            let unreported =
                shard.change(place, txid).take().filter(|tally| !self.counter.has_just_closed(tally));
            let result = unreported.map_or(Ok(None), |tally| self.counter.next_result(&tally));
            report(shard.key(place), result, out, reject);
        }
        Ok(if self.unfinished.take_if(|keys| keys.len() == 0).is_some() { Step::Done } else { Step::More })
    }
}

fn report<K: Key, V>(
    key: &K,
    result: Result<Option<(Window, V)>, Error>,
    out: &mut dyn FnMut(Closed<K, V>),
    reject: &mut dyn FnMut(&K, anyhow::Error),
) {
    match result {
        Ok(Some((window, value))) => out(Closed { key: key.clone(), window, value, revision: 0 }),
        Ok(None) => {}
        Err(overflow) => reject(key, overflow.into()),
    }
}
