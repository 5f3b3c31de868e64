//! A view with one value for each key, and the verbs that take a row at a time.

use std::fmt;

use super::grouped::GroupedView;
use super::rows::Rows;
use crate::plan::Verb;
use crate::state::{MapState, derive};
use crate::{Key, Value};

/// A table that follows the states under it, with one value for each key.
///
/// Every verb takes the view and gives a new one. Clone a view to use it twice; its work is still done once.
#[derive(Clone)]
#[must_use = "a view cannot be read until it is materialized"]
pub struct View<K: Key, V: Value>(pub(super) Rows<K, V>);

impl<K: Key, V: Value> View<K, V> {
    /// The rows that `keep` accepts.
    ///
    /// Cost: two calls for each change. No row is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.filter(|_, sum| *sum > 1);
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [('b', 2), ('c', 3)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        Self(self.0.flat_map(Verb::Filter, move |key, value| keep(&key, &value).then_some((key, value))))
    }

    /// Gives each key another value.
    ///
    /// Cost: two calls for each change. No row is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.map(|_, sum| sum * 10);
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [('a', 10), ('b', 20), ('c', 30)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn map<W: Value>(self, function: impl Fn(&K, V) -> W + Send + Sync + 'static) -> View<K, W> {
        View(self.0.flat_map(Verb::Map, move |key, value| {
            let value = function(&key, value);
            Some((key, value))
        }))
    }

    /// Gives each row another key and value. Rows may then share a key.
    ///
    /// Cost: two calls for each change. No row is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.regroup(|_, sum| (sum % 2, sum)).sum();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(0, 2), (1, 4)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "group_by")]
    #[track_caller]
    pub fn regroup<G: Key, W: Value>(
        self,
        function: impl Fn(K, V) -> (G, W) + Send + Sync + 'static,
    ) -> GroupedView<G, W> {
        GroupedView(self.0).regroup(function)
    }

    /// Like [`regroup`](Self::regroup), with any number of rows for each.
    ///
    /// Cost: two calls for each change. No row is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.flat_map(|key, sum| (1..=sum).map(move |level| (level, key))).count();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(1, 3), (2, 2), (3, 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map<G: Key, W: Value, I: IntoIterator<Item = (G, W)>>(
        self,
        function: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> GroupedView<G, W> {
        GroupedView(self.0).flat_map(function)
    }

    /// Keeps the view in the workers' memory, as a state to query, subscribe to, or stream the changes of.
    /// No state or other view may have the same `name`. A key whose value stays equal does not count as changed.
    ///
    /// Nothing is stored. The first batch after a start or a failure rebuilds the view, and queries wait for it.
    ///
    /// Cost: an exchange of every change, and memory for every row.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let changes = collect([[('a', 1_i64)], [('a', 2)], [('a', 9)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     sums.map(|_, sum| sum > 10).materialize("over_budget").new_values_stream()
    /// })?;
    /// assert_eq!(changes, [('a', false), ('a', true)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn materialize(self, name: &str) -> MapState<K, V>
    where
        V: PartialEq,
    {
        derive(Verb::Materialize, self.0.0, name)
    }
}

impl<K: Key, V: Value> From<View<K, V>> for GroupedView<K, V> {
    fn from(view: View<K, V>) -> Self {
        Self(view.0)
    }
}

impl<K: Key, V: Value> fmt::Debug for View<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("View").field(&self.0.0).finish()
    }
}
