//! The durable view, and the verbs that take a row at a time.

use std::fmt;
use std::sync::Arc;

use crate::draft::Draft;
use crate::plan::{Storage, Verb};
use crate::state::StateHandle;
use crate::{Key, Stream, Value};

const LONGEST_NAME: usize = 30;

/// A view that is kept in the store, with any number of values for each key. It resumes after a restart, and needs no
/// more memory than the cache.
///
/// [`MapState::durable_view`](crate::state::MapState::durable_view) makes one. A row is taken back by running the same
/// functions on it again, so they must depend on their arguments alone, and a value must serialize the same way each
/// time, which a `HashMap` does not.
///
/// ```
/// # use leister::{prelude::*, testing::*};
/// // How many words have been seen once, how many twice, and so on.
/// let changes = collect([['a', 'b'], ['a', 'b']], |words| {
///     let counts = words.group_by(|word| *word).persistent_aggregate("counts", Opaque::memory(), Count);
///     let by_count = counts.durable_view("histogram", 1).regroup(|_, count| (count, ()));
///     by_count.count().materialize().changes_stream().sorted_by(Ord::cmp)
/// })?;
/// assert_eq!(changes, [(1, Some(2)), (1, None), (2, Some(2))]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
#[must_use = "a view cannot be read until it is materialized"]
pub struct DurableView<K: Key, V: Value> {
    /// Each row with how many copies of it come, or go if that is negative.
    pub(super) changes: Stream<(K, V, i64)>,
    /// With the version.
    pub(super) name: Arc<str>,
}

impl<K: Key, V: Value> DurableView<K, V> {
    /// The rows that `keep` accepts.
    ///
    /// Cost: two calls for each change. No row is kept.
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&K, &V) -> bool + Send + Sync + 'static) -> Self {
        Self { changes: self.changes.filter(move |(key, value, _)| keep(key, value)), name: self.name }
    }

    /// Gives each row another value.
    ///
    /// Cost: two calls for each change. No row is kept.
    #[track_caller]
    pub fn map<W: Value>(self, function: impl Fn(&K, V) -> W + Send + Sync + 'static) -> DurableView<K, W> {
        self.regroup(move |key, value| {
            let value = function(&key, value);
            (key, value)
        })
    }

    /// Gives each row another key and value.
    ///
    /// Cost: two calls for each change. No row is kept.
    #[doc(alias = "group_by")]
    #[track_caller]
    pub fn regroup<G: Key, W: Value>(
        self,
        function: impl Fn(K, V) -> (G, W) + Send + Sync + 'static,
    ) -> DurableView<G, W> {
        self.flat_map(move |key, value| Some(function(key, value)))
    }

    /// Like [`regroup`](Self::regroup), with any number of rows for each.
    ///
    /// Cost: two calls for each change. No row is kept.
    #[track_caller]
    pub fn flat_map<G: Key, W: Value, I: IntoIterator<Item = (G, W)>>(
        self,
        function: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> DurableView<G, W> {
        let changes = self.changes.per_tuple(Verb::Regroup, move |(key, value, diff), out| {
            for (key, value) in function(key, value) {
                out.emit((key, value, diff));
            }
        });
        DurableView { changes, name: self.name }
    }
}

/// Names the node where a view begins.
pub(super) fn name_view(node: &Draft, name: &str) {
    node.lock().name = Some(name.to_owned());
    if name.len() > LONGEST_NAME {
        node.misuse(format_args!("the name of a durable view has up to {LONGEST_NAME} characters"));
    }
}

/// The name of a view's next state.
pub(super) fn next_state<T>(view: &str, stream: &Stream<T>) -> String {
    let plan = stream.source.topology.plan();
    let is_own = |storage: &Storage| matches!(storage, Storage::Engine(stored) if stored.view.as_deref() == Some(view));
    format!("{view}-{}", plan.states.iter().filter(|state| is_own(&state.storage)).count() + 1)
}

/// Has the state come and go with the view, without a declaration.
pub(super) fn adopt(view: &str, state: &StateHandle) {
    state.edit_stored("durable_view", &mut |stored| stored.view = Some(view.to_owned()));
}

impl<K: Key, V: Value> fmt::Debug for DurableView<K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changes.source.describe(f, "DurableView(from ")
    }
}
