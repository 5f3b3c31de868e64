use serde::{Deserialize, Serialize};

use super::{Count, Sum, Summand};
use crate::aggregate::Combiner;

/// Averages numbers. It keeps their [`Sum`] and their count, so it is as exact as that sum.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// let means = collect([vec![1_u32, 2], vec![]], |numbers| numbers.aggregate(Mean).map(|all| all.mean()))?;
/// assert_eq!(means, [Some(1.5), None]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Mean;

/// What [`Mean`] keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Average<S> {
    /// The sum of the numbers.
    pub sum: S,
    /// How many there were.
    pub count: u64,
}

impl<S: Summand> Average<S> {
    /// The average of `count` numbers that add up to `sum`, to seed or correct a state with.
    pub fn new(sum: S, count: u64) -> Self {
        Self { sum, count }
    }

    /// The mean, or `None` if there were no numbers.
    pub fn mean(&self) -> Option<f64> {
        (self.count > 0).then(|| self.sum.to_f64() / self.count as f64)
    }
}

impl<T: Summand> Combiner<T> for Mean {
    type Value = Average<T::Total>;

    fn zero(&self) -> Self::Value {
        Average::default()
    }

    #[inline]
    fn init(&self, tuple: &T) -> Self::Value {
        Average { sum: tuple.widen(), count: 1 }
    }

    #[inline]
    fn combine(&self, total: &mut Self::Value, part: Self::Value) {
        Combiner::<T>::combine(&Sum, &mut total.sum, part.sum);
        total.count += part.count;
    }

    #[inline]
    fn check(&self, total: &Self::Value, part: &Self::Value) -> anyhow::Result<()> {
        Combiner::<T>::check(&Sum, &total.sum, &part.sum)?;
        Combiner::<T>::check(&Count, &total.count, &part.count)
    }
}
