//! What the reader tells the spout.

use std::sync::Arc;

use leister_core::RowChange;
use leister_database::Layout;

use super::position::{Lsn, Position};

pub(super) enum Event {
    /// The first: where reading starts.
    Started(Position),
    /// The next rows of one table's copy.
    Copied(Vec<Edit>),
    /// The copy of the table with this number is whole.
    CopyEnded(usize),
    Transaction(Vec<Edit>, Lsn),
    /// Nothing else committed before this, and the log has so many more bytes.
    Reached(Lsn, u64),
    /// All that had committed at the start has been sent.
    CaughtUp,
}

/// A change whose rows are still cells.
pub(super) struct Edit {
    pub shape: Arc<Shape>,
    pub change: RowChange<Vec<u8>>,
}

/// The cells of one table's rows, until its columns change.
pub(super) struct Shape {
    /// The table's number in the spout.
    pub table: usize,
    pub layout: Layout,
    /// Where the primary key's cells are.
    pub key: Vec<usize>,
}

impl Edit {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        let rows = match &self.change {
            RowChange::Insert { row, .. } => row.len(),
            RowChange::Update { old, row, .. } => row.len() + old.as_ref().map_or(0, Vec::len),
            RowChange::Delete { old, .. } => old.as_ref().map_or(0, Vec::len),
            RowChange::Truncate => 0,
        };
        size_of::<Self>() + self.change.key().map_or(0, |key| key.len()) + rows
    }
}

pub(super) fn size(edits: &[Edit]) -> usize {
    edits.iter().map(Edit::size).sum()
}
