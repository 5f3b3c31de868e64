use serde::{Deserialize, Serialize};

use crate::Text;

/// What has happened to a table that has a primary key, as a database's log tells it.
///
/// `key` is the primary key as text. Several columns have commas between them, and a `\` before each `,` and `\` of
/// their own. An update that changes the key comes as a deletion and an insertion. `old` is the row as it was, if the
/// database logs that. `Stream::into_table` needs no `old` to turn these into [`Change`](crate::Change)s.
///
/// ```
/// use leister::RowChange;
///
/// let change = RowChange::Insert { key: "7".into(), row: "tea" };
/// assert_eq!(change.row(), Some(&"tea"));
/// assert_eq!(change.map(str::len), RowChange::Insert { key: "7".into(), row: 3 });
/// ```
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum RowChange<T> {
    /// A row is new, or was there when the table was copied.
    Insert {
        /// Its primary key.
        key: Text,
        /// The row.
        row: T,
    },
    /// A row has been replaced.
    Update {
        /// Its primary key.
        key: Text,
        /// The row as it was, if that is known.
        old: Option<T>,
        /// The whole row as it is now.
        row: T,
    },
    /// A row is gone.
    Delete {
        /// Its primary key.
        key: Text,
        /// The row as it was, if that is known.
        old: Option<T>,
    },
    /// Every row is gone.
    Truncate,
}

impl<T> RowChange<T> {
    /// The key of the row that has changed, unless all have.
    pub fn key(&self) -> Option<&Text> {
        match self {
            Self::Insert { key, .. } | Self::Update { key, .. } | Self::Delete { key, .. } => Some(key),
            Self::Truncate => None,
        }
    }

    /// The row as it is now, unless it is gone.
    pub fn row(&self) -> Option<&T> {
        match self {
            Self::Insert { row, .. } | Self::Update { row, .. } => Some(row),
            Self::Delete { .. } | Self::Truncate => None,
        }
    }

    /// The same change to other rows.
    pub fn map<U>(self, mut function: impl FnMut(T) -> U) -> RowChange<U> {
        match self {
            Self::Insert { key, row } => RowChange::Insert { key, row: function(row) },
            Self::Update { key, old, row } => {
                RowChange::Update { key, old: old.map(&mut function), row: function(row) }
            }
            Self::Delete { key, old } => RowChange::Delete { key, old: old.map(function) },
            Self::Truncate => RowChange::Truncate,
        }
    }
}
