//! State that is only read, and bulk queries.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::rc::Rc;
use std::sync::Arc;

use super::query::{MapGet, Query};
use crate::draft::Draft;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::StateId;
use crate::plan::{Flow, Port, Storage, Verb};
use crate::tuples::{CHUNK, Tuples};
use crate::{Error, ErrorKind, Stream, Topology};

/// Data that streams query and never change, such as a lookup table or a client of another service.
pub struct StaticState<S> {
    node: Draft,
    id: StateId,
    value: Arc<S>,
}

impl Topology {
    /// Makes `value` a state that every worker can read. Query a map with [`MapGet`], and anything with
    /// [`bulk_query`](Stream::bulk_query).
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[1, 2]], |ids| {
    ///     let grades = ids.topology().new_static_state("grades", std::collections::HashMap::from([(1, 'a')]));
    ///     ids.state_query(&grades, MapGet)
    /// })?;
    /// assert_eq!(rows, [(1, Some('a')), (2, None)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "newStaticState")]
    #[track_caller]
    pub fn new_static_state<S: Send + Sync + 'static>(&self, name: &str, value: S) -> StaticState<S> {
        let node = Draft::new(self, Verb::NewStaticState, Flow::None);
        let id = node.add_state(name, Storage::Memory, None);
        StaticState { node, id, value: Arc::new(value) }
    }
}

/// What [`bulk_query`](Stream::bulk_query) can read: a [`StaticState`] or a [`CustomState`](super::CustomState).
pub trait BulkSource: Clone + Send + Sync + 'static {
    /// What the query function is given.
    type State;

    #[doc(hidden)]
    fn attach(&self, query: &Draft);

    #[doc(hidden)]
    fn reader(&self) -> Reader<Self::State>;
}

/// Lends one worker's state to a function.
pub type Reader<S> = Arc<dyn Fn(usize, &mut dyn FnMut(&S)) -> Result<(), Error> + Send + Sync>;

impl<S: Send + Sync + 'static> BulkSource for StaticState<S> {
    type State = S;

    fn attach(&self, query: &Draft) {
        query.uses(&self.node, self.id);
    }

    fn reader(&self) -> Reader<S> {
        let value = self.value.clone();
        Arc::new(move |_, read| {
            read(&value);
            Ok(())
        })
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Reads a state for up to 2,048 tuples at a time, and pairs each with its result. `query` must give one result
    /// for each tuple, in order. An error retries the batch, or fails the request.
    ///
    /// No tuple moves, so partition the stream as the state's own stream was.
    ///
    /// Cost: one call for each 2,048 tuples, during which the worker does nothing else.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[1, 2]], |ids| {
    ///     let banned = ids.topology().new_static_state("banned", vec![2, 3]);
    ///     ids.bulk_query(&banned, |banned, ids| Ok(ids.iter().map(|id| banned.contains(id)).collect()))
    /// })?;
    /// assert_eq!(rows, [(1, false), (2, true)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("batchRetrieve", "QueryFunction"))]
    #[track_caller]
    pub fn bulk_query<S: BulkSource, R: Send + 'static>(
        self,
        state: &S,
        query: impl Fn(&S::State, &[T]) -> anyhow::Result<Vec<R>> + Send + Sync + 'static,
    ) -> Stream<(T, R)> {
        let node = self.node(Verb::BulkQuery);
        state.attach(&node);
        let (stream, out) = node.output();
        node.run(Box::new(BulkQuery { reader: state.reader(), query, out }));
        stream
    }
}

struct BulkQuery<S, T, R, F> {
    reader: Reader<S>,
    query: F,
    out: Port<(T, R)>,
}

impl<S, T: Send + 'static, R: Send + 'static, F: Fn(&S, &[T]) -> anyhow::Result<Vec<R>>>
    BulkQuery<S, T, R, F>
{
    /// Asks about the first `count` of the tuples that wait.
    fn ask(&self, cx: &Context, waiting: &mut Vec<T>, count: usize) -> Result<(), Error> {
        let mut results = Ok(Vec::new());
        if count > 0 {
            (self.reader)(cx.site.worker, &mut |state| results = (self.query)(state, &waiting[..count]))?;
        }
        let results = results?;
        if results.len() != count {
            let message = format!("the query gave {} results for {count} tuples", results.len());
            return Err(Error::new(ErrorKind::Topology, message));
        }
        waiting.drain(..count).zip(results).for_each(cx.output(self.out).outlet());
        Ok(())
    }
}

impl<S: 'static, T: Send + 'static, R: Send + 'static, F> Operator for BulkQuery<S, T, R, F>
where
    F: Fn(&S, &[T]) -> anyhow::Result<Vec<R>> + Send + Sync + 'static,
{
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let waiting = local.get::<Vec<T>>();
        waiting.append(tuples.typed());
        while waiting.len() >= CHUNK {
            self.ask(cx, waiting, CHUNK)?;
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let waiting = local.get::<Vec<T>>();
        self.ask(cx, waiting, waiting.len()).map(|()| Step::Done)
    }
}

impl<K, V, H> Query<K, StaticState<HashMap<K, V, H>>> for MapGet
where
    K: Eq + Hash + Send + Sync + 'static,
    V: Clone + Send + Sync + 'static,
    H: BuildHasher + Send + Sync + 'static,
{
    type Output = (K, Option<V>);

    fn apply(self, keys: Stream<K>, state: &StaticState<HashMap<K, V, H>>) -> Stream<Self::Output> {
        keys.bulk_query(state, |map, keys| Ok(keys.iter().map(|key| map.get(key).cloned()).collect()))
    }
}

impl<K: Ord + Send + Sync + 'static, V: Clone + Send + Sync + 'static> Query<K, StaticState<BTreeMap<K, V>>>
    for MapGet
{
    type Output = (K, Option<V>);

    fn apply(self, keys: Stream<K>, state: &StaticState<BTreeMap<K, V>>) -> Stream<Self::Output> {
        keys.bulk_query(state, |map, keys| Ok(keys.iter().map(|key| map.get(key).cloned()).collect()))
    }
}

impl<S> Clone for StaticState<S> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), id: self.id, value: self.value.clone() }
    }
}

impl<S> fmt::Debug for StaticState<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.describe(f, "StaticState(")
    }
}
