use std::cmp::Ordering;
use std::ops::Deref;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::Value;
use crate::aggregate::Combiner;

/// The `n` greatest tuples, the greatest first. Of equal ones, the earlier comes first. A NaN is skipped.
///
/// It ranks tuples, and never takes one back. To rank the keys of a state by their changing values, use a view.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// let best = collect([[2, 7, 5]], |scores| scores.aggregate(TopN::new(2)))?;
/// assert_eq!(*best[0], [7, 5]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct TopN {
    n: usize,
}

/// What [`TopN`] keeps: a slice of tuples, which is stored as a list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Top<T>(SmallVec<[T; 1]>);

impl TopN {
    /// Keeps up to `n` tuples.
    pub fn new(n: usize) -> Self {
        Self { n }
    }

    /// Ranks the tuples by a key. Wrap it in [`Reverse`](std::cmp::Reverse) to keep the least.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let slowest = TopN::new(1).by(|request: &(char, f64)| request.1);
    /// let top = collect([[('a', 2.5), ('b', 0.5)]], |requests| requests.aggregate(slowest))?;
    /// assert_eq!(*top[0], [('a', 2.5)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn by<T: Value, K: PartialOrd>(
        self,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> impl Combiner<T, Value = Top<T>> {
        Ranked { n: self.n, rank: move |a: &T, b: &T| key(a).partial_cmp(&key(b)) }
    }

    fn ranked<T: PartialOrd>(self) -> Ranked<impl Fn(&T, &T) -> Option<Ordering>> {
        Ranked { n: self.n, rank: T::partial_cmp }
    }
}

impl<T: Value + PartialOrd> Combiner<T> for TopN {
    type Value = Top<T>;

    fn zero(&self) -> Top<T> {
        Top::default()
    }

    #[inline]
    fn init(&self, tuple: &T) -> Top<T> {
        self.ranked().init(tuple)
    }

    #[inline]
    fn combine(&self, total: &mut Top<T>, part: Top<T>) {
        self.ranked().combine(total, part);
    }
}

struct Ranked<F> {
    n: usize,
    rank: F,
}

impl<T: Value, F: Fn(&T, &T) -> Option<Ordering> + Send + Sync + 'static> Combiner<T> for Ranked<F> {
    type Value = Top<T>;

    fn zero(&self) -> Top<T> {
        Top::default()
    }

    #[inline]
    fn init(&self, tuple: &T) -> Top<T> {
        if self.n == 0 || (self.rank)(tuple, tuple).is_none() {
            return Top::default();
        }
        Top(SmallVec::from_buf([tuple.clone()]))
    }

    #[inline]
    fn combine(&self, Top(total): &mut Top<T>, part: Top<T>) {
        // The value may have been stored with a larger `n`.
        total.truncate(self.n);
        for tuple in part.0 {
            let stays_ahead = |kept: &T| (self.rank)(&tuple, kept) != Some(Ordering::Greater);
            if total.len() == self.n && total.last().is_none_or(stays_ahead) {
                return;
            }
            let place = total.partition_point(stays_ahead);
            total.truncate(self.n - 1);
            total.insert(place, tuple);
        }
    }
}

impl<T> Default for Top<T> {
    fn default() -> Self {
        Self(SmallVec::new())
    }
}

impl<T> Deref for Top<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T> IntoIterator for Top<T> {
    type Item = T;
    type IntoIter = std::vec::IntoIter<T>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_vec().into_iter()
    }
}

impl<T: Serialize> Serialize for Top<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.as_slice().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Top<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Vec::deserialize(deserializer).map(|tuples| Self(tuples.into()))
    }
}
