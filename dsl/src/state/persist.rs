//! The verbs that write a [`MapState`] tuple by tuple.

use super::handle::MapState;
use super::machine::persist_each;
use super::slot::Slot;
use crate::aggregate::PersistentAggregation;
use crate::plan::Verb;
use crate::state_spec::StateSpec;
use crate::{Data, Emitter, GroupedStream, Key, Stream, Value};

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    /// Keeps a value for each key over all batches, with a combiner or a reducer. `name` ties the state to its
    /// stored data.
    ///
    /// Cost: a combiner sends one value for each key and worker, and a reducer every tuple. Each key that a batch
    /// changes is written whole, once.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([['a', 'a'], ['b', 'a']], |letters| {
    ///     let counts = letters.group_by(|letter| *letter).persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.new_values_stream()
    /// })?;
    /// assert_eq!(rows, [('a', 2), ('b', 1), ('a', 3)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "persistentAggregate")]
    #[track_caller]
    pub fn persistent_aggregate<A, Kind>(
        self,
        name: &str,
        spec: StateSpec,
        aggregation: A,
    ) -> MapState<K, A::Output>
    where
        A: PersistentAggregation<T, Kind>,
    {
        aggregation.persist_groups(self, name, spec)
    }

    /// A state machine for each key. `step` gets each tuple, in order, with the key's [`Slot`]. Returns the state
    /// and the stream of what `step` emits.
    ///
    /// Cost: an exchange of every tuple. Each key that a batch changes is copied and written whole, once.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rises = collect([[('a', 3), ('a', 5)], [('b', 1), ('a', 9)]], |prices| {
    ///     let (_, rises) = prices.group_by_key().persistent_each("last", Opaque::memory(), |key, last, price, out| {
    ///         out.emit_all(last.set(price).map(|before| (*key, price - before)));
    ///     });
    ///     rises
    /// })?;
    /// assert_eq!(rises, [('a', 2), ('a', 4)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn persistent_each<V: Value, U: Send + 'static>(
        self,
        name: &str,
        spec: StateSpec,
        step: impl Fn(&K, &mut Slot<'_, K, V>, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> (MapState<K, V>, Stream<U>)
    where
        T: Data,
    {
        persist_each(Verb::PersistentEach, self.exchange(), name, spec, move |slot, tuple, out| {
            step(&slot.key().clone(), slot, tuple, &mut Emitter::new(&mut out.outlet()));
            Ok(())
        })
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Keeps one value over all batches, with a combiner or a reducer, under the key `()`. Query it with
    /// [`SnapshotGet`](super::SnapshotGet).
    ///
    /// Cost: a combiner sends one value from each worker, and a reducer every tuple to one worker. The value is
    /// written whole, once in each batch.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let totals = collect([[1_u32, 2], [3, 4]], |numbers| {
    ///     numbers.persistent_aggregate("total", Opaque::memory(), Sum).new_values_stream()
    /// })?;
    /// assert_eq!(totals, [((), 3), ((), 10)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "persistentAggregate")]
    #[track_caller]
    pub fn persistent_aggregate<A, Kind>(
        self,
        name: &str,
        spec: StateSpec,
        aggregation: A,
    ) -> MapState<(), A::Output>
    where
        A: PersistentAggregation<T, Kind>,
    {
        aggregation.persist_batch(self, name, spec)
    }
}
