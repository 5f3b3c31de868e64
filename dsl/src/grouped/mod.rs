//! Streams whose tuples have keys.

mod emitter;
mod key_ref;
mod senders;

use std::cell::RefCell;
use std::fmt;
use std::rc::Rc;
use std::sync::Arc;

pub use emitter::KeyedEmitter;
use emitter::Target;
pub use key_ref::KeyRef;
use senders::{PreCombine, Rekey, SendAll};

use crate::aggregate::{Aggregation, Aggregator, BatchAggregation, BatchInfo, Combiner};
use crate::exec::{CHUNK, Groups, Step, Wiring};
use crate::plan::{Draft, Hosts, Mail};
use crate::{Data, Emitter, Key, Stream};

type Feed<K, T> = Box<dyn Fn(&mut Wiring<'_>, Rc<RefCell<KeyedEmitter<K, T>>>) + Send + Sync>;

/// Tuples of type `T`, each with a key of type `K`. Grouping moves nothing; the verb that follows does.
#[must_use = "a stream does nothing until it ends in a state, a sink or a reply"]
pub struct GroupedStream<K, T> {
    /// The grouping node. It is built by the next verb, which decides where the emitter's tuples go.
    pub(crate) node: Draft,
    feed: Feed<K, T>,
}

impl<T: Send + 'static> Stream<T> {
    /// Gives each tuple a key.
    #[doc(alias = "groupBy")]
    #[track_caller]
    pub fn group_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> GroupedStream<K, T> {
        self.group_each_as("group_by", move |tuple, out| out.emit_owned(key(&tuple), tuple))
    }

    /// [`each`](Self::each) and [`group_by`](Self::group_by) in one, and faster than both: `function` emits keys
    /// that borrow from the tuple, and a key that has been seen before is never copied.
    #[track_caller]
    pub fn group_each<K: Key, U: Send + 'static>(
        self,
        function: impl Fn(T, &mut KeyedEmitter<K, U>) + Send + Sync + 'static,
    ) -> GroupedStream<K, U> {
        self.group_each_as("group_each", function)
    }

    #[track_caller]
    pub(crate) fn group_each_as<K: Key, U: Send + 'static>(
        self,
        verb: &'static str,
        function: impl Fn(T, &mut KeyedEmitter<K, U>) + Send + Sync + 'static,
    ) -> GroupedStream<K, U> {
        let function = Arc::new(function);
        let feed: Feed<K, U> = Box::new(move |wiring, emitter| {
            let function = function.clone();
            wiring.inlet(move |tuple| function(tuple, &mut emitter.borrow_mut()));
        });
        GroupedStream { node: self.node(verb).per_tuple(), feed }
    }
}

impl<K: Key, T: Send + 'static> Stream<(K, T)> {
    /// Groups pairs by their first half.
    #[track_caller]
    pub fn group_by_key(self) -> GroupedStream<K, T> {
        self.group_each_as("group_by_key", |(key, tuple), out| out.emit_owned(key, tuple))
    }
}

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    /// Aggregates each key's tuples in each batch, with a combiner, a reducer or an aggregator. A combiner runs
    /// on each worker first, so only its partial values travel.
    #[track_caller]
    pub fn aggregate<A: BatchAggregation<T, Kind>, Kind>(self, aggregation: A) -> Stream<(K, A::Output)> {
        aggregation.over_groups(self)
    }

    /// Aggregates each key's tuples within each worker's share of each batch. No tuple moves.
    #[doc(alias = "partitionAggregate")]
    #[track_caller]
    pub fn partition_aggregate<A: Aggregation<T, Kind>, Kind>(
        self,
        aggregation: A,
    ) -> GroupedStream<K, A::Output> {
        self.into_stream().fold_groups("partition_aggregate", aggregation.into_aggregator()).group_by_key()
    }

    /// Calls `function` on each tuple, which emits any number of tuples under the same key.
    #[track_caller]
    pub fn each<U: Send + 'static>(
        self,
        function: impl Fn(&K, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> GroupedStream<K, U> {
        self.into_stream().group_each_as("each", move |(key, tuple), out| {
            function(&key, tuple, &mut Emitter::new(&mut |made| out.emit_owned(key.clone(), made)));
        })
    }

    /// Replaces each tuple, and keeps its key.
    #[track_caller]
    pub fn map<U: Send + 'static>(
        self,
        function: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> GroupedStream<K, U> {
        self.into_stream().group_each_as("map", move |(key, tuple), out| out.emit_owned(key, function(tuple)))
    }

    /// Names the grouping step, for errors, metrics and the dashboard.
    pub fn name(self, name: &str) -> Self {
        self.node.edit(|node| node.name = Some(name.to_owned()));
        self
    }

    /// The tuples with their keys, where they are.
    #[doc(alias = "toStream")]
    pub fn into_stream(self) -> Stream<(K, T)> {
        self.build(|wiring| Rekey(wiring.output(0))).output()
    }

    /// Posts every tuple to its key's owner.
    #[doc(hidden)]
    pub fn post(self) -> Mail<(K, T)>
    where
        T: Data,
    {
        self.build(|wiring| SendAll::new(wiring)).posts(Hosts::All)
    }

    /// Combines each key's tuples, and posts the partial values to the key's owner.
    #[doc(hidden)]
    pub fn post_combined<C: Combiner<T>>(self, combiner: Arc<C>) -> Mail<(K, C::Value)> {
        self.build(move |wiring| PreCombine::new(combiner.clone(), wiring)).posts(Hosts::All)
    }

    fn build<G: Target<K, T> + 'static>(
        self,
        target: impl Fn(&mut Wiring<'_>) -> G + Send + Sync + 'static,
    ) -> Draft {
        let feed = self.feed;
        self.node.build(move |wiring| {
            let emitter = KeyedEmitter::new(Box::new(target(wiring)));
            let emitter = wiring.operator(emitter);
            feed(wiring, emitter);
        });
        self.node
    }
}

impl<K: Key, T: Send + 'static> Stream<(K, T)> {
    /// Runs `aggregator` for each key on this worker.
    #[track_caller]
    pub(crate) fn fold_groups<A: Aggregator<T>>(
        self,
        verb: &'static str,
        aggregator: A,
    ) -> Stream<(K, A::Output)> {
        let (node, aggregator) = (self.node(verb), Arc::new(aggregator));
        node.build(move |wiring| {
            let (taker, completer, probe) = (aggregator.clone(), aggregator.clone(), wiring.probe());
            let mut completing = Vec::new().into_iter();
            let out = wiring.output::<(K, A::Output)>(0);
            wiring.gather(
                (Groups::<K, A::State>::default(), out),
                move |(groups, out), (key, tuple): (K, T)| {
                    let (key, state) = groups.entry(key, || taker.init(&BatchInfo::of(&probe.env)));
                    let taken = taker.aggregate(
                        state,
                        tuple,
                        &mut Emitter::new(&mut |made| out((key.clone(), made))),
                    );
                    taken.unwrap_or_else(|error| probe.fail(error));
                },
                move |(groups, out)| {
                    if completing.len() == 0 {
                        completing = groups.take().into_iter();
                    }
                    for (key, state) in completing.by_ref().take(CHUNK) {
                        completer.complete(state, &mut Emitter::new(&mut |made| out((key.clone(), made))))?;
                    }
                    Ok(if completing.len() == 0 { Step::Done } else { Step::More })
                },
            );
        });
        node.output()
    }
}

impl<K, T> fmt::Debug for GroupedStream<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.edit(|node| write!(f, "GroupedStream(from {node})"))
    }
}
