use crate::Stream;
use crate::aggregate::{Aggregation, BatchAggregation};
use crate::plan::Verb;

impl<T: Send + 'static> Stream<T> {
    /// Aggregates each batch as a whole, with a combiner, a reducer or an aggregator. It runs once per batch, even
    /// an empty one. A combiner runs on each worker first, so only its partial values travel.
    ///
    /// Cost: a combiner sends one value from each worker. Anything else sends every tuple to one worker.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([vec![1_u32, 2], vec![], vec![4]], |numbers| numbers.aggregate(Sum))?, [3, 0, 4]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: BatchAggregation<T, Kind>, Kind>(self, aggregation: A) -> Stream<A::Output> {
        aggregation.over_batch(self)
    }

    /// Like [`aggregate`](Self::aggregate), over a part of each tuple.
    ///
    /// Cost: as [`aggregate`](Self::aggregate), and one call for each tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([["ox", "cat"]], |words| words.aggregate_of(|word| word.len(), Sum))?, [5]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate_of<U, F, A, Kind>(self, part: F, aggregation: A) -> Stream<A::Output>
    where
        U: Send + 'static,
        F: Fn(&T) -> U + Send + Sync + 'static,
        A: BatchAggregation<U, Kind>,
    {
        self.map(move |tuple| part(&tuple)).internal().aggregate(aggregation)
    }

    /// Aggregates each worker's share of each batch, even an empty share. No tuple moves.
    ///
    /// Cost: one call for each tuple. No tuple moves.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let counts = collect_with(Config::new().workers(2), [0..6], |all| all.shuffle().partition_aggregate(Count))?;
    /// assert_eq!(counts, [3, 3]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "partitionAggregate")]
    #[track_caller]
    pub fn partition_aggregate<A: Aggregation<T, Kind>, Kind>(self, aggregation: A) -> Stream<A::Output> {
        self.fold(Verb::PartitionAggregate, aggregation.into_aggregator())
    }
}
