//! The verbs that pick or order the tuples of a batch.

use std::cmp::Ordering;
use std::sync::Arc;

use crate::aggregate::{Aggregator, BatchInfo};
use crate::plan::Verb;
use crate::{Data, Emitter, Key, Stream};

impl<T: Data> Stream<T> {
    /// Each batch's first `n` tuples in the given order, in that order, on one worker. Of equal tuples, the earlier
    /// comes first, so `|_, _| Ordering::Equal` gives the first to arrive.
    ///
    /// Cost: each worker holds up to twice `n` tuples, and sends `n` to one worker.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[2, 7, 5]], |scores| scores.first_n(2, |a, b| b.cmp(a)))?, [7, 5]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("FirstN", "applyAssembly"))]
    #[track_caller]
    pub fn first_n(self, n: usize, order: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> Stream<T> {
        self.select(Verb::FirstN, FirstN { n, order: Arc::new(order) })
    }

    /// Each batch in the given order, on one worker. Equal tuples keep their order.
    ///
    /// Cost: one worker holds and sorts the whole batch.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[7, 2], [5, 1]], |numbers| numbers.sorted_by(Ord::cmp))?, [2, 7, 1, 5]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn sorted_by(self, order: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> Stream<T> {
        self.select(Verb::SortedBy, FirstN { n: usize::MAX, order: Arc::new(order) })
    }

    /// Each batch's tuple with the least key; of several, the last. A NaN is skipped, and an empty batch
    /// gives nothing.
    ///
    /// Cost: one call for each tuple. Each worker sends one tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[('a', 2.5), ('b', 0.5)]], |offers| offers.min_by(|offer| offer.1))?, [('b', 0.5)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("minBy", "min"))]
    #[track_caller]
    pub fn min_by<K: PartialOrd + 'static>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Stream<T> {
        self.select(Verb::MinBy, Best { key: Arc::new(key), end: Ordering::Less })
    }

    /// Each batch's tuple with the greatest key; of several, the last. A NaN is skipped, and an empty batch
    /// gives nothing.
    ///
    /// Cost: one call for each tuple. Each worker sends one tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[('a', 7), ('b', 7), ('c', 1)]], |bids| bids.max_by(|bid| bid.1))?, [('b', 7)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("maxBy", "max"))]
    #[track_caller]
    pub fn max_by<K: PartialOrd + 'static>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Stream<T> {
        self.select(Verb::MaxBy, Best { key: Arc::new(key), end: Ordering::Greater })
    }

    /// Sees one batch only: drops the tuples that equal another in the same batch. To drop repeats across batches,
    /// use `dedup`.
    ///
    /// Cost: a lookup for each tuple, and an exchange and memory for each distinct one.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([vec![7, 8, 7], vec![7]], |ids| ids.distinct())?, [7, 8, 7]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn distinct(self) -> Stream<T>
    where
        T: Key,
    {
        let groups = self.group_each_as(Verb::Distinct, |tuple, out| out.emit_owned(tuple, ()));
        groups.aggregate(crate::aggregate::Count).internal().map(|(tuple, _)| tuple).internal()
    }

    /// Selects on each worker, and then among the workers' selections.
    #[track_caller]
    fn select<A: Aggregator<T, Output = T> + Clone>(self, verb: Verb, selector: A) -> Stream<T> {
        self.fold(verb, selector.clone()).internal().gather_batch(verb, true).fold(verb, selector)
    }
}

type Comparison<T> = Arc<dyn Fn(&T, &T) -> Ordering + Send + Sync>;

struct FirstN<T> {
    n: usize,
    order: Comparison<T>,
}

impl<T> Clone for FirstN<T> {
    fn clone(&self) -> Self {
        Self { n: self.n, order: self.order.clone() }
    }
}

impl<T> FirstN<T> {
    fn cut(&self, tuples: &mut Vec<T>) {
        tuples.sort_by(|a, b| (self.order)(a, b));
        tuples.truncate(self.n);
    }
}

impl<T: Send + 'static> Aggregator<T> for FirstN<T> {
    /// The candidates, and whether the first `n` of them are sorted.
    type State = (Vec<T>, bool);
    type Output = T;

    fn init(&self, _: &BatchInfo) -> Self::State {
        (Vec::new(), false)
    }

    fn aggregate(
        &self,
        (tuples, sorted): &mut Self::State,
        tuple: T,
        _: &mut Emitter<'_, T>,
    ) -> anyhow::Result<()> {
        if self.n == 0 || *sorted && (self.order)(&tuple, &tuples[self.n - 1]).is_ge() {
            return Ok(());
        }
        tuples.push(tuple);
        if tuples.len() >= self.n.saturating_mul(2) {
            self.cut(tuples);
            *sorted = true;
        }
        Ok(())
    }

    fn complete(&self, (mut tuples, _): Self::State, out: &mut Emitter<'_, T>) -> anyhow::Result<()> {
        self.cut(&mut tuples);
        out.emit_all(tuples);
        Ok(())
    }
}

/// Keeps the last of the tuples whose key is furthest towards `end`.
struct Best<F> {
    key: Arc<F>,
    end: Ordering,
}

impl<F> Clone for Best<F> {
    fn clone(&self) -> Self {
        Self { key: self.key.clone(), end: self.end }
    }
}

impl<T: Send + 'static, K: PartialOrd + 'static, F: Fn(&T) -> K + Send + Sync + 'static> Aggregator<T>
    for Best<F>
{
    type State = Option<(K, T)>;
    type Output = T;

    fn init(&self, _: &BatchInfo) -> Self::State {
        None
    }

    fn aggregate(&self, best: &mut Self::State, tuple: T, _: &mut Emitter<'_, T>) -> anyhow::Result<()> {
        let key = (self.key)(&tuple);
        // The first key is compared with itself, which a NaN fails.
        let rival = best.as_ref().map_or(&key, |best| &best.0);
        if key.partial_cmp(rival).is_some_and(|order| order != self.end.reverse()) {
            *best = Some((key, tuple));
        }
        Ok(())
    }

    fn complete(&self, best: Self::State, out: &mut Emitter<'_, T>) -> anyhow::Result<()> {
        out.emit_all(best.map(|best| best.1));
        Ok(())
    }
}
