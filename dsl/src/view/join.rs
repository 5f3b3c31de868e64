//! The verbs that match the rows of two views by key.

use serde::{Deserialize, Serialize};

use super::circuit::Recipe;
use super::datum::{Datum, Row};
use super::grouped::GroupedView;
use super::rows::Rows;
use super::table::View;
use crate::Value;
use crate::plan::Verb;

impl<K: Row, V: Row> View<K, V> {
    /// The keys that both views have, with both values. To join on a part of the value,
    /// [`regroup`](Self::regroup) by it first.
    ///
    /// Cost: memory for every row of both views. A change costs in proportion to the rows that it pairs with.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let large = sums.clone().filter(|_, sum| *sum > 2);
    ///     let view = sums.map(|_, sum| -sum).join(large);
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [('c', (-3, 3))]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn join<W: Row>(self, other: View<K, W>) -> View<K, (V, W)> {
        View(GroupedView(self.0).join(other).0)
    }

    /// Every key of this view, with the other's value if it has one.
    ///
    /// Cost: memory for every row of both views. A change costs in proportion to the rows that it pairs with.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let large = sums.clone().filter(|_, sum| *sum > 2);
    ///     let view = sums.left_join(large);
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [('a', (1, None)), ('b', (2, None)), ('c', (3, Some(3)))]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join<W: Row>(self, other: View<K, W>) -> View<K, (V, Option<W>)> {
        View(GroupedView(self.0).left_join(other).0)
    }
}

impl<K: Row, V: Row> GroupedView<K, V> {
    /// Every pair of a value of this view and one of the other, grouped or not, under the same key.
    ///
    /// Cost: memory for every row of both views. A change costs in proportion to the rows that it pairs with.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let by_parity = sums.regroup(|key, sum| (sum % 2, key));
    ///     let view = by_parity.clone().join(by_parity).count();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(0, 1), (1, 4)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn join<W: Row>(self, other: impl Into<GroupedView<K, W>>) -> GroupedView<K, (V, W)> {
        GroupedView(self.0.pair_up(Verb::Join, other.into().0, false, |pair| {
            let (left, right) = read(pair);
            (left, right.expect("an inner join gives only matches"))
        }))
    }

    /// [`join`](Self::join), and also each value whose key the other view lacks.
    ///
    /// Cost: memory for every row of both views. A change costs in proportion to the rows that it pairs with.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let by_parity = sums.regroup(|key, sum| (sum % 2, key));
    ///     let shared = by_parity.clone().count().filter(|_, count| *count > 1);
    ///     let view = by_parity.left_join(shared).regroup(|_, (key, size)| (size, key)).count();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(None, 1), (Some(2), 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join<W: Row>(self, other: impl Into<GroupedView<K, W>>) -> GroupedView<K, (V, Option<W>)> {
        GroupedView(self.0.pair_up(Verb::LeftJoin, other.into().0, true, read))
    }
}

#[derive(Clone, Serialize, Deserialize)]
enum Side<L, R> {
    Left(L),
    Right(R),
}

impl<K: Row, V: Row> Rows<K, V> {
    #[track_caller]
    fn pair_up<W: Row, P: Value>(
        self,
        verb: Verb,
        other: Rows<K, W>,
        keep_unmatched: bool,
        read: fn(&Datum) -> P,
    ) -> Rows<K, P> {
        let left = self.reshape(verb, |key, value| (key, Side::Left(value)));
        let right = other.reshape(verb, |key, value| (key, Side::Right(value)));
        let erase = |side| match side {
            Side::Left(value) => (0, Datum::new(value)),
            Side::Right(value) => (1, Datum::new(value)),
        };
        Rows(left.0.union(right.0)).internal().maintain(
            verb,
            move || Recipe::Join { keep_unmatched }.start(),
            erase,
            read,
        )
    }
}

fn read<V: Row, W: Row>(pair: &Datum) -> (V, Option<W>) {
    let (left, right): &(Datum, Option<Datum>) = pair.get();
    (left.cloned(), right.as_ref().map(Datum::cloned))
}
