//! Between durable views and streams of insertions and retractions.

use super::aggregate::as_is;
use super::maintain::Recipe;
use super::view::{DurableView, name_view};
use crate::plan::{STREAM_VIEW, Verb};
use crate::{Change, Key, Stream, Value};

impl<K: Key, V: Value> Stream<Change<(K, V)>> {
    /// The rows that have been inserted and not retracted, as a view that is kept in the batch log's store. Its `name`
    /// has up to 30 characters, and views that are joined have the same.
    ///
    /// A stream cannot be scanned, so this view has no version and is never rebuilt. Like a state, it is declared by
    /// its name when it is added, filled from history or dropped.
    ///
    /// Cost: one call for each change. No row is kept until a later verb needs it.
    ///
    /// ```
    /// # use leister::{Change::*, prelude::*, testing::*};
    /// let bids = [vec![Insert(('a', 5)), Insert(('a', 9))], vec![Retract(('a', 9))]];
    /// let best = collect(bids, |bids| bids.into_view("best").max().materialize().new_values_stream())?;
    /// assert_eq!(best, [('a', 9), ('a', 5)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn into_view(self, name: &str) -> DurableView<K, V> {
        let changes = self.per_tuple(Verb::IntoView, |change, out| {
            out.emit(match change {
                Change::Retract((key, value)) => (key, value, -1),
                Change::Insert((key, value)) => (key, value, 1),
            });
        });
        name_view(&changes.source, name);
        DurableView { changes, name: format!("{name}{STREAM_VIEW}").into() }
    }
}

impl<K: Key, V: Value> DurableView<K, V> {
    /// Each batch's net changes, with a key's retractions before its insertions. A rebuild inserts every row, so a sink
    /// of this stream needs a new name and an empty table with each new version.
    ///
    /// Cost: an exchange of every change. No row is kept.
    ///
    /// ```
    /// # use leister::{Change::*, prelude::*, testing::*};
    /// let changes = collect([vec!['a'], vec!['b', 'b']], |letters| {
    ///     let counts = letters.group_by(|letter| *letter).persistent_aggregate("counts", Opaque::memory(), Count);
    ///     let all = counts.durable_view("leader", 1).regroup(|letter, count| ((), (letter, count)));
    ///     all.top(1, |(_, count)| *count).retract_stream().map(|change| change.map(|(_, row)| row))
    /// })?;
    /// assert_eq!(changes, [Insert(('a', 1)), Retract(('a', 1)), Insert(('b', 2))]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn retract_stream(self) -> Stream<Change<(K, V)>> {
        // Its state stays empty. A view with no state at all would be rebuilt at every start, and repeat its rows.
        let pass: Recipe = Box::new(|_, edits, emit| {
            edits.iter().for_each(|edit| emit(edit.row(), edit.diff));
            Ok(())
        });
        let net = self.maintain::<V>(Verb::RetractStream, as_is(), pass).changes;
        let changes = net.per_tuple(Verb::RetractStream, |(key, value, diff), out| {
            for row in std::iter::repeat_n((key, value), diff.unsigned_abs() as usize) {
                out.emit(if diff < 0 { Change::Retract(row) } else { Change::Insert(row) });
            }
        });
        changes.internal()
    }
}
