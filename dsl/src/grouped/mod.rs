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
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let counts = collect([["ox", "cat", "dog"]], |words| words.group_by(|word| word.len()).aggregate(Count))?;
    /// assert_eq!(counts, [(2, 1), (3, 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "groupBy")]
    #[track_caller]
    pub fn group_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> GroupedStream<K, T> {
        self.group_each_as("group_by", move |tuple, out| out.emit_owned(key(&tuple), tuple))
    }

    /// [`each`](Self::each) and [`group_by`](Self::group_by) in one, and faster than both: `function` emits keys
    /// that borrow from the tuple, and a key that has been seen before is never copied.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let counts = collect([["to be or not to be"]], |lines| {
    ///     lines.group_each(|line, out| line.split(' ').for_each(|word| out.emit(word, ()))).aggregate(Count)
    /// })?;
    /// assert!(counts.contains(&(Text::from("be"), 2)));
    /// # anyhow::Ok(())
    /// ```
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
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[('a', 1_u32), ('a', 2)]], |pairs| pairs.group_by_key().aggregate(Sum))?, [('a', 3)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn group_by_key(self) -> GroupedStream<K, T> {
        self.group_each_as("group_by_key", |(key, tuple), out| out.emit_owned(key, tuple))
    }
}

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    /// Aggregates each key's tuples in each batch, with a combiner, a reducer or an aggregator. A combiner runs
    /// on each worker first, so only its partial values travel.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let counts = collect([vec!['a', 'a'], vec![], vec!['a']], |all| all.group_by(|&key| key).aggregate(Count))?;
    /// assert_eq!(counts, [('a', 2), ('a', 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate<A: BatchAggregation<T, Kind>, Kind>(self, aggregation: A) -> Stream<(K, A::Output)> {
        aggregation.over_groups(self)
    }

    /// Like [`aggregate`](Self::aggregate), over a part of each tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let bytes = collect([[('a', 10_u32), ('a', 5)]], |hits| hits.group_by(|hit| hit.0).aggregate_of(|hit| hit.1, Sum))?;
    /// assert_eq!(bytes, [('a', 15)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn aggregate_of<U, F, A, Kind>(self, part: F, aggregation: A) -> Stream<(K, A::Output)>
    where
        U: Send + 'static,
        F: Fn(&T) -> U + Send + Sync + 'static,
        A: BatchAggregation<U, Kind>,
    {
        self.map(move |tuple| part(&tuple)).aggregate(aggregation)
    }

    /// Aggregates each key's tuples within each worker's share of each batch. No tuple moves.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect_with};
    /// let shares = collect_with(Config::new().workers(2), [['a'; 4]], |letters| {
    ///     letters.shuffle().group_by(|&letter| letter).partition_aggregate(Count).into_stream()
    /// })?;
    /// assert_eq!(shares, [('a', 2), ('a', 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "partitionAggregate")]
    #[track_caller]
    pub fn partition_aggregate<A: Aggregation<T, Kind>, Kind>(
        self,
        aggregation: A,
    ) -> GroupedStream<K, A::Output> {
        self.into_stream().fold_groups("partition_aggregate", aggregation.into_aggregator()).group_by_key()
    }

    /// Calls `function` on each tuple, which emits any number of tuples under the same key.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 2)]], |pairs| pairs.group_by_key().each(|_, n, out| out.emit_all(0..n)).into_stream())?;
    /// assert_eq!(rows, [('a', 0), ('a', 1)]);
    /// # anyhow::Ok(())
    /// ```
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
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', "cat")]], |pairs| pairs.group_by_key().map(str::len).into_stream())?;
    /// assert_eq!(rows, [('a', 3)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn map<U: Send + 'static>(
        self,
        function: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> GroupedStream<K, U> {
        self.into_stream().group_each_as("map", move |(key, tuple), out| out.emit_owned(key, function(tuple)))
    }

    /// Names the grouping step, for errors, metrics and the dashboard.
    ///
    /// ```
    /// # use leister::prelude::*;
    /// let numbers = Topology::new("parity").new_stream("numbers", FixedBatchSpout::new(2, 1..=3));
    /// assert!(format!("{:?}", numbers.group_by(|n| n % 2).name("by-parity")).contains("by-parity"));
    /// # anyhow::Ok(())
    /// ```
    pub fn name(self, name: &str) -> Self {
        self.node.edit(|node| node.name = Some(name.to_owned()));
        self
    }

    /// The tuples with their keys, where they are.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[7, 8]], |numbers| numbers.group_by(|n| n % 2).into_stream())?, [(1, 7), (0, 8)]);
    /// # anyhow::Ok(())
    /// ```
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
        let node = self.node(verb);
        let aggregator = Arc::new(aggregator);
        node.build(move |wiring| {
            let taker = aggregator.clone();
            let completer = aggregator.clone();
            let probe = wiring.probe();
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
