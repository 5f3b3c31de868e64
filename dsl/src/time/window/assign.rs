//! The half of an aligned window that comes before the exchange: it keys each tuple by its cells.

use super::directory::Directory;
use super::grid::{Grid, Span};
use crate::exec::Context;
use crate::grouped::{Feed, KeyedEmitter};
use crate::plan::Port;
use crate::rows::TimeIndex;
use crate::time::late::Late;
use crate::time::progress::ProgressUpdate;
use crate::time::watermark::WatermarkId;
use crate::tuples::Tuples;
use crate::{Error, Key, Value};

/// A key, and the start of a cell.
pub(super) type CellKey<K> = (K, i64);

pub(super) struct AssignCells<K, T> {
    pub grid: Grid,
    pub retention: i64,
    /// A cell is a pane, which windows share, and not a whole window.
    pub shared: bool,
    pub watermark: WatermarkId,
    pub late: Late<(K, T)>,
    pub limits: Port<ProgressUpdate>,
}

/// What holds for all tuples of a pane.
#[derive(Default)]
struct Pane {
    span: Span,
    /// Some of its windows take no more tuples.
    is_late: bool,
    /// The starts of the cells that its tuples go into.
    cells: Vec<i64>,
}

impl Pane {
    /// Moves to the pane of `time`. Windows that end by `horizon` take no more tuples.
    fn enter(&mut self, grid: &Grid, shared: bool, time: i64, horizon: i64) {
        self.span = grid.pane(time);
        self.is_late = self.span.start < horizon && grid.first(time).end <= horizon;
        self.cells.clear();
        if !shared && !grid.tumbles() {
            self.cells
                .extend(grid.windows(time).filter(|window| window.end > horizon).map(|window| window.start));
        } else if !self.is_late || grid.last(time).end > horizon {
            self.cells.push(self.span.start);
        }
    }
}

impl<K: Key, T: Value> Feed<CellKey<K>, T> for AssignCells<K, T> {
    fn feed(&self, cx: &Context, tuples: &mut dyn Tuples, out: &mut KeyedEmitter<CellKey<K>, T>) {
        let horizon = self.watermark.on(cx).horizon(cx.txid(), self.retention);
        let mut pane = Pane::default();
        for (key, (time, tuple)) in tuples.typed::<(K, (i64, T))>().drain(..) {
            if time < pane.span.start || time >= pane.span.end {
                pane.enter(&self.grid, self.shared, time, horizon);
                out.enter_generation(pane.span.start);
            }
            let Some((&last, others)) = pane.cells.split_last() else {
                self.late.emit(cx, time, (key, tuple));
                continue;
            };
            if pane.is_late {
                self.late.emit(cx, time, (key.clone(), tuple.clone()));
            }
            for &start in others {
                out.emit_owned((key.clone(), start), tuple.clone());
            }
            out.emit_owned((key, last), tuple);
        }
    }

    fn finish(&self, cx: &Context, tuples: usize) -> Result<(), Error> {
        send_limit(cx, &self.grid, &self.watermark, self.limits, tuples)
    }
}

/// A window closes on all workers in one batch. So to spread many windows over several batches, each worker says how far
/// the watermark may go.
fn send_limit(
    cx: &Context,
    grid: &Grid,
    watermark: &WatermarkId,
    out: Port<ProgressUpdate>,
    tuples: usize,
) -> Result<(), Error> {
    let Some(state) = cx.plan.nodes[cx.node].uses else { return Ok(()) };
    let budget = TimeIndex::base_budget(cx.resources.bindings[state].cache_bytes) + 2 * tuples;
    let directory = Directory::new(cx, state, cx.read_txid());
    if let Some(limit) = directory.limit(grid, watermark.on(cx).before(cx.txid()), budget)? {
        cx.output(out).emit(ProgressUpdate::Limit(limit));
    }
    Ok(())
}
