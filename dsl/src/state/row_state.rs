//! The state with many ordered rows under each key.

use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::handle::StateHandle;
use super::logic::{AnyLogic, KeyRejects, Update};
use super::row_range::{Bounds, RowRange};
use super::row_reads::{add_function, decode_rows, read_range};
use super::rows::{RowContext, Rows};
use super::shown::show_typed_row;
use crate::exec::{Context, Local, Operator};
use crate::ids::{FunctionId, StateId};
use crate::plan::{Port, Verb};
use crate::rows::{PageShard, Roots, SortKey};
use crate::shard::SharedShard;
use crate::state_spec::StateSpec;
use crate::stream::Exchange;
use crate::tuples::Tuples;
use crate::{Data, Emitter, Error, GroupedStream, Key, Rejected, Stream, Value};

/// A state with an ordered map from `R` to `V` under each key of type `K`. A key can have more rows than fit in memory.
///
/// [`persistent_rows`](GroupedStream::persistent_rows) makes one. Streams read it with
/// [`range_query`](Stream::range_query), and a client with `range` and `scan_rows`.
pub struct RowState<K, R, V> {
    pub(crate) handle: StateHandle,
    pub(crate) reads: FunctionId,
    rejected: Stream<Rejected<K>>,
    rows: PhantomData<fn() -> (R, V)>,
}

impl<K: Key, T: Data> GroupedStream<K, T> {
    /// Keeps ordered rows for each key. `step` gets each tuple, in order, with the key's [`Rows`]. Returns the state and
    /// the stream of what `step` emits. The state can undo a failed attempt, whatever the kind in `spec`.
    ///
    /// Cost: an exchange of every tuple. A batch writes each page of about 2 KiB in which it has changed a row.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// // Each user's two best scores.
    /// let best = collect([[('a', 5), ('a', 9), ('a', 7)]], |scores| {
    ///     let by_user = scores.group_by_key();
    ///     let (_, best) = by_user.persistent_rows("scores", Opaque::memory(), |_, rows, score: u32, out| {
    ///         rows.insert(&score, &());
    ///         out.emit(rows.iter().rev().take(2).map(|(score, ())| score).collect::<Vec<_>>());
    ///     });
    ///     best
    /// })?;
    /// assert_eq!(best, [vec![5], vec![9, 5], vec![9, 7]]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("SortedMapState", "ListState"))]
    #[track_caller]
    pub fn persistent_rows<R: SortKey, V: Value, U: Send + 'static>(
        self,
        name: &str,
        spec: StateSpec,
        step: impl Fn(&K, &mut Rows<'_, R, V>, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> (RowState<K, R, V>, Stream<U>) {
        RowState::add(Verb::PersistentRows, self.exchange(), name, spec, step)
    }
}

impl<K: Key, R: SortKey, V: Value> RowState<K, R, V> {
    #[track_caller]
    pub(crate) fn add<T: Send + 'static, U: Send + 'static>(
        verb: Verb,
        input: Exchange<(K, T)>,
        name: &str,
        spec: StateSpec,
        step: impl Fn(&K, &mut Rows<'_, R, V>, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> (Self, Stream<U>) {
        let node = input.receiver(verb);
        let (rejected, rejects) = KeyRejects::new(&node);
        let handle = StateHandle::with_rows(&node, name, spec, rejected.id);
        let (emitted, out) = node.output();
        handle.keep_with(Box::new(RowMachine { step, out, rejects, types: PhantomData }));
        handle.show_rows::<K>(show_typed_row::<R, V>);
        let reads = add_function(&node.topology, handle.id);
        (Self { handle, reads, rejected, rows: PhantomData }, emitted)
    }

    /// The keys with a row that was left out, because the store could never take it or it would not read back equal.
    /// If nothing reads this stream, such a row stops the job.
    pub fn rejected_stream(&self) -> Stream<Rejected<K>> {
        self.rejected.clone()
    }
}

struct RowMachine<K, R, V, T, U, F> {
    step: F,
    out: Port<U>,
    rejects: KeyRejects<K>,
    types: PhantomData<fn(R, V, T)>,
}

impl<K: Key, R: SortKey, V: Value, T: 'static, U: Send + 'static, F> AnyLogic for RowMachine<K, R, V, T, U, F>
where
    F: Fn(&K, &mut Rows<'_, R, V>, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
{
    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error> {
        let shard = &mut *shard.typed();
        let tuples = tuples.typed::<(K, T)>();
        let roots = Roots::locate(shard, tuples.len(), &|index| &tuples[index].0)?;
        let shared = update.local.get::<RowContext>();
        let mut out = update.cx.output(self.out);
        for (index, (key, tuple)) in tuples.drain(..).enumerate() {
            let mut rows = Rows::new(roots.tree(shard, index, update.txid), shared);
            (self.step)(&key, &mut rows, tuple, &mut Emitter::new(&mut out.outlet()));
            drop(rows);
            shared.failure.take().map_or(Ok(()), Err)?;
            for cause in shared.refusals.drain(..) {
                self.rejects.emit(update.cx, &key, cause);
            }
        }
        Ok(())
    }
}

impl<T: Data> Stream<T> {
    /// Pairs each tuple with some rows of a [`RowState`]. `range` says of which key, and which rows. As with
    /// [`state_query`](Self::state_query), a batch reads the state as of the batch before.
    ///
    /// Cost: an exchange of every tuple, and in proportion to the rows that are read.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let input = TestSpout::<(char, u32)>::new();
    /// let (mut driver, ()) = Driver::start(|topology| {
    ///     let by_user = topology.new_stream("scores", input.clone()).group_by_key();
    ///     let (scores, _) = by_user.persistent_rows::<u32, (), ()>("scores", Opaque::memory(), |_, rows, score, _| {
    ///         rows.insert(&score, &());
    ///     });
    ///     let below = topology.new_drpc_stream("below").filter_map(|bound| bound.parse::<u32>().ok());
    ///     let rows = below.range_query(&scores, |&bound| ('a', RowRange::of(..bound).reversed().limit(2)));
    ///     rows.flat_map(|(_, rows)| rows).map(|(score, ())| score).reply();
    /// })?;
    /// driver.feed(&input, [('a', 1), ('a', 5), ('a', 9), ('a', 7)])?;
    /// assert_eq!(driver.execute("below", "9")?, "[[7],[5]]");
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn range_query<K: Key, R: SortKey, V: Value>(
        self,
        state: &RowState<K, R, V>,
        range: impl Fn(&T) -> (K, RowRange<R>) + Send + Sync + 'static,
    ) -> Stream<(T, Vec<(R, V)>)> {
        let range = Arc::new(range);
        let route = range.clone();
        let node =
            self.exchange_by_key(Verb::RangeQuery, move |tuple| route(tuple).0).receiver(Verb::RangeQuery);
        node.uses(&state.handle.node, state.handle.id);
        let (stream, out) = node.output();
        let range = Box::new(move |tuple: &T| {
            let (key, range) = range(tuple);
            (key, range.bounds)
        });
        node.run(Box::new(RangeQuery { state: state.handle.id, range, out }));
        stream
    }
}

type RangeOf<T, K> = Box<dyn Fn(&T) -> (K, Bounds) + Send + Sync>;

struct RangeQuery<T, K, R, V> {
    state: StateId,
    range: RangeOf<T, K>,
    out: Port<(T, Vec<(R, V)>)>,
}

impl<T: Send + 'static, K: Key, R: SortKey, V: Value> Operator for RangeQuery<T, K, R, V> {
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let shard = cx.shard(self.state);
        let shard: &mut PageShard = &mut shard.typed();
        let tuples = tuples.typed::<T>();
        let ranges: Vec<_> = tuples.iter().map(&self.range).collect();
        let roots = Roots::locate(shard, ranges.len(), &|index| &ranges[index].0)?;
        let mut out = cx.output(self.out);
        for (index, tuple) in tuples.drain(..).enumerate() {
            let rows = read_range(&mut roots.tree(shard, index, cx.read_txid()), &ranges[index].1)?;
            out.emit((tuple, decode_rows(rows.as_bytes())?));
        }
        shard.trim();
        Ok(())
    }
}

impl<K: Key, R, V> Clone for RowState<K, R, V> {
    fn clone(&self) -> Self {
        Self {
            handle: self.handle.clone(),
            reads: self.reads,
            rejected: self.rejected.clone(),
            rows: PhantomData,
        }
    }
}

impl<K, R, V> fmt::Debug for RowState<K, R, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.handle.node.describe(f, "RowState(")
    }
}
