//! Count windows: a grid over each key's tuples, numbered from 0.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::folding::total;
use super::grid::Grid;
use super::{Closed, Folding, OpenWindows, Parts, Window, Windowed, shape};
use crate::exec::Step;
use crate::state::{Logic, Turn, persist_with};
use crate::time::stream::{post, require_order};
use crate::time::watermark::{Marks, stay};
use crate::{Error, Key, Value};

/// The due time of every record, by which the end of the input finds them.
const AT_THE_END: i64 = i64::MAX - 1;

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    parts: Parts<'_, K, T, F>,
    grid: Grid,
) -> Windowed<K, T, F::Value> {
    let Parts { groups, name, spec, folding, tracker } = parts;
    let shape = shape::<T, F>(&grid);
    let counter = Arc::new(Counter { grid, folding, tuples: PhantomData::<fn(T)> });
    let (for_batches, watermark) = (counter.clone(), tracker.watermark.clone());
    let (state, closed) = persist_with("window", post(groups.stream), name, spec, move |wiring, _| Tallies {
        counter: for_batches.clone(),
        marks: watermark.marks(wiring),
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

    fn add(&self, tally: &mut Tally<F::Value>, time: i64, tuple: T) -> Result<(), Error> {
        let Tally { seen, cells } = tally;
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
        *seen += 1;
        cells.iter_mut().rev().take(if F::MERGES { 1 } else { usize::MAX }).try_for_each(|cell| {
            cell.times.1 = time;
            self.folding.add(&mut cell.value, tuple.clone())
        })
    }

    fn has_just_closed(&self, tally: &Tally<F::Value>) -> bool {
        self.grid.first(tally.seen - 1).end == tally.seen
    }
}

struct Tallies<T, F> {
    counter: Arc<Counter<T, F>>,
    marks: Marks,
}

type CountTurn<'a, K, V> = Turn<'a, K, Tally<V>, Closed<K, V>>;

impl<K: Key, T: Value, F: Folding<T>> Logic<K, Tally<F::Value>, (i64, T), Closed<K, F::Value>>
    for Tallies<T, F>
{
    fn take(&mut self, turn: CountTurn<'_, K, F::Value>, mail: Vec<(K, (i64, T))>) -> Result<(), Error> {
        let Turn { shard, txid, out, reject, .. } = turn;
        for (place, (time, tuple)) in shard.locate_mail(mail, &mut Vec::new())? {
            let record = shard.change(place, txid);
            let tally = record.get_or_insert_with(|| Tally { seen: 0, cells: VecDeque::new() });
            let added = self.counter.add(tally, time, tuple);
            if self.counter.has_just_closed(tally) {
                let (result, next) = (self.counter.next_result(tally), self.counter.grid.first(tally.seen));
                tally.cells.retain(|cell| cell.from >= next.start);
                record.take_if(|tally| tally.cells.is_empty());
                report(shard.key(place), result, out, reject);
            }
            added.unwrap_or_else(|overflow| reject(shard.key(place), overflow.into()));
            shard.set_due(place, txid, Some(AT_THE_END));
        }
        Ok(())
    }

    fn close(&mut self, turn: CountTurn<'_, K, F::Value>) -> Result<Step, Error> {
        let Turn { shard, txid, out, reject, .. } = turn;
        if !self.marks.after(txid).has_ended() {
            return Ok(Step::Done);
        }
        shard.visit_due(txid, AT_THE_END, |shard, place, _| {
            let unreported =
                shard.change(place, txid).take().filter(|tally| !self.counter.has_just_closed(tally));
            report(
                shard.key(place),
                unreported.map_or(Ok(None), |tally| self.counter.next_result(&tally)),
                out,
                reject,
            );
            Ok(())
        })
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
