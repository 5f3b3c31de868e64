use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::Arc;

use super::emitter::{KeyedEmitter, Target};
use super::sampled::sampled;
use super::senders::{PreCombine, Rekey, SendAll};
use crate::aggregate::Combiner;
use crate::draft::Draft;
use crate::exec::{Context, KeyEncoder, Local, Operator, Step};
use crate::plan::{Hosts, Traits, Verb};
use crate::stream::{Exchange, Stream};
use crate::tuples::{Tuples, WireCodec};
use crate::{Data, Emitter, Error, Key};

/// Gives a node's input its keys.
pub(crate) trait Feed<K, T>: Send + Sync + 'static {
    fn feed(&self, cx: &Context, tuples: &mut dyn Tuples, out: &mut KeyedEmitter<K, T>);

    /// Ends the batch, of which the worker had so many tuples.
    fn finish(&self, _: &Context, _tuples: usize) -> Result<(), Error> {
        Ok(())
    }
}

/// Tuples of type `T`, each with a key of type `K`. Grouping moves nothing; the verb that follows does.
#[must_use = "a stream does nothing until it ends in a state, a sink or a reply"]
pub struct GroupedStream<K, T> {
    /// The grouping node. It is built by the next verb, which decides where the emitter's tuples go.
    pub(crate) node: Draft,
    feed: Box<dyn Feed<K, T>>,
    /// The part of a key that decides its worker.
    routing_key: KeyEncoder<K>,
}

impl<T: Send + 'static> Stream<T> {
    /// Gives each tuple a key.
    ///
    /// Cost: a key and a lookup for each tuple. Each worker remembers up to 262,144 keys.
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
        self.group_each_as(Verb::GroupBy, move |tuple, out| out.emit_owned(key(&tuple), tuple))
    }

    /// [`each`](Self::each) and [`group_by`](Self::group_by) in one, and faster than both: `function` emits keys
    /// that borrow from the tuple, and a key that has been seen before is never copied.
    ///
    /// Cost: a lookup for each tuple. Each worker remembers up to 262,144 keys.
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
        self.group_each_as(Verb::GroupEach, function)
    }

    #[track_caller]
    pub(crate) fn group_each_as<K: Key, U: Send + 'static>(
        self,
        verb: Verb,
        function: impl Fn(T, &mut KeyedEmitter<K, U>) + Send + Sync + 'static,
    ) -> GroupedStream<K, U> {
        GroupedStream::new(self.node(verb), Box::new(Grouping(function, PhantomData)))
    }
}

impl<K: Key, T: Send + 'static> Stream<(K, T)> {
    /// Groups pairs by their first half.
    ///
    /// Cost: a lookup for each tuple. Each worker remembers up to 262,144 keys.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[('a', 1_u32), ('a', 2)]], |pairs| pairs.group_by_key().aggregate(Sum))?, [('a', 3)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn group_by_key(self) -> GroupedStream<K, T> {
        self.group_each_as(Verb::GroupByKey, |(key, tuple), out| out.emit_owned(key, tuple))
    }
}

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    pub(crate) fn new(node: Draft, feed: Box<dyn Feed<K, T>>) -> Self {
        Self { node: node.traits(Traits::REPEATABLE), feed, routing_key: |key| key }
    }

    pub(crate) fn routed_by(self, routing_key: KeyEncoder<K>) -> Self {
        Self { routing_key, ..self }
    }

    /// Calls `function` on each tuple, which emits any number of tuples under the same key.
    ///
    /// Cost: a copy of the key and a second lookup for each tuple.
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
        self.into_stream().group_each_as(Verb::Each, move |(key, tuple), out| {
            function(&key, tuple, &mut Emitter::new(&mut |made| out.emit_owned(key.clone(), made)));
        })
    }

    /// Replaces each tuple, and keeps its key.
    ///
    /// Cost: a copy of the key and a second lookup for each tuple.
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
        self.into_stream()
            .group_each_as(Verb::Map, move |(key, tuple), out| out.emit_owned(key, function(tuple)))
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
        self.node.lock().name = Some(name.to_owned());
        self
    }

    /// The tuples with their keys, where they are.
    ///
    /// Cost: a copy of the key for each tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// assert_eq!(collect([[7, 8]], |numbers| numbers.group_by(|n| n % 2).into_stream())?, [(1, 7), (0, 8)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "toStream")]
    pub fn into_stream(self) -> Stream<(K, T)> {
        let (stream, out) = self.node.output();
        self.run(Box::new(move |cx, _| Box::new(Rekey { cx: cx.clone(), out })));
        stream
    }

    /// Sends every tuple to its key's owner.
    pub(crate) fn exchange(self) -> Exchange<(K, T)>
    where
        T: Data,
    {
        let node = self.run(Box::new(|cx, routing_key| Box::new(SendAll::new(cx, routing_key))));
        Exchange::new(node, Hosts::All, WireCodec::of_parts::<(K, T)>())
    }

    /// Sends each key's partial values to its owner. All combining before an exchange goes this way.
    pub(crate) fn exchange_combined<C: Combiner<T>>(self, combiner: Arc<C>) -> Exchange<(K, C::Value)> {
        let node = self.run(Box::new(move |cx, routing_key| {
            Box::new(PreCombine::new(combiner.clone(), SendAll::new(cx, routing_key)))
        }));
        Exchange::new(node, Hosts::All, WireCodec::of_parts::<(K, C::Value)>())
    }

    fn run(self, new_target: NewTarget<K, T>) -> Draft {
        self.node.run(Box::new(Group { feed: self.feed, new_target, routing_key: self.routing_key }));
        self.node
    }
}

struct Grouping<T, F>(F, PhantomData<fn(T)>);

impl<T: 'static, K, U, F: Fn(T, &mut KeyedEmitter<K, U>) + Send + Sync + 'static> Feed<K, U>
    for Grouping<T, F>
{
    fn feed(&self, _: &Context, tuples: &mut dyn Tuples, out: &mut KeyedEmitter<K, U>) {
        for tuple in tuples.typed().drain(..) {
            self.0(tuple, out);
        }
    }
}

type NewTarget<K, T> = Box<dyn Fn(&Rc<Context>, KeyEncoder<K>) -> Box<dyn Target<K, T>> + Send + Sync>;

struct Group<K, T> {
    feed: Box<dyn Feed<K, T>>,
    new_target: NewTarget<K, T>,
    routing_key: KeyEncoder<K>,
}

impl<K: Key, T: 'static> Operator for Group<K, T> {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let target = || sampled(cx, self.routing_key, (self.new_target)(cx, self.routing_key));
        let (emitter, count) = local.get_or(&|| (KeyedEmitter::new(target()), 0_usize));
        *count += tuples.count();
        self.feed.feed(cx, tuples, emitter);
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let mut tuples = 0;
        if let Some((emitter, count)) = local.existing::<(KeyedEmitter<K, T>, usize)>() {
            emitter.finish()?;
            tuples = std::mem::take(count);
        }
        self.feed.finish(cx, tuples).map(|()| Step::Done)
    }
}

impl<K, T> fmt::Debug for GroupedStream<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.describe(f, "GroupedStream(from ")
    }
}
