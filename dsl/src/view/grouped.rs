//! A view with any number of values for each key, and the verbs that take a row at a time.

use std::fmt;

use super::rows::Rows;
use crate::plan::Verb;
use crate::{Key, Value};

/// A view with any number of values for each key, repeats included.
///
/// [`count`](Self::count), [`sum`](Self::sum), [`reduce`](Self::reduce) and [`top`](Self::top) make it a [`View`](super::View).
/// A key leaves that when its last value goes.
#[derive(Clone)]
#[must_use = "a grouped view cannot be read until it is aggregated and materialized"]
pub struct GroupedView<K: Key, V: Value>(pub(super) Rows<K, V>);

impl<K: Key, V: Value> GroupedView<K, V> {
    /// The rows that `keep` accepts.
    ///
    /// Cost: two calls for each change. No row is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let by_parity = sums.regroup(|key, sum| (sum % 2, key));
    ///     let view = by_parity.filter(|_, key| *key != 'b').count();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(1, 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        Self(self.0.flat_map(Verb::Filter, move |key, value| keep(&key, &value).then_some((key, value))))
    }

    /// Gives each row another key and value.
    ///
    /// Cost: two calls for each change. No row is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let by_parity = sums.regroup(|key, sum| (sum % 2, key));
    ///     let view = by_parity.regroup(|parity, key| (parity == 0, key)).count();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(false, 2), (true, 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("group_by", "map"))]
    #[track_caller]
    pub fn regroup<G: Key, W: Value>(
        self,
        function: impl Fn(K, V) -> (G, W) + Send + Sync + 'static,
    ) -> GroupedView<G, W> {
        GroupedView(self.0.flat_map(Verb::Regroup, move |key, value| Some(function(key, value))))
    }

    /// Like [`regroup`](Self::regroup), with any number of rows for each.
    ///
    /// Cost: two calls for each change. No row is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let by_parity = sums.regroup(|key, sum| (sum % 2, key));
    ///     let view = by_parity.flat_map(|parity, key| [(Some(parity), key), (None, key)]).count();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(None, 3), (Some(0), 1), (Some(1), 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map<G: Key, W: Value, I: IntoIterator<Item = (G, W)>>(
        self,
        function: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> GroupedView<G, W> {
        GroupedView(self.0.flat_map(Verb::FlatMap, function))
    }
}

impl<K: Key, V: Value> fmt::Debug for GroupedView<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("GroupedView").field(&self.0.0).finish()
    }
}
