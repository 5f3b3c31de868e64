use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::{DeserializeSeed, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserializer, Serialize, Serializer};

use super::{
    Aggregation, Append, AsCombiner, BatchAggregation, Combiner, Combining, Marker, NamedMembers, Of,
    PersistentAggregation,
};
use crate::shard::ValueFormat;
use crate::state::{MapState, StateSpec};
use crate::store::Codec;
use crate::{GroupedStream, Key, Stream};

/// Up to eight aggregations of the same tuples, from `chained_agg`.
///
/// It emits a tuple of its members' values, in order; where members emit several or none, every combination.
/// A chain of combiners is a combiner, and can persist.
#[must_use = "end the chain with `chain_end` or `persistent_aggregate`"]
pub struct Chain<S, T, Members, Kind> {
    stream: S,
    members: Members,
    names: Vec<Option<String>>,
    types: PhantomData<fn(T) -> Kind>,
}

impl<T: Send + 'static> Stream<T> {
    /// Starts a [`Chain`] of aggregations over each batch.
    ///
    /// Cost: one pass for all members. If all are combiners, so is the chain.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let totals = collect([[('a', 10_u32), ('b', 5)]], |hits| {
    ///     hits.chained_agg().aggregate(Count).aggregate_of(|hit| hit.1, Sum).chain_end()
    /// })?;
    /// assert_eq!(totals, [(2, 15)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "chainedAgg")]
    pub fn chained_agg(self) -> Chain<Self, T, (), AsCombiner> {
        Chain { stream: self, members: (), names: Vec::new(), types: PhantomData }
    }
}

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    /// Starts a [`Chain`] of aggregations over each key's tuples.
    ///
    /// Cost: one pass for all members. If all are combiners, so is the chain.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let ranges = collect([[('a', 10), ('a', 5)]], |hits| {
    ///     hits.group_by_key().chained_agg().aggregate(Min).aggregate(Max).chain_end()
    /// })?;
    /// assert_eq!(ranges, [('a', (Some(5), Some(10)))]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "chainedAgg")]
    pub fn chained_agg(self) -> Chain<Self, T, (), AsCombiner> {
        Chain { stream: self, members: (), names: Vec::new(), types: PhantomData }
    }
}

impl<S, T, Members, Kind: Marker> Chain<S, T, Members, Kind> {
    /// Adds a combiner, a reducer or an aggregator.
    pub fn aggregate<A, Its>(self, member: A) -> Chain<S, T, Members::Longer, Kind::And<Its>>
    where
        A: Aggregation<T, Its>,
        Its: Marker,
        Members: Append<A::Aggregator>,
    {
        self.append(member.into_aggregator())
    }

    /// Adds a member that sees a part of each tuple.
    pub fn aggregate_of<U, F, A, Its>(
        self,
        part: F,
        member: A,
    ) -> Chain<S, T, Members::Longer, Kind::And<Its>>
    where
        F: Fn(&T) -> U + Send + Sync + 'static,
        A: Aggregation<U, Its>,
        Its: Marker,
        Members: Append<Of<F, A::Aggregator>>,
    {
        self.append(Of(part, member.into_aggregator()))
    }

    /// Names the member that was added last. A chain that persists stores each member under its name, so members
    /// can be added or reordered later; a new one starts from zero.
    pub fn named(mut self, name: &str) -> Self {
        if let Some(last) = self.names.last_mut() {
            *last = Some(name.to_owned());
        }
        self
    }

    fn append<Last, Next>(mut self, last: Last) -> Chain<S, T, Members::Longer, Next>
    where
        Members: Append<Last>,
    {
        self.names.push(None);
        Chain {
            stream: self.stream,
            members: self.members.append(last),
            names: self.names,
            types: PhantomData,
        }
    }
}

impl<T: Send + 'static, Members, Kind> Chain<Stream<T>, T, Members, Kind> {
    /// Runs the chain over each batch as a whole.
    #[doc(alias = "chainEnd")]
    #[track_caller]
    pub fn chain_end(self) -> Stream<Members::Output>
    where
        Members: BatchAggregation<T, Kind>,
    {
        self.members.over_batch(self.stream)
    }

    /// Runs the chain over each worker's share of each batch.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let shares = collect([[1_u32, 2]], |numbers| {
    ///     numbers.chained_agg().aggregate(Count).aggregate(Sum).partition_chain_end()
    /// })?;
    /// assert_eq!(shares, [(2, 3)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn partition_chain_end(self) -> Stream<Members::Output>
    where
        Members: Aggregation<T, Kind>,
    {
        self.stream.partition_aggregate(self.members)
    }
}

impl<K: Key, T: Send + 'static, Members, Kind> Chain<GroupedStream<K, T>, T, Members, Kind> {
    /// Runs the chain over each key's tuples in each batch.
    #[doc(alias = "chainEnd")]
    #[track_caller]
    pub fn chain_end(self) -> Stream<(K, Members::Output)>
    where
        Members: BatchAggregation<T, Kind>,
    {
        self.members.over_groups(self.stream)
    }

    /// Runs the chain over each key's tuples in each worker's share of each batch.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let shares = collect([[('a', 1_u32), ('a', 2)]], |hits| {
    ///     hits.group_by_key().chained_agg().aggregate(Count).aggregate(Sum).partition_chain_end().into_stream()
    /// })?;
    /// assert_eq!(shares, [('a', (2, 3))]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn partition_chain_end(self) -> GroupedStream<K, Members::Output>
    where
        Members: Aggregation<T, Kind>,
    {
        self.stream.partition_aggregate(self.members)
    }
}

impl<T: Send + 'static, Members: Combiner<T, Value: NamedMembers>> Chain<Stream<T>, T, Members, AsCombiner> {
    /// Keeps the members' values over all batches, as one value. Each member must be [`named`](Self::named).
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let totals = collect([[10_u32], [5]], |sizes| {
    ///     let chain = sizes.chained_agg().aggregate(Count).named("hits").aggregate(Sum).named("bytes");
    ///     chain.persistent_aggregate("traffic", Opaque::memory()).new_values_stream()
    /// })?;
    /// assert_eq!(totals, [((), (1, 10)), ((), (2, 15))]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn persistent_aggregate(self, name: &str, spec: StateSpec) -> MapState<(), Members::Value> {
        let members = Arc::new(self.members);
        let state = PersistentAggregation::<T, AsCombiner>::persist_batch(
            Combining(members.clone()),
            self.stream,
            name,
            spec,
        );
        store_by_name(state, members, self.names)
    }
}

impl<K: Key, T: Send + 'static, Members> Chain<GroupedStream<K, T>, T, Members, AsCombiner>
where
    Members: Combiner<T, Value: NamedMembers>,
{
    /// Keeps the members' values for each key over all batches. Each member must be [`named`](Self::named).
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let totals = collect([[('a', 10_u32)], [('a', 5)]], |hits| {
    ///     let chain = hits.group_by_key().chained_agg().aggregate(Count).named("hits").aggregate(Sum).named("bytes");
    ///     chain.persistent_aggregate("traffic", Opaque::memory()).new_values_stream()
    /// })?;
    /// assert_eq!(totals, [('a', (1, 10)), ('a', (2, 15))]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn persistent_aggregate(self, name: &str, spec: StateSpec) -> MapState<K, Members::Value> {
        let members = Arc::new(self.members);
        let state = PersistentAggregation::<T, AsCombiner>::persist_groups(
            Combining(members.clone()),
            self.stream,
            name,
            spec,
        );
        store_by_name(state, members, self.names)
    }
}

fn store_by_name<K: Key, T: 'static, C: Combiner<T, Value: NamedMembers>>(
    state: MapState<K, C::Value>,
    members: Arc<C>,
    names: Vec<Option<String>>,
) -> MapState<K, C::Value> {
    let distinct: std::collections::BTreeSet<_> = names.iter().flatten().collect();
    if distinct.len() < names.len() {
        state
            .node()
            .misuse("each member of a chain that persists needs its own name; add `.named(..)` after it");
    }
    let names = names.into_iter().map(Option::unwrap_or_default).collect();
    state.stored_as(ByName { names, zero: Box::new(move || members.zero()) })
}

struct ByName<V> {
    names: Vec<String>,
    zero: Box<dyn Fn() -> V + Send + Sync>,
}

impl<V: NamedMembers> ValueFormat<V> for ByName<V> {
    fn encode(&self, codec: Codec, value: &V, out: &mut Vec<u8>) -> anyhow::Result<()> {
        codec.encode(&Named(&self.names, value), out)
    }

    fn decode(&self, codec: Codec, bytes: &[u8]) -> anyhow::Result<V> {
        codec.decode_with(self, bytes)
    }
}

struct Named<'a, V>(&'a [String], &'a V);

impl<V: NamedMembers> Serialize for Named<'_, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(Some(self.0.len()))?;
        self.1.write(self.0, &mut map)?;
        map.end()
    }
}

impl<'de, V: NamedMembers> DeserializeSeed<'de> for &ByName<V> {
    type Value = V;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<V, D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de, V: NamedMembers> Visitor<'de> for &ByName<V> {
    type Value = V;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("the named members of a chain")
    }

    fn visit_map<M: MapAccess<'de>>(self, map: M) -> Result<V, M::Error> {
        let mut value = (self.zero)();
        value.read(&self.names, map)?;
        Ok(value)
    }
}

impl<S, T, Members, Kind> fmt::Debug for Chain<S, T, Members, Kind> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Chain").field("names", &self.names).finish_non_exhaustive()
    }
}
