//! The verbs that write a [`MapState`] tuple by tuple.

use std::sync::Arc;

use super::{Logic, MapState, Slot, StateSpec, Turn, persist_with};
use crate::aggregate::PersistentAggregation;
use crate::plan::Mail;
use crate::{Data, Emitter, Error, GroupedStream, Key, Stream, Value};

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    /// Keeps a value for each key over all batches, with a combiner or a reducer. `name` ties the state to its
    /// stored data.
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
        let machine = move |slot: &mut Slot<'_, K, V>, tuple: T, out: &mut Emitter<'_, U>| {
            step(&slot.key().clone(), slot, tuple, out);
            Ok(())
        };
        persist("persistent_each", self.post(), name, spec, machine)
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Keeps one value over all batches, with a combiner or a reducer, under the key `()`. Query it with
    /// [`SnapshotGet`](super::SnapshotGet).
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

/// Applies one tuple to its key. An error sets the tuple aside, and must leave the slot as it was.
pub trait Machine<K, V, T, U>:
    Fn(&mut Slot<'_, K, V>, T, &mut Emitter<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static
{
}

impl<K, V, T, U, F> Machine<K, V, T, U> for F where
    F: Fn(&mut Slot<'_, K, V>, T, &mut Emitter<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static
{
}

/// Adds a stored state that `machine` keeps from the mail.
#[track_caller]
pub fn persist<K: Key, V: Value, T: Data, U: Send + 'static>(
    verb: &'static str,
    mail: Mail<(K, T)>,
    name: &str,
    spec: StateSpec,
    machine: impl Machine<K, V, T, U>,
) -> (MapState<K, V>, Stream<U>) {
    let machine = Arc::new(machine);
    persist_with(verb, mail, name, spec, move |_, _| EachTuple {
        machine: machine.clone(),
        places: Vec::new(),
    })
}

struct EachTuple<M> {
    machine: Arc<M>,
    places: Vec<u32>,
}

impl<K: Key, V: Value, T, U, M: Machine<K, V, T, U>> Logic<K, V, T, U> for EachTuple<M> {
    fn take(&mut self, turn: Turn<'_, K, V, U>, mail: Vec<(K, T)>) -> Result<(), Error> {
        let Turn { shard, txid, out, reject, .. } = turn;
        for (place, tuple) in shard.locate_mail(mail, &mut self.places)? {
            if !shard.skips(place, txid) {
                let applied =
                    (self.machine)(&mut Slot::new(shard, place, txid), tuple, &mut Emitter::new(out));
                applied.unwrap_or_else(|cause| reject(shard.key(place), cause));
            }
        }
        Ok(())
    }
}
