//! Reading a [`MapState`] from a stream.

use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::handle::MapState;
use super::reads::scan_must_wait;
use crate::exec::{Context, Local, Operator, Output, Step};
use crate::ids::StateId;
use crate::plan::{Port, Verb};
use crate::shard::{Scanner, Shard};
use crate::stream::Exchange;
use crate::tuples::Tuples;
use crate::{Data, Error, GroupedStream, Key, Stream, Txid, Value};

/// A way to read a state of type `S` with tuples of type `T`, for [`state_query`](Stream::state_query).
#[diagnostic::on_unimplemented(
    message = "`{Self}` cannot query a `{S}` with tuples of type `{T}`",
    note = "`MapGet` needs tuples of the state's key type; `state_query_by` takes the key from any tuple"
)]
pub trait Query<T, S>: sealed::Sealed {
    /// What the stream then holds.
    type Output;

    #[doc(hidden)]
    #[track_caller]
    fn apply(self, stream: Stream<T>, state: &S) -> Stream<Self::Output>;
}

mod sealed {
    pub trait Sealed {}
    impl Sealed for super::MapGet {}
    impl Sealed for super::MapScan {}
    impl Sealed for super::SnapshotGet {}
}

/// Looks each tuple up as a key, and gives `(key, value)`, where the value is `None` if the key is absent.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// let seen = collect([['a'], ['a']], |letters| {
///     let counts = letters.clone().group_by(|&letter| letter).persistent_aggregate("counts", Opaque::memory(), Count);
///     letters.state_query(&counts, MapGet)
/// })?;
/// assert_eq!(seen, [('a', None), ('a', Some(1))]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct MapGet;

/// Gives `(tuple, key, value)` for each tuple and each entry of the state.
///
/// ```
/// # use leister::prelude::*;
/// let topology = Topology::new("letters");
/// let letters = topology.new_stream("letters", FixedBatchSpout::new(2, ['a', 'b', 'a']));
/// let counts = letters.group_by(|&letter| letter).persistent_aggregate("counts", Opaque::memory(), Count);
/// topology.new_drpc_stream("top").state_query(&counts, MapScan).max_by(|row| row.2).reply();
///
/// let running = topology.start(Config::new())?;
/// running.client().drained().wait()?;
/// assert_eq!(running.execute("top", "")?.value, r#"[["","a",2]]"#);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
#[doc(alias = "TupleCollectionGet")]
pub struct MapScan;

/// Gives `(tuple, value)` from a state that holds one value, where the value is `None` before it is first written.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// let before = collect([[5_u32], [7]], |numbers| {
///     let total = numbers.clone().persistent_aggregate("total", Opaque::memory(), Sum);
///     numbers.state_query(&total, SnapshotGet)
/// })?;
/// assert_eq!(before, [(5, None), (7, Some(5))]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Copy, Debug, Default)]
pub struct SnapshotGet;

impl<T: Send + 'static> Stream<T> {
    /// Reads a state with [`MapGet`], [`MapScan`] or [`SnapshotGet`]. Tuples go to the workers that hold their keys.
    ///
    /// A DRPC request reads every state as of one committed batch. A batch reads it as of the batch before.
    ///
    /// Cost: an exchange and a lookup for each tuple, and a read from the store for each key that is not cached.
    /// `MapScan` reads the whole state.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// let topology = Topology::new("words");
    /// let words = topology.new_stream("words", FixedBatchSpout::new(1, ["cat", "cat"]));
    /// let counts = words.group_by(|word| word.to_string()).persistent_aggregate("counts", Opaque::memory(), Count);
    /// topology.new_drpc_stream("count").state_query(&counts, MapGet).reply();
    ///
    /// let running = topology.start(Config::new())?;
    /// running.client().drained().wait()?;
    /// assert_eq!(running.execute("count", "cat")?.value, r#"[["cat",2]]"#);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "stateQuery")]
    #[track_caller]
    pub fn state_query<S, Q: Query<T, S>>(self, state: &S, query: Q) -> Stream<Q::Output> {
        query.apply(self, state)
    }

    /// Like [`state_query`](Self::state_query) with [`MapGet`], for a key that is only a part of each tuple.
    ///
    /// Cost: as `state_query`.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let with_last = collect([[('a', 5)], [('a', 7)]], |prices| {
    ///     let last = prices.clone().group_by_key().persistent_aggregate("last", Opaque::memory(), Latest);
    ///     prices.state_query_by(&last, |price| price.0).map(|(price, last)| (price.1, last.flatten()))
    /// })?;
    /// assert_eq!(with_last, [(5, None), (7, Some(5))]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn state_query_by<K: Key, V: Value>(
        self,
        state: &MapState<K, V>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> Stream<(T, Option<V>)>
    where
        T: Data,
    {
        let key = Arc::new(key);
        let route = key.clone();
        read(
            self.exchange_by_key(Verb::StateQuery, move |tuple| route(tuple)),
            state,
            move |shard, txid, tuples, out| {
                let keys: Vec<K> = tuples.iter().map(&*key).collect();
                let values = shard.get(keys.len(), &|index| &keys[index], txid)?;
                tuples.drain(..).zip(values).for_each(out.outlet());
                Ok(())
            },
        )
    }
}

impl<K: Key, T: Data> GroupedStream<K, T> {
    /// Looks each tuple's key up in a state, and gives `(key, tuple, value)`.
    ///
    /// Cost: an exchange and a lookup for each tuple, and a read from the store for each key that is not cached.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 5_u32)], [('a', 7)]], |sales| {
    ///     let totals = sales.clone().group_by_key().persistent_aggregate("totals", Opaque::memory(), Sum);
    ///     sales.group_by_key().state_query(&totals, MapGet)
    /// })?;
    /// assert_eq!(rows, [('a', 5, None), ('a', 7, Some(5))]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "stateQuery")]
    #[track_caller]
    pub fn state_query<V: Value>(self, state: &MapState<K, V>, _: MapGet) -> Stream<(K, T, Option<V>)> {
        read(self.exchange(), state, |shard, txid, pairs, out| {
            let values = shard.get(pairs.len(), &|index| &pairs[index].0, txid)?;
            pairs.drain(..).zip(values).for_each(|((key, tuple), value)| out.emit((key, tuple, value)));
            Ok(())
        })
    }
}

impl<K: Key, V: Value> Query<K, MapState<K, V>> for MapGet {
    type Output = (K, Option<V>);

    fn apply(self, keys: Stream<K>, state: &MapState<K, V>) -> Stream<Self::Output> {
        read(keys.exchange_by_key(Verb::StateQuery, K::clone), state, |shard, txid, keys, out| {
            let values = shard.get(keys.len(), &|index| &keys[index], txid)?;
            keys.drain(..).zip(values).for_each(out.outlet());
            Ok(())
        })
    }
}

impl<T: Data, V: Value> Query<T, MapState<(), V>> for SnapshotGet {
    type Output = (T, Option<V>);

    fn apply(self, stream: Stream<T>, state: &MapState<(), V>) -> Stream<Self::Output> {
        stream.state_query_by(state, |_| ())
    }
}

impl<T: Value, K: Key, V: Value> Query<T, MapState<K, V>> for MapScan {
    type Output = (T, K, V);

    fn apply(self, stream: Stream<T>, state: &MapState<K, V>) -> Stream<Self::Output> {
        let node = stream.exchange_to_all(Verb::StateQuery).receiver(Verb::StateQuery);
        node.uses(state.node(), state.handle.id);
        let (rows, out) = node.output();
        node.run(Box::new(Scan::<T, K, V> { state: state.handle.id, out }));
        rows
    }
}

struct Scan<T, K, V> {
    state: StateId,
    out: Port<(T, K, V)>,
}

impl<T: Value, K: Key, V: Value> Operator for Scan<T, K, V> {
    fn is_blocked(&self, cx: &Context, local: &mut Local) -> bool {
        scan_must_wait(cx, self.state, &local.get::<(Vec<T>, Scanner)>().1)
    }

    fn push(&self, _: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        tuples.move_to(&mut local.get::<(Vec<T>, Scanner)>().0);
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let (tuples, scanner) = local.get::<(Vec<T>, Scanner)>();
        let mut out = cx.output(self.out);
        let visit = &mut |key: &K, value: &V| {
            for tuple in &*tuples {
                out.emit((tuple.clone(), key.clone(), value.clone()));
            }
        };
        if !tuples.is_empty() && !cx.shard(self.state).typed().scan_some(cx.read_txid(), scanner, visit)? {
            return Ok(Step::More);
        }
        tuples.clear();
        Ok(Step::Done)
    }
}

/// Adds a node that answers each chunk from this worker's shard.
#[track_caller]
fn read<T: Send + 'static, K: Key, V: Value, U: Send + 'static>(
    input: Exchange<T>,
    state: &MapState<K, V>,
    answer: impl Fn(&mut Shard<K, V>, Txid, &mut Vec<T>, &mut Output<'_, U>) -> Result<(), Error>
    + Send
    + Sync
    + 'static,
) -> Stream<U> {
    let node = input.receiver(Verb::StateQuery);
    node.uses(state.node(), state.handle.id);
    let (stream, out) = node.output();
    node.run(Box::new(Read { state: state.handle.id, answer, out, types: PhantomData }));
    stream
}

struct Read<T, K, V, U, F> {
    state: StateId,
    answer: F,
    out: Port<U>,
    types: PhantomData<fn(T, K, V)>,
}

impl<T: 'static, K: Key, V: Value, U: Send + 'static, F> Operator for Read<T, K, V, U, F>
where
    F: Fn(&mut Shard<K, V>, Txid, &mut Vec<T>, &mut Output<'_, U>) -> Result<(), Error>
        + Send
        + Sync
        + 'static,
{
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        (self.answer)(
            &mut cx.shard(self.state).typed(),
            cx.read_txid(),
            tuples.typed(),
            &mut cx.output(self.out),
        )
    }
}
