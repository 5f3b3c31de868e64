//! Where an aligned window's results and refusals go.

use std::sync::Arc;

use leister_core::time::Timestamp;

use super::assign::CellKey;
use super::closed::Closed;
use super::folding::Folding;
use super::grid::Span;
use super::panes::{CellShard, Panes};
use super::windowed::Results;
use crate::exec::Context;
use crate::state::KeyRejects;
use crate::{Error, Key, Txid, Value};

pub(super) struct Output<K, T, F: Folding<T>> {
    pub panes: Arc<Panes<T, F>>,
    pub results: Results<K, F::Value>,
    pub rejects: KeyRejects<K>,
}

fn in_window(start: i64, cause: anyhow::Error) -> anyhow::Error {
    cause.context(format!("the window from {}", Timestamp::from_millis(start)))
}

#[inline]
pub(super) fn row<K, V>(key: K, span: Span, value: V, revision: u32) -> (i64, Closed<K, V>) {
    (span.end - 1, Closed { key, window: span.window(), value, revision })
}

impl<K: Key, T: Value, F: Folding<T>> Output<K, T, F> {
    pub fn reject(&self, cx: &Context, key: &K, start: i64, cause: anyhow::Error) {
        self.rejects.emit(cx, key, in_window(start, cause));
    }

    pub fn refused(&self, cx: &Context, cell: &CellKey<K>, cause: anyhow::Error) {
        self.reject(cx, &cell.0, cell.1, cause);
    }

    pub fn emit(&self, cx: &Context, key: K, span: Span, value: Result<F::Value, Error>, revision: u32) {
        match value {
            Ok(value) => cx.output(self.results.port).emit(row(key, span, value, revision)),
            Err(overflow) => self.reject(cx, &key, span.start, overflow.into()),
        }
    }

    /// Takes back what this batch did to a cell, if the store would refuse it. Returns whether the cell stands.
    pub fn check(&self, cx: &Context, shard: &mut CellShard<K, F::Value>, place: usize, txid: Txid) -> bool {
        let Err(cause) = shard.check(place, txid) else { return true };
        self.refused(cx, shard.key(place), cause);
        false
    }
}
