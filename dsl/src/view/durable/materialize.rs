//! The verbs that end a durable view in a state.

use std::cmp::Reverse;

use super::aggregate::as_is;
use super::maintain::{netted, unpack};
use super::view::{DurableView, adopt, next_state};
use crate::plan::Verb;
use crate::rows::SortKey;
use crate::state::{MapState, Opaque, RowState, persist};
use crate::stream::Exchange;
use crate::{Key, Value};

impl<K: Key, V: Value> DurableView<K, V> {
    /// Keeps the view as a state to query, subscribe to, or stream the changes of. A key may have one value at most. One
    /// whose value stays equal does not count as changed; the rows of a rebuild do.
    ///
    /// Cost: two exchanges of every change, and a record for each key.
    #[track_caller]
    pub fn materialize(self) -> MapState<K, V> {
        let view = self.name.clone();
        let name = next_state(&view, &self.changes);
        let state = persist(
            Verb::Materialize,
            self.net_changes(),
            &name,
            Opaque::with_log(),
            |slot, (value, diff)| {
                match diff {
                    -1 => drop(slot.remove()),
                    1 if slot.get().is_none() => drop(slot.set(value)),
                    _ => anyhow::bail!(
                        "the view has several values for it; aggregate them, or use `materialize_rows`"
                    ),
                }
                Ok(())
            },
        );
        adopt(&view, &state.handle);
        state
    }

    /// Every key by its score, highest first, under the key `()`. The lesser key wins a tie, and a key may have one value
    /// at most. A row's rank is its place, so [`RowRange::skip`](crate::state::RowRange::skip) pages to any depth, and a
    /// new leader rewrites no other row.
    ///
    /// Cost: a row for each key, all on one worker.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let input = TestSpout::<(char, f64)>::new();
    /// let (mut driver, board) = Driver::start(|topology| {
    ///     let by_user = topology.new_stream("sales", input.clone()).group_by_key();
    ///     let spend = by_user.persistent_aggregate("spend", Opaque::memory(), Sum);
    ///     spend.durable_view("board", 1).ranking(|_, spend| *spend)
    /// })?;
    /// driver.feed(&input, [('a', 1.5), ('b', 2.5), ('c', 0.5), ('c', 3.0)])?;
    /// let second_page = driver.range(&board, (), RowRange::all().skip(2).limit(2))?;
    /// assert!(matches!(second_page[..], [((_, 'a'), 1.5)]));
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "leaderboard")]
    #[track_caller]
    pub fn ranking<S: SortKey + Value>(
        self,
        score: impl Fn(&K, &V) -> S + Send + Sync + 'static,
    ) -> RowState<(), (Reverse<S>, K), V>
    where
        K: SortKey,
    {
        self.regroup(move |key, value| ((), ((Reverse(score(&key, &value)), key), value))).materialize_rows()
    }

    #[track_caller]
    fn net_changes(self) -> Exchange<(K, (V, i64))> {
        let net = unpack::<K, V>(
            netted(self.pack(Verb::Materialize, as_is()), Verb::Materialize),
            Verb::Materialize,
        );
        let groups = net
            .group_each_as(Verb::Materialize, |(key, value, diff), out| out.emit_owned(key, (value, diff)));
        groups.node.lock().internal = true;
        groups.exchange()
    }
}

impl<K: Key, R: SortKey + Value, V: Value> DurableView<K, (R, V)> {
    /// Keeps the view as ordered rows under each key. No two values of a key may have the same first half.
    ///
    /// Cost: two exchanges of every change, and a row for each value.
    #[track_caller]
    pub fn materialize_rows(self) -> RowState<K, R, V> {
        let view = self.name.clone();
        let name = next_state(&view, &self.changes);
        let (state, _) = RowState::add::<_, ()>(
            Verb::Materialize,
            self.net_changes(),
            &name,
            Opaque::with_log(),
            |_, rows, ((row, value), diff), _| match diff {
                -1 => drop(rows.remove(&row)),
                1 if rows.get(&row).is_none() => drop(rows.insert(&row, &value)),
                _ => {
                    rows.refuse("the view has several values for one of its rows; make the rows' keys unique")
                }
            },
        );
        adopt(&view, &state.handle);
        state
    }
}
