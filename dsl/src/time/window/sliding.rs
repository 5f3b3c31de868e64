//! The rows of a sliding window, once the stacks hold its panes.

use std::collections::BTreeMap;

use super::directory::Directory;
use super::folding::{Folding, total};
use super::grid::Span;
use super::output::{Output, row};
use super::panes::{self, CellShard};
use super::two_stacks::TwoStacks;
use crate::exec::Context;
use crate::keys::Groups;
use crate::tuples::CHUNK;
use crate::{Error, Key, Txid, Value};

pub(super) struct SlidingWindow<'a, K, V> {
    pub span: Span,
    pub directory: &'a Directory,
    pub keys: &'a Groups<K, ()>,
    pub in_memory: &'a BTreeMap<i64, Vec<(u32, V)>>,
    pub stacks: &'a TwoStacks<V>,
}

impl<K: Key, V: Value> SlidingWindow<'_, K, V> {
    /// The values of one key's cells in order, given the window's starts.
    fn cells(
        &self,
        shard: &mut CellShard<K, V>,
        txid: Txid,
        number: u32,
        starts: &[i64],
    ) -> Result<Vec<V>, Error> {
        let mut stored = starts.to_vec();
        let mut cells = panes::read(shard, self.keys.key(number), &mut stored, txid)?.into_iter();
        let mut stored = stored.iter().peekable();
        let mut values = Vec::new();
        for start in starts {
            if stored.next_if_eq(&start).is_some() {
                values.extend(cells.next().map(|cell| cell.value));
            } else if let Some(pane) =
                self.in_memory.get(start).filter(|_| self.directory.is_transient(*start))
            {
                values.extend(pane.iter().find(|cell| cell.0 == number).map(|cell| cell.1.clone()));
            }
        }
        Ok(values)
    }
}

impl<K: Key, T: Value, F: Folding<T>> Output<K, T, F> {
    /// Emits the window for some of its keys.
    pub fn emit_totals(
        &self,
        cx: &Context,
        (shard, txid): (&mut CellShard<K, F::Value>, Txid),
        window: &SlidingWindow<'_, K, F::Value>,
        first: usize,
    ) -> Result<(), Error> {
        let &SlidingWindow { span, directory, keys, stacks, .. } = window;
        let folding = &*self.panes.folding;
        let merge = &|total: &mut _, later| folding.merge(total, later);
        let mut starts = Vec::new();
        let mut out = cx.output(self.results.port);
        for &number in stacks.live[first..].iter().take(CHUNK) {
            let key = keys.key(number);
            if !stacks.is_stale(number) {
                match stacks.total(number, merge) {
                    None => continue,
                    Some(Ok(sum)) => {
                        out.emit(row(key.clone(), span, sum, 0));
                        continue;
                    }
                    // The later panes can overflow by themselves, and yet fit after the earlier.
                    Some(Err(())) => {}
                }
            }
            if starts.is_empty() {
                starts = directory.starts_in(span.cells(true))?;
            }
            let cells = window.cells(shard, txid, number, &starts)?;
            match total(folding, 0..cells.len(), &|index| &cells[index]) {
                _ if cells.is_empty() => {}
                Ok(sum) => out.emit(row(key.clone(), span, sum, 0)),
                Err(overflow) => self.reject(cx, key, span.start, overflow.into()),
            }
        }
        Ok(())
    }
}
