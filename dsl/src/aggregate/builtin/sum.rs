use crate::Value;
use crate::aggregate::Combiner;

/// Adds numbers up. Those narrower than 64 bits are widened to 64, and an overflow is an error.
///
/// Integer sums are exact, and so are those of `rust_decimal::Decimal`, with the feature `decimal`. A float sum
/// depends on how the tuples were batched, in its last digits; a NaN or an infinity is an error.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// assert_eq!(collect([[200_u8, 100]], |numbers| numbers.aggregate(Sum))?, [300_u64]);
/// assert!(collect([[u64::MAX, 1]], |numbers| numbers.aggregate(Sum)).is_err());
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum;

/// A number that [`Sum`], [`Mean`](super::Mean) and [`ApproxQuantiles`](super::ApproxQuantiles) can take.
pub trait Summand {
    /// The type of the sum. Its default is zero.
    type Total: Summand + Value + Default;

    /// The number as a sum.
    fn widen(&self) -> Self::Total;

    /// The sum of two sums, or `None` if the type cannot hold it.
    fn checked_add(a: &Self::Total, b: &Self::Total) -> Option<Self::Total>;

    /// The number, about, for means and quantiles.
    fn to_f64(&self) -> f64;
}

impl<T: Summand> Combiner<T> for Sum {
    type Value = T::Total;

    fn zero(&self) -> T::Total {
        T::Total::default()
    }

    #[inline]
    fn init(&self, tuple: &T) -> T::Total {
        tuple.widen()
    }

    #[inline]
    fn combine(&self, total: &mut T::Total, part: T::Total) {
        if let Some(sum) = T::checked_add(total, &part) {
            *total = sum;
        }
    }

    #[inline]
    fn check(&self, total: &T::Total, part: &T::Total) -> anyhow::Result<()> {
        if T::checked_add(total, part).is_some() { Ok(()) } else { Err(refusal(total, part)) }
    }
}

#[cold]
fn refusal<S: Summand>(total: &S, part: &S) -> anyhow::Error {
    match [part.to_f64(), total.to_f64()].into_iter().find(|number| !number.is_finite()) {
        Some(number) => anyhow::anyhow!("{number} is not a finite number"),
        None => anyhow::anyhow!("the sum does not fit in `{}`", std::any::type_name::<S>()),
    }
}

macro_rules! summands {
    ($total:ty: $($narrow:ty),+; $add:expr) => {$(
        impl Summand for $narrow {
            type Total = $total;

            #[inline]
            fn widen(&self) -> $total {
                *self as $total
            }

            #[inline]
            fn checked_add(a: &$total, b: &$total) -> Option<$total> {
                $add(*a, *b)
            }

            #[inline]
            fn to_f64(&self) -> f64 {
                *self as f64
            }
        }
    )+};
}

summands!(u64: u8, u16, u32, u64, usize; u64::checked_add);
summands!(i64: i8, i16, i32, i64, isize; i64::checked_add);
summands!(u128: u128; u128::checked_add);
summands!(i128: i128; i128::checked_add);
summands!(f64: f32, f64; |a: f64, b| Some(a + b).filter(|sum: &f64| sum.is_finite()));
