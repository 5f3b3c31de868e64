//! Reading a [`MapState`] from a stream.

use std::sync::Arc;

use super::{MapState, Shard, shard};
use crate::exec::{Outlet, Step};
use crate::plan::Mail;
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
        let mail = self.post_by_key("state_query", move |tuple| route(tuple));
        read(mail, state, move |shard, txid, tuples, out| {
            let found = shard.get(tuples.iter().map(&*key).collect(), txid)?;
            tuples.into_iter().zip(found).for_each(|(tuple, (_, value))| out((tuple, value)));
            Ok(())
        })
    }
}

impl<K: Key, T: Data> GroupedStream<K, T> {
    /// Looks each tuple's key up in a state, and gives `(key, tuple, value)`.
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
        read(self.post(), state, |shard, txid, pairs, out| {
            let (keys, tuples): (Vec<K>, Vec<T>) = pairs.into_iter().unzip();
            shard
                .get(keys, txid)?
                .into_iter()
                .zip(tuples)
                .for_each(|((key, value), tuple)| out((key, tuple, value)));
            Ok(())
        })
    }
}

impl<K: Key, V: Value> Query<K, MapState<K, V>> for MapGet {
    type Output = (K, Option<V>);

    fn apply(self, keys: Stream<K>, state: &MapState<K, V>) -> Stream<Self::Output> {
        read(keys.post_by_key("state_query", K::clone), state, |shard, txid, keys, out| {
            shard.get(keys, txid)?.into_iter().for_each(out);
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
        read(stream.post_to_all("state_query"), state, |shard, txid, tuples: Vec<T>, out| {
            shard.scan(txid, &mut |key, value| {
                tuples.iter().for_each(|tuple| out((tuple.clone(), key.clone(), value.clone())));
            })
        })
    }
}

/// Adds a node that answers each chunk of mail from this worker's shard.
#[track_caller]
fn read<T: Data, K: Key, V: Value, U: Send + 'static>(
    mail: Mail<T>,
    state: &MapState<K, V>,
    answer: impl Fn(&mut Shard<K, V>, Txid, Vec<T>, &mut dyn FnMut(U)) -> Result<(), Error>
    + Send
    + Sync
    + 'static,
) -> Stream<U> {
    let node = mail.receiver("state_query");
    let answer = Arc::new(answer);
    let id = state.id();
    if node.shares_topology(state.node()) {
        node.edit(|node| node.uses = Some(id));
    }
    node.build(move |wiring| {
        let shard = shard::<K, V>(wiring, id);
        let mailbox = wiring.mailbox::<T>();
        let env = wiring.env();
        let answer = answer.clone();
        let mut out: Outlet<U> = wiring.output(0);
        wiring.operator(move || {
            let Some(tuples) = mailbox.next()? else { return Ok(Step::Done) };
            answer(&mut shard.borrow_mut(), env.read_txid(), tuples, &mut *out)?;
            Ok(Step::More)
        });
    });
    node.output()
}
