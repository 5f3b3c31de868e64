//! State that is only read, and bulk queries.

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use super::{MapGet, Query};
use crate::exec::{CHUNK, Outlet, Step, Wiring};
use crate::plan::{Draft, Flow, NodeRole, StateDef, StateId, Storage};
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
        let node = Draft::new(self, "new_static_state", Flow::None).role(NodeRole::State);
        node.store_name(name, |plan| plan.states.iter().any(|state| state.name == name));
        let id = self.edit(|plan| {
            plan.states.push(StateDef { name: name.to_owned(), node: node.id, storage: Storage::Memory });
            plan.states.len() - 1
        });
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
        if query.shares_topology(&self.node) {
            query.edit(|node| node.uses = Some(self.id));
        }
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
        let node = self.node("bulk_query");
        let query = Arc::new(query);
        let reader = state.reader();
        state.attach(&node);
        node.build(move |wiring: &mut Wiring<'_>| {
            let query = query.clone();
            let reader = reader.clone();
            let probe = wiring.probe();
            let worker = probe.env.site.worker;
            let ask = move |(tuples, out): &mut (Vec<T>, Outlet<(T, R)>)| {
                let mut results = Ok(Vec::new());
                if !tuples.is_empty() {
                    reader(worker, &mut |state| results = query(state, tuples))?;
                }
                let results = results?;
                if results.len() != tuples.len() {
                    let message =
                        format!("the query gave {} results for {} tuples", results.len(), tuples.len());
                    return Err(Error::new(ErrorKind::Topology, message));
                }
                tuples.drain(..).zip(results).for_each(out);
                Ok(Step::Done)
            };
            let ask_early = ask.clone();
            let held = (Vec::new(), wiring.output(0));
            let take = move |held: &mut (Vec<T>, Outlet<(T, R)>), tuple| {
                held.0.push(tuple);
                if held.0.len() == CHUNK {
                    ask_early(held).map_or_else(|error| probe.fail(error), drop);
                }
            };
            wiring.gather(held, take, ask);
        });
        node.output()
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
        self.node.edit(|node| write!(f, "StaticState({node})"))
    }
}
