//! A histogram of numbers rounded to seven significant bits. Rounding works on a float's bits, with no logarithm,
//! so every platform picks the same bucket. The buckets' numbers are part of the stored format.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use smallvec::SmallVec;

use super::Summand;
use crate::aggregate::Combiner;

/// All but the top six bits of the fraction are rounded away.
const DROPPED_BITS: u32 = 52 - 6;
const INFINITE: i32 = (f64::INFINITY.to_bits() >> DROPPED_BITS) as i32;

/// Summarises numbers so that any quantile can be read off: a median, a 99th percentile.
///
/// Each answer is within 0.8% of the true one, always, and integers up to 128 are exact. (Floats nearer to zero
/// than 10⁻³⁰⁷ are coarser.) The result does not depend on order or batching. A NaN is skipped. A value holds at
/// most 64 counters for each doubling that the numbers span: about 1,300 from 1 to a million.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// let latencies = collect([1..=100], |millis| millis.aggregate(ApproxQuantiles))?;
/// assert_eq!(latencies[0].quantile(0.99), Some(99.0));
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias("percentile", "median", "histogram"))]
pub struct ApproxQuantiles;

/// What [`ApproxQuantiles`] keeps.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Distribution {
    /// Each bucket with its count, ascending.
    buckets: SmallVec<[(i32, u64); 1]>,
}

impl Distribution {
    /// How many numbers there were.
    pub fn count(&self) -> u64 {
        self.buckets.iter().fold(0, |sum, bucket| sum.saturating_add(bucket.1))
    }

    /// About the least number that this fraction of all numbers does not exceed: 0 gives the minimum, 0.5 the median
    /// and 1 the maximum. `None` if there were no numbers, or the fraction is not from 0 to 1.
    pub fn quantile(&self, fraction: f64) -> Option<f64> {
        if !(0.0..=1.0).contains(&fraction) {
            return None;
        }
        let count = self.count() as f64;
        let mut seen = 0_u64;
        // Dividing keeps 7 of 100 equal to 0.07, where 0.07 times 100 is just over 7.
        let &(bucket, _) = self.buckets.iter().find(|bucket| {
            seen = seen.saturating_add(bucket.1);
            seen as f64 / count >= fraction
        })?;
        Some(f64::from_bits(u64::from(bucket.unsigned_abs()) << DROPPED_BITS).copysign(bucket.into()))
    }

    /// Adds the numbers of another value, as when a month is put together from its days.
    #[inline]
    pub fn merge(&mut self, other: &Self) {
        for &(bucket, count) in &other.buckets {
            match self.buckets.binary_search_by_key(&bucket, |known| known.0) {
                Ok(place) => self.buckets[place].1 = self.buckets[place].1.saturating_add(count),
                Err(place) => self.buckets.insert(place, (bucket, count)),
            }
        }
    }
}

#[inline]
fn bucket_of(number: f64) -> i32 {
    let rounded = ((number.abs().to_bits() + (1 << (DROPPED_BITS - 1))) >> DROPPED_BITS) as i32;
    let magnitude = rounded.min(INFINITE - i32::from(number.is_finite()));
    if number < 0.0 { -magnitude } else { magnitude }
}

impl<T: Summand> Combiner<T> for ApproxQuantiles {
    type Value = Distribution;

    fn zero(&self) -> Distribution {
        Distribution::default()
    }

    #[inline]
    fn init(&self, tuple: &T) -> Distribution {
        match tuple.to_f64() {
            number if number.is_nan() => Distribution::default(),
            number => Distribution { buckets: SmallVec::from_buf([(bucket_of(number), 1)]) },
        }
    }

    #[inline]
    fn combine(&self, total: &mut Distribution, part: Distribution) {
        total.merge(&part);
    }
}

#[derive(Serialize, Deserialize)]
struct Stored<'a> {
    buckets: Cow<'a, [(i32, u64)]>,
}

impl Serialize for Distribution {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Stored { buckets: Cow::Borrowed(&self.buckets) }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Distribution {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let buckets = Stored::deserialize(deserializer)?.buckets.into_owned();
        let sound = |&(bucket, count): &(i32, u64)| (-INFINITE..=INFINITE).contains(&bucket) && count > 0;
        if !buckets.iter().all(sound) || !buckets.is_sorted_by(|a, b| a.0 < b.0) {
            return Err(de::Error::custom("this is no value of `ApproxQuantiles`"));
        }
        Ok(Self { buckets: buckets.into() })
    }
}
