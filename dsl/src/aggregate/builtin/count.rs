use crate::aggregate::Combiner;

/// Counts tuples, as a `u64`.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// assert_eq!(collect([vec!['a', 'b'], vec![]], |letters| letters.aggregate(Count))?, [2, 0]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Count;

impl<T> Combiner<T> for Count {
    type Value = u64;

    fn zero(&self) -> u64 {
        0
    }

    #[inline]
    fn init(&self, _: &T) -> u64 {
        1
    }

    #[inline]
    fn combine(&self, total: &mut u64, part: u64) {
        *total += part;
    }

    #[inline]
    fn check(&self, total: &u64, part: &u64) -> anyhow::Result<()> {
        Combiner::<u64>::check(&super::Sum, total, part)
    }
}
