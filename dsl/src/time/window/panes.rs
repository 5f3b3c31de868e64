//! How tumbling, sliding and calendar windows are stored and read.
//!
//! Each key has a record, a *cell*, for each pane in which it has tuples, so a tuple rewrites only its own pane. A
//! reducer cannot join panes, so its cells are whole windows. All cells of a key live on the key's worker.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::assign::CellKey;
use super::closed::Window;
use super::directory::Directory;
use super::folding::{Folding, total};
use super::grid::{Grid, Span};
use super::open::View;
use crate::exec::Context;
use crate::ids::StateId;
use crate::keys::Groups;
use crate::shard::{Merge, Shard};
use crate::time::watermark::WatermarkId;
use crate::{Error, Key, Txid, Value};

/// Before every tuple, and far from an overflow.
const EARLIEST: i64 = i64::MIN / 2;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Cell<V> {
    pub value: V,
    /// How many corrections this cell has caused, by the window's end. A window's revision is the sum over its cells.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub corrections: Vec<(i64, u32)>,
}

pub(super) type CellShard<K, V> = Shard<CellKey<K>, Cell<V>>;

/// One aligned window's state, for both its batches and its queries.
pub(super) struct Panes<T, F> {
    pub state: StateId,
    pub grid: Grid,
    pub retention: i64,
    pub watermark: WatermarkId,
    pub folding: Arc<F>,
    pub tuples: PhantomData<fn(T)>,
}

impl<T, F: Folding<T>> Panes<T, F> {
    /// Shows each open window to `visit`. `starts` are those of one key's cells, in order.
    fn open_windows<'a>(
        &self,
        closed: i64,
        starts: &[i64],
        value: &dyn Fn(usize) -> &'a F::Value,
        visit: &mut dyn FnMut(Window, F::Value),
    ) -> Result<(), Error> {
        for (span, cells) in windows_over(&self.grid, F::MERGES, closed, starts) {
            visit(span.window(), total(&*self.folding, cells, value)?);
        }
        Ok(())
    }
}

/// Those of a key's cells with these starts that exist as of a batch. Only their starts stay in the list.
pub(super) fn read<K: Key, V: Value>(
    shard: &mut CellShard<K, V>,
    key: &K,
    starts: &mut Vec<i64>,
    txid: Txid,
) -> Result<Vec<Cell<V>>, Error> {
    let mut keys = Vec::new();
    for start in starts.drain(..) {
        keys.push((key.clone(), start));
    }
    let mut cells = Vec::new();
    let mut found = shard.get(keys.len(), &|index| &keys[index], txid)?;
    for index in 0..keys.len() {
        if let Some(cell) = found[index].take() {
            starts.push(keys[index].1);
            cells.push(cell);
        }
    }
    Ok(cells)
}

/// The windows that end after `closed` and have some of these cells, with the indexes of those.
fn windows_over(grid: &Grid, shared: bool, mut closed: i64, starts: &[i64]) -> Vec<(Span, Range<usize>)> {
    let index_from = |time: i64| starts.partition_point(|&start| start < time);
    let mut windows = Vec::new();
    while let Some(span) = grid.next(closed, shared, |time| starts.get(index_from(time)).copied()) {
        windows.push((span, index_from(span.start)..index_from(span.cells(shared).end)));
        closed = span.end;
    }
    windows
}

/// Sorts one key's starts, which come with the indexes of their cells.
fn sort_starts(cells: &mut [(i64, usize)]) -> Vec<i64> {
    cells.sort_unstable();
    cells.iter().map(|&(start, _)| start).collect()
}

impl<K: Key, T: 'static, F: Folding<T>> View<K, F::Value> for Panes<T, F> {
    fn get(&self, cx: &Context, key: &K) -> Result<Vec<(Window, F::Value)>, Error> {
        let txid = cx.read_txid();
        let shard = cx.shard(self.state);
        let shard = &mut *shard.typed();
        let closed = self.watermark.on(cx).after(txid).time;
        let mut starts = Directory::new(cx, self.state, txid)
            .starts_in(self.grid.first(closed.max(EARLIEST)).start..i64::MAX)?;
        let cells = read(shard, key, &mut starts, txid)?;
        let mut open = Vec::new();
        self.open_windows(closed, &starts, &|index| &cells[index].value, &mut |window, value| {
            open.push((window, value))
        })?;
        Ok(open)
    }

    fn scan(&self, cx: &Context, visit: &mut dyn FnMut(&K, Window, F::Value)) -> Result<(), Error> {
        let txid = cx.read_txid();
        let mut values = Vec::new();
        let mut by_key = Groups::<K, Vec<(i64, usize)>>::default();
        cx.shard(self.state).typed::<CellKey<K>, Cell<F::Value>>().scan(
            txid,
            &mut |(key, start), cell| {
                by_key.entry(key.clone(), Vec::new).1.push((*start, values.len()));
                values.push(cell.value.clone());
            },
        )?;
        let closed = self.watermark.on(cx).after(txid).time;
        for (key, cells) in &mut by_key.take() {
            let starts = sort_starts(cells);
            self.open_windows(closed, &starts, &|index| &values[cells[index].1], &mut |window, value| {
                visit(key, window, value)
            })?;
        }
        Ok(())
    }
}

impl<T, F: Folding<T>> Merge<Cell<F::Value>> for Arc<Panes<T, F>> {
    fn merge_values(&self, cell: &mut Cell<F::Value>, mut other: Cell<F::Value>) -> anyhow::Result<()> {
        cell.corrections.append(&mut other.corrections);
        Ok(self.folding.merge(&mut cell.value, other.value)?)
    }
}
