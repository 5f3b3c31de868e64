use std::sync::Arc;

use crate::aggregate::{Aggregation, Aggregator, BatchAggregation, BatchInfo};
use crate::exec::Step;
use crate::{Emitter, Stream};

impl<T: Send + 'static> Stream<T> {
    /// Aggregates each batch as a whole, with a combiner, a reducer or an aggregator. It runs once per batch, even
    /// an empty one. A combiner runs on each worker first, so only its partial values travel.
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
        self.map(move |tuple| part(&tuple)).hidden().aggregate(aggregation)
    }

    /// Aggregates each worker's share of each batch, even an empty share. No tuple moves.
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
        self.fold("partition_aggregate", aggregation.into_aggregator())
    }

    #[track_caller]
    pub(crate) fn fold<A: Aggregator<T>>(self, verb: &'static str, aggregator: A) -> Stream<A::Output> {
        let node = self.node(verb);
        let aggregator = Arc::new(aggregator);
        node.build(move |wiring| {
            let taker = aggregator.clone();
            let probe = wiring.probe();
            let completer = aggregator.clone();
            let env = wiring.env();
            let hosts = wiring.hosts();
            let held = (None::<A::State>, wiring.output::<A::Output>(0));
            wiring.gather(
                held,
                move |(state, out), tuple| {
                    let state = state.get_or_insert_with(|| taker.init(&BatchInfo::of(&probe.env)));
                    let taken = taker.aggregate(state, tuple, &mut Emitter::new(&mut **out));
                    taken.unwrap_or_else(|error| probe.fail(error));
                },
                move |(state, out)| {
                    if state.is_some() || env.hosts(hosts).contains(&env.site.worker) {
                        let state = state.take().unwrap_or_else(|| completer.init(&BatchInfo::of(&env)));
                        completer.complete(state, &mut Emitter::new(&mut **out))?;
                    }
                    Ok(Step::Done)
                },
            );
        });
        node.output()
    }
}
