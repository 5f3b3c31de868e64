use std::collections::HashMap;
use std::hash::Hash;

use serde::{Deserialize, Serialize};

/// A row that is added to a table, or taken back from it. An update is the retraction of the old row, whole, and the
/// insertion of the new one.
///
/// ```
/// use leister::Change;
///
/// assert_eq!(Change::Retract("cat").map(str::len), Change::Retract(3));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Change<T> {
    /// One copy of a row that was inserted goes.
    Retract(T),
    /// One copy of the row comes.
    Insert(T),
}

impl<T> Change<T> {
    /// The row that comes or goes.
    pub fn row(&self) -> &T {
        let (Self::Retract(row) | Self::Insert(row)) = self;
        row
    }

    /// The same change to another row.
    pub fn map<U>(self, function: impl FnOnce(T) -> U) -> Change<U> {
        match self {
            Self::Retract(row) => Change::Retract(function(row)),
            Self::Insert(row) => Change::Insert(function(row)),
        }
    }
}

/// For sinks: the different rows that the changes leave retracted, and those that they leave inserted, each in the
/// order of its last change. So it does not matter whether an update's retraction comes before its insertion.
#[doc(hidden)]
pub fn net_changes<T: Eq + Hash>(changes: Vec<Change<T>>) -> [Vec<T>; 2] {
    let mut sums = HashMap::<T, (usize, i64)>::with_capacity(changes.len());
    for (index, change) in changes.into_iter().enumerate() {
        let (row, diff) = match change {
            Change::Retract(row) => (row, -1),
            Change::Insert(row) => (row, 1),
        };
        let sum = sums.entry(row).or_default();
        *sum = (index, sum.1 + diff);
    }
    let mut rows: Vec<_> = sums.into_iter().filter(|(_, (_, sum))| *sum != 0).collect();
    rows.sort_unstable_by_key(|(_, (index, _))| *index);
    let mut net = [Vec::new(), Vec::new()];
    rows.into_iter().for_each(|(row, (_, sum))| net[usize::from(sum > 0)].push(row));
    net
}
