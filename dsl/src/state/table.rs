//! Keeps a replicated table, to know what each of its changes takes back.

use xxhash_rust::xxh3::xxh3_64;

use super::rows::Rows;
use crate::state_spec::StateSpec;
use crate::{Change, Emitter, RowChange, Stream, Text, Value};

/// Rows are spread over so many keys, so that a truncation can reach them all. Stored data depends on it.
const BUCKETS: u16 = 256;

impl<T: Value> Stream<RowChange<T>> {
    /// Keeps the table's rows in the state `name`, and gives each row that goes and each that comes, in order for each
    /// key. An insertion replaces a row of the same key.
    ///
    /// Cost: an exchange of every change, and a copy of the table in [rows](crate::state::RowState).
    ///
    /// ```
    /// # use leister::{Change, RowChange, prelude::*, testing::*};
    /// let log = [
    ///     RowChange::Insert { key: "7".into(), row: 'a' },
    ///     RowChange::Update { key: "7".into(), old: None, row: 'b' },
    ///     RowChange::Truncate,
    /// ];
    /// let changes = collect([log], |log| log.into_table("letters", Opaque::memory()))?;
    /// assert_eq!(changes, [Change::Insert('a'), Change::Retract('a'), Change::Insert('b'), Change::Retract('b')]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn into_table(self, name: &str, spec: StateSpec) -> Stream<Change<T>> {
        let routed = self.group_each::<u16, Option<(Text, Option<T>)>>(|change, out| {
            let (key, row) = match change {
                RowChange::Insert { key, row } | RowChange::Update { key, row, .. } => (key, Some(row)),
                RowChange::Delete { key, .. } => (key, None),
                RowChange::Truncate => return (0..BUCKETS).for_each(|bucket| out.emit_owned(bucket, None)),
            };
            out.emit_owned(xxh3_64(key.as_bytes()) as u16 % BUCKETS, Some((key, row)));
        });
        routed.persistent_rows(name, spec, |_, rows, edit, out| apply(rows, edit, out)).1
    }
}

/// Sets or removes a key's row, or with no key removes all.
fn apply<T: Value>(
    rows: &mut Rows<'_, (u32, Text), T>,
    edit: Option<(Text, Option<T>)>,
    out: &mut Emitter<'_, Change<T>>,
) {
    let Some((key, row)) = edit else {
        rows.iter().for_each(|(_, old)| out.emit(Change::Retract(old)));
        rows.remove_range(..);
        return;
    };
    // With the length first, rising numbers are in order, and so share pages.
    let key = (key.len() as u32, key);
    if let Some(old) = rows.get(&key) {
        out.emit(Change::Retract(old));
    }
    if let Some(row) = row {
        rows.insert(&key, &row);
        out.emit(Change::Insert(row));
    } else {
        rows.remove(&key);
    }
}
