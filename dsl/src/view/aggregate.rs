//! The verbs that make one value of each group.

use std::sync::Arc;

use super::circuit::{Recipe, Reducer};
use super::datum::{Datum, Row};
use super::grouped::GroupedView;
use super::rows::{Rows, as_is};
use super::table::View;
use crate::aggregate::Summand;
use crate::plan::Verb;
use crate::{Error, ErrorKind, Value};

impl<K: Row, V: Value> GroupedView<K, V> {
    /// How many values each key has. A change costs the same however many that is.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.regroup(|key, sum| (sum % 2, key)).count();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(0, 1), (1, 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn count(self) -> View<K, u64> {
        View(self.0.reshape(Verb::Count, |key, _| (key, 1_u8)).sum(Verb::Count))
    }

    /// The sum of each key's values, which are integers: a float cannot be taken back exactly. Those narrower than
    /// 64 bits are widened to 64, and an overflow fails the batch. A change costs the same however many there are.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let view = sums.regroup(|_, sum| ((), sum)).sum();
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [((), 6)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn sum(self) -> View<K, V::Total>
    where
        V: Summand<Total: Into<i128> + TryFrom<i128>>,
    {
        View(self.0.sum(Verb::Sum))
    }

    /// What `function` makes of each key's values, of which it gets at least one, in ascending order. It runs again
    /// on all of them when any changes.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64), ('b', 2), ('c', 3)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum).view();
    ///     let by_parity = sums.regroup(|key, sum| (sum % 2, key));
    ///     let view = by_parity.reduce(|_, keys| keys.iter().copied().collect::<String>());
    ///     view.materialize("view").table_stream().sorted_by(Ord::cmp)
    /// })?;
    /// assert_eq!(rows, [(0, "b".to_owned()), (1, "ac".to_owned())]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn reduce<W: Row>(self, function: impl Fn(&K, &[&V]) -> W + Send + Sync + 'static) -> View<K, W>
    where
        V: Row,
    {
        let function = Arc::new(function);
        let start = move || {
            let function = function.clone();
            let reducer: Reducer = Box::new(move |key, counted| {
                Datum::new(function(key.get(), &copies(counted).collect::<Vec<&V>>()))
            });
            Recipe::Reduce(reducer).start()
        };
        View(self.0.maintain(Verb::Reduce, start, as_is, Datum::cloned))
    }
}

impl<K: Row, V: Value> Rows<K, V> {
    #[track_caller]
    fn sum(self, verb: Verb) -> Rows<K, V::Total>
    where
        V: Summand<Total: Into<i128> + TryFrom<i128>>,
    {
        let widen = |value: V| as_is::<i128>(value.widen().into());
        let narrow = |key, sum: Option<i128>| match sum.and_then(|sum| sum.try_into().ok()) {
            Some(sum) => Ok(Some((key, sum))),
            None => {
                let key = serde_json::to_string(&key).unwrap_or_default();
                let total = std::any::type_name::<V::Total>();
                let message = format!(
                    "the sum for key {key:.200} overflows `{total}`; sum a wider type or larger units"
                );
                Err(Error::new(ErrorKind::Input, message))
            }
        };
        self.maintain(verb, || Recipe::Sum.start(), widen, Datum::cloned)
            .try_flat_map(verb, narrow)
            .internal()
    }
}

/// Each value as often as it is counted.
pub(super) fn copies<'a, V: 'static>(counted: &'a [(&Datum, isize)]) -> impl Iterator<Item = &'a V> {
    counted
        .iter()
        .flat_map(|&(value, copies)| std::iter::repeat_n(value.get(), copies.try_into().expect(IMPURE)))
}

const IMPURE: &str =
    "a function under this view gave two results for one row; make it depend on its arguments alone";
