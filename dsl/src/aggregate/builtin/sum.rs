use crate::Value;
use crate::aggregate::Combiner;

/// Adds numbers up. Those narrower than 64 bits are widened to 64, and an overflow is an error.
///
/// Integer sums are exact. A float sum depends on how the tuples were batched, in its last digits.
#[derive(Clone, Copy, Debug, Default)]
pub struct Sum;

/// A number that [`Sum`] can add up.
pub trait Summand {
    /// The type of the sum. Its default is zero.
    type Total: Value + Default;

    /// The number as a sum.
    fn widen(&self) -> Self::Total;

    /// The sum of two sums, or `None` if the type cannot hold it.
    fn checked_add(a: &Self::Total, b: &Self::Total) -> Option<Self::Total>;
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
        anyhow::ensure!(
            T::checked_add(total, part).is_some(),
            "the sum overflows `{}`",
            std::any::type_name::<T::Total>()
        );
        Ok(())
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
        }
    )+};
}

summands!(u64: u8, u16, u32, u64, usize; u64::checked_add);
summands!(i64: i8, i16, i32, i64, isize; i64::checked_add);
summands!(u128: u128; u128::checked_add);
summands!(i128: i128; i128::checked_add);
summands!(f64: f32, f64; |a: f64, b| Some(a + b).filter(|sum: &f64| sum.is_finite()));
