//! Lets one verb take any of the three kinds. The `Kind` parameter only keeps the blanket impls apart, and is
//! always inferred.

use std::marker::PhantomData;
use std::sync::Arc;

use super::adapters::{Combining, Merging, Partials, Reducing};
use super::traits::{Aggregator, Combiner, Reducer};
use crate::encoding::Encode;
use crate::plan::{Traits, Verb};
use crate::shard::Merge;
use crate::state::{MapState, Slot, StateSpec, persist};
use crate::stream::Exchange;
use crate::{Data, GroupedStream, Key, Stream, Value};

#[doc(hidden)]
pub enum AsCombiner {}
#[doc(hidden)]
pub enum AsReducer {}
#[doc(hidden)]
pub enum AsAggregator {}

/// The kind of a chain, as members join it: a combiner while all of them are.
#[doc(hidden)]
pub trait Marker {
    type And<Other: Marker>: Marker;
    type InChain: Marker;
}

impl Marker for AsCombiner {
    type And<Other: Marker> = Other::InChain;
    type InChain = AsCombiner;
}

impl Marker for AsReducer {
    type And<Other: Marker> = AsAggregator;
    type InChain = AsAggregator;
}

impl Marker for AsAggregator {
    type And<Other: Marker> = AsAggregator;
    type InChain = AsAggregator;
}

mod sealed {
    use super::*;

    pub trait Sealed<T, Kind> {}
    impl<T, C: Combiner<T>> Sealed<T, AsCombiner> for C {}
    impl<T, R: Reducer<T>> Sealed<T, AsReducer> for R {}
    impl<T, A: Aggregator<T>> Sealed<T, AsAggregator> for A {}
}

/// A [`Combiner`], a [`Reducer`] or an [`Aggregator`] of tuples of type `T`.
#[diagnostic::on_unimplemented(message = "`{Self}` is no combiner, reducer or aggregator of `{T}`")]
pub trait Aggregation<T, Kind>: sealed::Sealed<T, Kind> + Sized {
    /// What it emits.
    type Output: Send + 'static;

    #[doc(hidden)]
    type Aggregator: Aggregator<T, Output = Self::Output>;

    #[doc(hidden)]
    fn into_aggregator(self) -> Self::Aggregator;
}

/// An [`Aggregation`] that can span workers: any combiner, or a reducer or aggregator of [`Data`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no combiner, reducer or aggregator of `{T}`",
    note = "tuples travel to a reducer or an aggregator, so there they need `Serialize` and `Deserialize`"
)]
pub trait BatchAggregation<T: Send + 'static, Kind>: Aggregation<T, Kind> {
    #[doc(hidden)]
    #[track_caller]
    fn over_batch(self, stream: Stream<T>) -> Stream<Self::Output>;

    #[doc(hidden)]
    #[track_caller]
    fn over_groups<K: Key>(self, groups: GroupedStream<K, T>) -> Stream<(K, Self::Output)>;
}

/// An [`Aggregation`] whose value can be kept in a state: any combiner, or a reducer of [`Data`].
#[diagnostic::on_unimplemented(
    message = "`{Self}` is no combiner or reducer of `{T}`",
    note = "`Sum`, `Min` and the like take the tuple itself, so `map` it to its number first",
    note = "an `Aggregator` has no value to store; for a keyed state machine, use `persistent_each`"
)]
pub trait PersistentAggregation<T: Send + 'static, Kind>: Aggregation<T, Kind, Output: Value> {
    #[doc(hidden)]
    #[track_caller]
    fn persist_groups<K: Key>(
        self,
        groups: GroupedStream<K, T>,
        name: &str,
        spec: StateSpec,
    ) -> MapState<K, Self::Output>;

    #[doc(hidden)]
    #[track_caller]
    fn persist_batch(self, stream: Stream<T>, name: &str, spec: StateSpec) -> MapState<(), Self::Output> {
        let groups = stream.group_by(|_| ());
        groups.node.lock().internal = true;
        self.persist_groups(groups, name, spec)
    }
}

impl<T, C: Combiner<T>> Aggregation<T, AsCombiner> for C {
    type Output = C::Value;
    type Aggregator = Combining<C>;

    fn into_aggregator(self) -> Combining<C> {
        Combining(Arc::new(self))
    }
}

impl<T, R: Reducer<T>> Aggregation<T, AsReducer> for R {
    type Output = R::Value;
    type Aggregator = Reducing<R>;

    fn into_aggregator(self) -> Reducing<R> {
        Reducing(self)
    }
}

impl<T, A: Aggregator<T>> Aggregation<T, AsAggregator> for A {
    type Output = A::Output;
    type Aggregator = A;

    fn into_aggregator(self) -> A {
        self
    }
}

impl<T: Send + 'static, C: Combiner<T>> BatchAggregation<T, AsCombiner> for C {
    fn over_batch(self, stream: Stream<T>) -> Stream<C::Value> {
        let combiner = Arc::new(self);
        let partials = stream.fold(Verb::Aggregate, Combining(combiner.clone())).internal();
        Merging(combiner, PhantomData).over_batch(partials)
    }

    fn over_groups<K: Key>(self, groups: GroupedStream<K, T>) -> Stream<(K, C::Value)> {
        let combiner = Arc::new(self);
        let partials = groups.exchange_combined(combiner.clone()).into_stream(Verb::Aggregate).internal();
        partials.fold_groups(Verb::Aggregate, Merging(combiner, PhantomData))
    }
}

impl<T: Data, R: Reducer<T>> BatchAggregation<T, AsReducer> for R {
    fn over_batch(self, stream: Stream<T>) -> Stream<R::Value> {
        Reducing(self).over_batch(stream)
    }

    fn over_groups<K: Key>(self, groups: GroupedStream<K, T>) -> Stream<(K, R::Value)> {
        Reducing(self).over_groups(groups)
    }
}

impl<T: Data, A: Aggregator<T>> BatchAggregation<T, AsAggregator> for A {
    fn over_batch(self, stream: Stream<T>) -> Stream<A::Output> {
        stream.gather_batch(Verb::Aggregate, true).fold(Verb::Aggregate, self)
    }

    fn over_groups<K: Key>(self, groups: GroupedStream<K, T>) -> Stream<(K, A::Output)> {
        groups.exchange().into_stream(Verb::Aggregate).internal().fold_groups(Verb::Aggregate, self)
    }
}

impl<T: Send + 'static, C: Combiner<T>> PersistentAggregation<T, AsCombiner> for C {
    fn persist_groups<K: Key>(
        self,
        groups: GroupedStream<K, T>,
        name: &str,
        spec: StateSpec,
    ) -> MapState<K, C::Value> {
        let combiner = Arc::new(self);
        persist_partials(groups.exchange_combined(combiner.clone()), combiner, name, spec)
    }

    /// Unlike a reducer, a combiner writes and emits its value for an empty batch too.
    fn persist_batch(self, stream: Stream<T>, name: &str, spec: StateSpec) -> MapState<(), C::Value> {
        let combiner = Arc::new(self);
        let partials = stream.fold(Verb::PersistentAggregate, Partials(combiner.clone())).internal();
        // However the batch is spread, the partial values add up to the same.
        partials.source.lock().traits = Traits::REPEATABLE;
        let exchange = partials
            .map(|partial| ((), partial))
            .internal()
            .exchange_by_key(Verb::PersistentAggregate, |_| ());
        persist_partials(exchange, combiner, name, spec)
    }
}

#[track_caller]
fn persist_partials<K: Key, T: 'static, C: Combiner<T>>(
    partials: Exchange<(K, C::Value)>,
    combiner: Arc<C>,
    name: &str,
    spec: StateSpec,
) -> MapState<K, C::Value> {
    let merge = Box::new(Merging(combiner.clone(), PhantomData));
    let add = move |slot: &mut Slot<'_, K, C::Value>, part: C::Value| {
        let checked = match slot.get() {
            Some(total) => combiner.check(total, &part),
            None => combiner.check(&combiner.zero(), &part),
        };
        if let Err(cause) = checked {
            return Err(not_added(&part, cause));
        }
        match slot.value_mut() {
            Some(total) => combiner.combine(total, part),
            absent => *absent = Some(part),
        }
        Ok(())
    };
    let state = persist(Verb::PersistentAggregate, partials, name, spec, add);
    state.merged_by(merge);
    state
}

impl<T: Data, R: Reducer<T>> PersistentAggregation<T, AsReducer> for R {
    fn persist_groups<K: Key>(
        self,
        groups: GroupedStream<K, T>,
        name: &str,
        spec: StateSpec,
    ) -> MapState<K, R::Value> {
        let reduce = move |slot: &mut Slot<'_, K, R::Value>, tuple: T| {
            self.reduce(slot.get_or_insert_with(|| self.init()), tuple);
            Ok(())
        };
        persist(Verb::PersistentAggregate, groups.exchange(), name, spec, reduce)
    }
}

fn not_added(part: &dyn Encode, cause: anyhow::Error) -> anyhow::Error {
    let part = part.shown();
    // JSON would show a NaN as null.
    cause.context(format!("{} cannot be added", if part.contains("null") { "a value" } else { &part }))
}

impl<T, C: Combiner<T>> Merge<C::Value> for Merging<C, T> {
    fn merge_values(&self, total: &mut C::Value, part: C::Value) -> anyhow::Result<()> {
        self.0.check(total, &part)?;
        self.0.combine(total, part);
        Ok(())
    }
}
