//! One key's rows, as a user's function sees them.

use std::collections::VecDeque;
use std::fmt;
use std::marker::PhantomData;
use std::ops::{Range, RangeBounds};

use super::row_range::RowRange;
use super::row_reads::decode_entry;
use crate::rows::{RowEncoder, SortKey, Tree, decode_row};
use crate::{Error, Value};

/// The most rows that an iterator reads ahead.
const READ_AHEAD: u64 = 4096;

/// One key's rows in a [`RowState`](super::RowState): a map from `R` to `V`, in the order of `R`.
///
/// Each call costs in proportion to the rows that it touches, and to the logarithm of all the key's rows.
pub struct Rows<'a, R, V> {
    tree: Tree<'a>,
    shared: &'a mut RowContext,
    types: PhantomData<fn() -> (R, V)>,
}

/// What the [`Rows`] of one state and worker share.
#[derive(Default)]
pub(crate) struct RowContext {
    encoder: RowEncoder,
    key: Vec<u8>,
    /// Reads give nothing after it, and the batch fails once the user's function returns.
    pub failure: Option<Error>,
    /// Why rows were not inserted.
    pub refusals: Vec<anyhow::Error>,
}

impl RowContext {
    fn or_fail<T: Default>(&mut self, result: Result<T, Error>) -> T {
        result.unwrap_or_else(|error| {
            self.failure.get_or_insert(error);
            T::default()
        })
    }

    fn set_key(&mut self, row: &impl SortKey) {
        self.key.clear();
        row.write(&mut self.key);
    }
}

impl<'a, R: SortKey, V: Value> Rows<'a, R, V> {
    pub(crate) fn new(tree: Tree<'a>, shared: &'a mut RowContext) -> Self {
        Self { tree, shared, types: PhantomData }
    }

    /// How many rows there are.
    pub fn len(&self) -> usize {
        self.tree.len() as usize
    }

    /// Whether there are none. The key is then not stored.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The value of a row.
    pub fn get(&mut self, row: &R) -> Option<V> {
        self.shared.set_key(row);
        let found = self.tree.get(&self.shared.key).and_then(|value| value.map(decode_row).transpose());
        self.shared.or_fail(found)
    }

    /// Adds a row, or replaces its value. Returns whether it has added one. A row that could never be stored is left
    /// out, and its key goes to the [rejected stream](super::RowState::rejected_stream).
    pub fn insert(&mut self, row: &R, value: &V) -> bool {
        self.shared.set_key(row);
        let RowContext { encoder, key, refusals, .. } = &mut *self.shared;
        let inserted =
            match encoder.encode(&[], value).and_then(|value| self.tree.check(key, value).map(|()| value)) {
                Ok(value) => self.tree.insert(key, value),
                Err(cause) => {
                    refusals.push(cause);
                    Ok(false)
                }
            };
        self.shared.or_fail(inserted)
    }

    /// Removes a row. Returns whether it was there.
    pub fn remove(&mut self, row: &R) -> bool {
        self.shared.set_key(row);
        let removed = self.tree.remove(&self.shared.key);
        self.shared.or_fail(removed)
    }

    /// Removes the rows whose keys are in a range. Returns how many there were.
    pub fn remove_range(&mut self, range: impl RangeBounds<R>) -> usize {
        let ranks = self.ranks(range);
        let removed = self.tree.remove_ranks(ranks.clone()).map(|()| (ranks.end - ranks.start) as usize);
        self.shared.or_fail(removed)
    }

    /// The rows whose keys are in a range, in ascending order. Use `rev` for the other.
    pub fn range(&mut self, range: impl RangeBounds<R>) -> RowIter<'_, 'a, R, V> {
        RowIter { unread: self.ranks(range), rows: self, ends: [VecDeque::new(), VecDeque::new()], step: 1 }
    }

    /// Every row, in ascending order.
    pub fn iter(&mut self) -> RowIter<'_, 'a, R, V> {
        self.range(..)
    }

    #[cfg(feature = "views")]
    pub(crate) fn refuse(&mut self, cause: &'static str) {
        self.shared.refusals.push(anyhow::anyhow!(cause));
    }

    fn ranks(&mut self, range: impl RangeBounds<R>) -> Range<u64> {
        let ranks = RowRange::of(range).bounds.ranks(&mut self.tree);
        self.shared.or_fail(ranks)
    }
}

/// Some of a key's [`Rows`], which it reads as it goes.
#[must_use = "an iterator reads nothing until it is used"]
pub struct RowIter<'r, 'a, R, V> {
    rows: &'r mut Rows<'a, R, V>,
    unread: Range<u64>,
    /// What has been read from the front and from the back, in the order of reading.
    ends: [VecDeque<(R, V)>; 2],
    /// How many rows to read next.
    step: u64,
}

impl<R: SortKey, V: Value> RowIter<'_, '_, R, V> {
    fn take_from(&mut self, back: bool) -> Option<(R, V)> {
        let own = &mut self.ends[usize::from(back)];
        if own.is_empty() {
            let Range { start, end } = self.unread;
            let count = self.step.min(end - start);
            let ranks = if back { end - count..end } else { start..start + count };
            self.unread = if back { start..ranks.start } else { ranks.end..end };
            self.step = READ_AHEAD.min(4 * self.step);
            let read = self.rows.tree.visit(ranks, back, &mut |key, value| {
                own.push_back(decode_entry(key, value)?);
                Ok(())
            });
            if read.is_err() {
                self.unread = 0..0;
            }
            self.rows.shared.or_fail(read);
        }
        own.pop_front().or_else(|| self.ends[usize::from(!back)].pop_back())
    }
}

impl<R: SortKey, V: Value> Iterator for RowIter<'_, '_, R, V> {
    type Item = (R, V);

    fn next(&mut self) -> Option<(R, V)> {
        self.take_from(false)
    }
}

impl<R: SortKey, V: Value> DoubleEndedIterator for RowIter<'_, '_, R, V> {
    fn next_back(&mut self) -> Option<(R, V)> {
        self.take_from(true)
    }
}

impl<R, V> fmt::Debug for Rows<'_, R, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Rows").field("len", &self.tree.len()).finish_non_exhaustive()
    }
}

impl<R, V> fmt::Debug for RowIter<'_, '_, R, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("RowIter").finish_non_exhaustive()
    }
}
