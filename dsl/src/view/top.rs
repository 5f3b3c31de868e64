//! The verbs that keep the best rows.

use std::cmp::Reverse;

use serde::{Deserialize, Serialize};

use super::aggregate::copies;
use super::circuit::{Maintainer, Reducer};
use super::datum::{Datum, Row};
use super::grouped::GroupedView;
use super::leaders::Leaders;
use super::rows::as_is;
use super::table::View;
use crate::plan::Verb;

/// A value and its place in a [`View::top`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Ranked<V> {
    /// From 1, for the highest score. No two keys of a group share a rank.
    pub rank: usize,
    /// The key's value.
    pub value: V,
}

impl<K: Row, V: Row> View<K, V> {
    /// The `n` keys with the highest scores, each with its rank. The lesser key wins a tie; for the lowest scores,
    /// wrap them in [`Reverse`]. The cost of a change grows with `n`, and hardly with the number of keys.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.top(2, |_, sum| *sum).map(|_, ranked| ranked.rank);
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [('b', 2), ('c', 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn top<S: Row>(
        self,
        n: usize,
        score: impl Fn(&K, &V) -> S + Send + Sync + 'static,
    ) -> View<K, Ranked<V>> {
        self.top_per_group(n, |_, _| (), score)
    }

    /// Like [`top`](Self::top), within each group that `group` names. To look a group's whole list up by the
    /// group, use [`GroupedView::top`].
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.top_per_group(1, |_, sum| sum % 2, |_, sum| *sum).map(|_, ranked| ranked.rank);
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [('b', 1), ('c', 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn top_per_group<G: Row, S: Row>(
        self,
        n: usize,
        group: impl Fn(&K, &V) -> G + Send + Sync + 'static,
        score: impl Fn(&K, &V) -> S + Send + Sync + 'static,
    ) -> View<K, Ranked<V>> {
        let grouped =
            GroupedView(self.0.reshape(Verb::Top, move |key, value| (group(&key, &value), (key, value))));
        let lists = grouped.top(n, move |(key, value)| score(key, value));
        let ranks =
            |_, list: Vec<(K, V)>| (1..).zip(list).map(|(rank, (key, value))| (key, Ranked { rank, value }));
        View(lists.0.flat_map(Verb::Top, ranks).internal())
    }
}

impl<K: Row, V: Row> GroupedView<K, V> {
    /// Each key's `n` values with the highest scores, best first. The lesser value wins a tie. The cost of a change
    /// grows with `n`, and hardly with the number of values.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3), ('d', 5)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.regroup(|_, sum| (sum % 2, sum)).top(2, |sum| *sum);
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(0, vec![2]), (1, vec![5, 3])]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn top<S: Row>(self, n: usize, score: impl Fn(&V) -> S + Send + Sync + 'static) -> View<K, Vec<V>> {
        let scored = self.0.reshape(Verb::Top, move |key, value| (key, (Reverse(score(&value)), value)));
        if n == 0 {
            scored.0.clone().node(Verb::Top).misuse("it keeps no rows; ask for at least 1");
        }
        let start = move || -> Box<dyn Maintainer> {
            let list: Reducer = Box::new(move |_, leaders| {
                let best = copies(leaders).take(n).map(|(_, value): &(Reverse<S>, V)| value.clone());
                Datum::new(best.collect::<Vec<V>>())
            });
            Box::new(Leaders::new(n, list))
        };
        View(scored.maintain(Verb::Top, start, as_is, Datum::cloned))
    }
}
