use crate::aggregate::{Aggregation, BatchAggregation};
use crate::plan::Verb;
use crate::{GroupedStream, Key, Stream};

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    /// Aggregates each key's tuples in each batch, with a combiner, a reducer or an aggregator. A combiner runs
    /// on each worker first, so only its partial values travel.
    ///
    /// Cost: a combiner sends one value for each key and worker. Anything else sends every tuple. One value for each
    /// key is held for the batch.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let counts = collect([vec!['a', 'a'], vec![], vec!['a']], |all| all.group_by(|&key| key).aggregate(Count))?;
    /// assert_eq!(counts, [('a', 2), ('a', 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: BatchAggregation<T, Kind>, Kind>(self, aggregation: A) -> Stream<(K, A::Output)> {
        aggregation.over_groups(self)
    }

    /// Like [`aggregate`](Self::aggregate), over a part of each tuple.
    ///
    /// Cost: as [`aggregate`](Self::aggregate), and one call for each tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let bytes = collect([[('a', 10_u32), ('a', 5)]], |hits| hits.group_by(|hit| hit.0).aggregate_of(|hit| hit.1, Sum))?;
    /// assert_eq!(bytes, [('a', 15)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate_of<U, F, A, Kind>(self, part: F, aggregation: A) -> Stream<(K, A::Output)>
    where
        U: Send + 'static,
        F: Fn(&T) -> U + Send + Sync + 'static,
        A: BatchAggregation<U, Kind>,
    {
        self.map(move |tuple| part(&tuple)).aggregate(aggregation)
    }

    /// Aggregates each key's tuples within each worker's share of each batch. No tuple moves.
    ///
    /// Cost: one value for each key is held for the batch. No tuple moves.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let shares = collect_with(Config::new().workers(2), [['a'; 4]], |letters| {
    ///     letters.shuffle().group_by(|&letter| letter).partition_aggregate(Count).into_stream()
    /// })?;
    /// assert_eq!(shares, [('a', 2), ('a', 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "partitionAggregate")]
    #[track_caller]
    pub fn partition_aggregate<A: Aggregation<T, Kind>, Kind>(
        self,
        aggregation: A,
    ) -> GroupedStream<K, A::Output> {
        self.into_stream().fold_groups(Verb::PartitionAggregate, aggregation.into_aggregator()).group_by_key()
    }
}
