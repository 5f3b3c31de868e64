use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Range, RangeBounds};

use serde::{Deserialize, Serialize};

use crate::Error;
use crate::rows::{SortKey, Tree};

/// Which of a key's rows to read, by their keys of type `R`.
///
/// ```
/// use leister::state::RowRange;
///
/// // The ten newest rows before number 500, newest first.
/// let page = RowRange::of(..500_u64).reversed().limit(10);
/// ```
#[must_use]
pub struct RowRange<R> {
    pub(crate) bounds: Bounds,
    rows: PhantomData<fn(R)>,
}

/// A [`RowRange`] without its type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Bounds {
    #[serde(with = "serde_bytes")]
    from: Vec<u8>,
    /// Not included.
    #[serde(with = "serde_bytes")]
    to: Option<Vec<u8>>,
    pub reversed: bool,
    skip: u64,
    limit: u64,
}

impl<R: SortKey> RowRange<R> {
    /// Every row, in ascending order.
    pub fn all() -> Self {
        Self::of(..)
    }

    /// The rows whose keys are in a range, such as `5..10` or `..=last`, in ascending order.
    pub fn of(range: impl RangeBounds<R>) -> Self {
        // No key's bytes begin another's, so adding a byte passes that key and no other.
        let bytes = |key: &R, past: bool| {
            let mut bytes = Vec::new();
            key.write(&mut bytes);
            bytes.extend(past.then_some(0));
            bytes
        };
        let from = match range.start_bound() {
            Bound::Included(key) => bytes(key, false),
            Bound::Excluded(key) => bytes(key, true),
            Bound::Unbounded => Vec::new(),
        };
        let to = match range.end_bound() {
            Bound::Included(key) => Some(bytes(key, true)),
            Bound::Excluded(key) => Some(bytes(key, false)),
            Bound::Unbounded => None,
        };
        Self { bounds: Bounds { from, to, reversed: false, skip: 0, limit: u64::MAX }, rows: PhantomData }
    }

    /// Reads from the greatest key down.
    pub fn reversed(mut self) -> Self {
        self.bounds.reversed = true;
        self
    }

    /// Leaves out the first rows that would be read. They are not read, so any number is as quick.
    pub fn skip(mut self, rows: usize) -> Self {
        self.bounds.skip = rows as u64;
        self
    }

    /// Reads at most so many rows.
    pub fn limit(mut self, rows: usize) -> Self {
        self.bounds.limit = rows as u64;
        self
    }
}

impl Bounds {
    pub fn ranks(&self, tree: &mut Tree<'_>) -> Result<Range<u64>, Error> {
        let start = if self.from.is_empty() { 0 } else { tree.rank(&self.from)? };
        let end = self.to.as_ref().map_or(Ok(tree.len()), |to| tree.rank(to))?.max(start);
        let skipped = self.skip.min(end - start);
        let count = self.limit.min(end - start - skipped);
        let first = if self.reversed { end - skipped - count } else { start + skipped };
        Ok(first..first + count)
    }
}

impl<R> Clone for RowRange<R> {
    fn clone(&self) -> Self {
        Self { bounds: self.bounds.clone(), rows: PhantomData }
    }
}

impl<R> fmt::Debug for RowRange<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RowRange").field(&self.bounds).finish()
    }
}
