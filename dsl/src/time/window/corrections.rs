//! Results besides those of closing: corrections to closed windows, and early results of open ones.

use super::directory::Directory;
use super::folding::{Folding, total};
use super::grid::{Grid, Span};
use super::output::Output;
use super::panes::{self, CellShard, Panes};
use crate::encoding::Encode;
use crate::exec::Context;
use crate::store::Codec;
use crate::{Error, Key, Txid, Value};

/// Places, each once.
#[derive(Default)]
pub(super) struct Cells {
    pub places: Vec<usize>,
    known: hashbrown::HashSet<usize>,
}

impl Cells {
    pub fn add(&mut self, place: usize) {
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

impl<K: Key, T: Value, F: Folding<T>> Output<K, T, F> {
    pub fn emit_early(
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
    pub fn emit_corrections(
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
