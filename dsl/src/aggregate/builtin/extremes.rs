//! The combiners that keep one tuple.

use std::cmp::Ordering;

use crate::Value;
use crate::aggregate::Combiner;

/// The least tuple, or `None` if there is none. Of equal ones, the last. A NaN is skipped.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// let least = collect([vec![2.5, f64::NAN, 0.5], vec![]], |prices| prices.aggregate(Min))?;
/// assert_eq!(least, [Some(0.5), None]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Min;

/// The greatest tuple, or `None` if there is none. Of equal ones, the last. A NaN is skipped.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// assert_eq!(collect([[2, 7, 5]], |numbers| numbers.aggregate(Max))?, [Some(7)]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Max;

/// The tuple that arrived last, or `None` if there is none. Where tuples come from several partitions or spouts,
/// arrival means little; use [`Latest::by`].
///
/// Serde writes `Some(None)` as `None`, so a state rejects it. If a tuple is itself an `Option`, wrap it: `(tuple,)`.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// assert_eq!(collect([[2, 7, 5]], |numbers| numbers.aggregate(Latest))?, [Some(5)]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct Latest;

impl Min {
    /// The whole tuple whose key is least.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let cheapest = Min::by(|offer: &(char, f64)| offer.1);
    /// assert_eq!(collect([[('a', 2.5), ('b', 0.5)]], |offers| offers.aggregate(cheapest))?, [Some(('b', 0.5))]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "MinWithComparator")]
    pub fn by<T: Value, K: PartialOrd>(
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> impl Combiner<T, Value = Option<T>> {
        Extreme(move |next: &T, best: &T| key(best).partial_cmp(&key(next)))
    }
}

impl Max {
    /// The whole tuple whose key is greatest.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let highest = Max::by(|bid: &(char, f64)| bid.1);
    /// assert_eq!(collect([[('a', 2.5), ('b', 0.5)]], |bids| bids.aggregate(highest))?, [Some(('a', 2.5))]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "MaxWithComparator")]
    pub fn by<T: Value, K: PartialOrd>(
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> impl Combiner<T, Value = Option<T>> {
        Extreme(move |next: &T, best: &T| key(next).partial_cmp(&key(best)))
    }
}

impl Latest {
    /// The tuple with the latest time in it, in whatever order they arrive. Of equal times, the last to arrive.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let newest = Latest::by(|reading: &(u64, char)| reading.0);
    /// assert_eq!(collect([[(20, 'b'), (10, 'a')]], |readings| readings.aggregate(newest))?, [Some((20, 'b'))]);
    /// # anyhow::Ok(())
    /// ```
    pub fn by<T: Value, K: PartialOrd>(
        time: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> impl Combiner<T, Value = Option<T>> {
        Max::by(time)
    }
}

/// Keeps the tuple that its function ranks highest.
struct Extreme<F>(F);

/// A combiner that keeps the last of the tuples that `$rank` puts highest. One that it cannot rank against
/// itself is skipped.
macro_rules! keeps_one {
    (|$this:ident, $next:ident, $best:ident| $rank:expr) => {
        type Value = Option<T>;

        fn zero(&self) -> Option<T> {
            None
        }

        #[inline]
        fn init(&self, tuple: &T) -> Option<T> {
            let $this = self;
            let $next = tuple;
            let $best = tuple;
            $rank.map(|_| tuple.clone())
        }

        #[inline]
        fn combine(&self, total: &mut Option<T>, part: Option<T>) {
            let ($this, Some($next)) = (self, &part) else { return };
            if total.as_ref().is_none_or(|$best| $rank.is_some_and(Ordering::is_ge)) {
                *total = part;
            }
        }
    };
}

impl<T: Value + PartialOrd> Combiner<T> for Min {
    keeps_one!(|_this, next, best| best.partial_cmp(next));
}

impl<T: Value + PartialOrd> Combiner<T> for Max {
    keeps_one!(|_this, next, best| next.partial_cmp(best));
}

impl<T: Value> Combiner<T> for Latest {
    keeps_one!(|_this, _next, _best| Some(Ordering::Equal));
}

impl<T: Value, F: Fn(&T, &T) -> Option<Ordering> + Send + Sync + 'static> Combiner<T> for Extreme<F> {
    keeps_one!(|this, next, best| this.0(next, best));
}
