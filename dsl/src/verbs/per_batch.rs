use std::cmp::Ordering;
use std::sync::Arc;

use crate::aggregate::{Aggregation, Aggregator, BatchAggregation, BatchInfo};
use crate::exec::Step;
use crate::plan::NodeRole;
use crate::{Data, Emitter, Key, Stream};

impl<T: Send + 'static> Stream<T> {
    /// Aggregates each batch as a whole, with a combiner, a reducer or an aggregator. It runs once per batch, even
    /// an empty one. A combiner runs on each worker first, so only its partial values travel.
    #[track_caller]
    pub fn aggregate<A: BatchAggregation<T, Kind>, Kind>(self, aggregation: A) -> Stream<A::Output> {
        aggregation.over_batch(self)
    }

    /// Like [`aggregate`](Self::aggregate), over a part of each tuple.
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
    #[doc(alias = "partitionAggregate")]
    #[track_caller]
    pub fn partition_aggregate<A: Aggregation<T, Kind>, Kind>(self, aggregation: A) -> Stream<A::Output> {
        self.fold("partition_aggregate", aggregation.into_aggregator())
    }

    #[track_caller]
    pub(crate) fn fold<A: Aggregator<T>>(self, verb: &'static str, aggregator: A) -> Stream<A::Output> {
        let (node, aggregator) = (self.node(verb), Arc::new(aggregator));
        node.build(move |wiring| {
            let (taker, probe) = (aggregator.clone(), wiring.probe());
            let (completer, env, hosts) = (aggregator.clone(), wiring.env(), wiring.hosts());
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

impl<T: Data> Stream<T> {
    /// Each batch's first `n` tuples in the given order, in that order, on one worker. Of equal tuples, the earlier
    /// comes first, so `|_, _| Ordering::Equal` gives the first to arrive.
    #[doc(alias("FirstN", "applyAssembly"))]
    #[track_caller]
    pub fn first_n(self, n: usize, order: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> Stream<T> {
        self.select("first_n", FirstN { n, order: Arc::new(order) })
    }

    /// Each batch in the given order, on one worker. Equal tuples keep their order.
    #[track_caller]
    pub fn sorted_by(self, order: impl Fn(&T, &T) -> Ordering + Send + Sync + 'static) -> Stream<T> {
        self.select("sorted_by", FirstN { n: usize::MAX, order: Arc::new(order) })
    }

    /// Each batch's tuple with the least key; of several, the last. An empty batch gives nothing.
    #[doc(alias("minBy", "min"))]
    #[track_caller]
    pub fn min_by<K: Ord>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Stream<T> {
        self.select("min_by", Best(Arc::new(move |next: &T, best: &T| key(next) <= key(best))))
    }

    /// Each batch's tuple with the greatest key; of several, the last. An empty batch gives nothing.
    #[doc(alias("maxBy", "max"))]
    #[track_caller]
    pub fn max_by<K: Ord>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> Stream<T> {
        self.select("max_by", Best(Arc::new(move |next: &T, best: &T| key(next) >= key(best))))
    }

    /// Sees one batch only: drops the tuples that equal another in the same batch. To drop repeats across batches,
    /// use `dedup`.
    #[track_caller]
    pub fn distinct(self) -> Stream<T>
    where
        T: Key,
    {
        let groups = self.group_each_as("distinct", |tuple, out| out.emit_owned(tuple, ()));
        groups.aggregate(crate::aggregate::Count).hidden().map(|(tuple, _)| tuple).hidden()
    }

    /// Selects on each worker, and then among the workers' selections.
    #[track_caller]
    fn select<A: Aggregator<T, Output = T> + Clone>(self, verb: &'static str, selector: A) -> Stream<T> {
        self.fold(verb, selector.clone()).hidden().gather_batch(verb, NodeRole::Hidden).fold(verb, selector)
    }
}

type Comparison<T, R> = Arc<dyn Fn(&T, &T) -> R + Send + Sync>;

struct FirstN<T> {
    n: usize,
    order: Comparison<T, Ordering>,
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

/// Keeps one tuple. The function says whether the next replaces the best so far.
struct Best<T>(Comparison<T, bool>);

impl<T> Clone for Best<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Send + 'static> Aggregator<T> for Best<T> {
    type State = Option<T>;
    type Output = T;

    fn init(&self, _: &BatchInfo) -> Option<T> {
        None
    }

    fn aggregate(&self, best: &mut Option<T>, tuple: T, _: &mut Emitter<'_, T>) -> anyhow::Result<()> {
        if best.as_ref().is_none_or(|best| self.0(&tuple, best)) {
            *best = Some(tuple);
        }
        Ok(())
    }

    fn complete(&self, best: Option<T>, out: &mut Emitter<'_, T>) -> anyhow::Result<()> {
        out.emit_all(best);
        Ok(())
    }
}
