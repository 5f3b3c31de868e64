use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use super::emitter::KeyedEmitter;
use super::numbered::{Numbered, Numbers};
use super::sampled::sampled;
use super::senders::{KeyedSender, PreCombine, Rekey};
use super::steps::{Feed, NewTarget, OpenStep, Replace, Replacements, lend};
use crate::aggregate::Combiner;
use crate::draft::Draft;
use crate::plan::{Hosts, Traits, Verb};
use crate::stream::{Exchange, Stream};
use crate::tuples::WireCodec;
use crate::{Data, Emitter, Key};

/// Tuples of type `T`, each with a key of type `K`. Grouping moves nothing; the verb that follows does.
#[must_use = "a stream does nothing until it ends in a state, a sink or a reply"]
pub struct GroupedStream<K, T> {
    /// The last node. It is completed by the next verb, which decides where its tuples go.
    pub(crate) node: Draft,
    step: Box<dyn OpenStep<K, T>>,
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
        GroupedStream::fed(
            self.node(Verb::GroupBy),
            Box::new(move |tuples, out| out.emit_list(tuples.typed(), &key)),
        )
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
        GroupedStream::fed(
            self.node(verb),
            Box::new(move |tuples, out| {
                for tuple in tuples.typed().drain(..) {
                    function(tuple, out);
                }
            }),
        )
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

    /// The same in a step that the user did not write. The pairs stay whole, which saves moving them.
    #[track_caller]
    pub(crate) fn group_pairs(self) -> GroupedStream<K, (K, T)> {
        let node = self.node(Verb::GroupByKey).internal();
        GroupedStream::fed(node, Box::new(|pairs, out| out.emit_pairs(pairs.typed())))
    }
}

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    fn new(node: Draft, step: Box<dyn OpenStep<K, T>>) -> Self {
        Self { node: node.traits(Traits::REPEATABLE), step }
    }

    fn fed(node: Draft, feed: Feed<K, T>) -> Self {
        Self::new(node, Box::new(feed))
    }

    /// Adds a node that gets each tuple with its key's number.
    #[track_caller]
    fn replace<U: Send + 'static>(
        self,
        verb: Verb,
        function: impl Fn(&mut Numbered<K, T>, &mut Replacements<K, U>) + Send + Sync + 'static,
    ) -> GroupedStream<K, U> {
        let (stream, port) = self.node.output::<()>();
        lend(&self.node, self.step, port.index);
        GroupedStream::new(stream.node(verb), Box::new(Replace(function, PhantomData)))
    }

    /// Calls `function` on each tuple, which emits any number of tuples under the same key.
    ///
    /// Cost: one call and a copy of the key for each tuple.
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
        self.replace(Verb::Each, move |input, out| {
            let mut numbers = Numbers::of(&mut input.numbers);
            for tuple in input.tuples.drain(..) {
                let number = numbers.take();
                let key = out.list.keys[number as usize].clone();
                function(&key, tuple, &mut Emitter::new(&mut |made| out.push(number, made)));
            }
        })
    }

    /// Replaces each tuple, and keeps its key.
    ///
    /// Cost: one call for each tuple.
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
        self.replace(Verb::Map, move |input, Replacements { list, .. }| {
            list.unshared = input.unshared;
            std::mem::swap(&mut list.numbers, &mut input.numbers);
            list.tuples.extend(input.tuples.drain(..).map(&function));
        })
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
        self.node.run(self.step.with_target(Box::new(move |cx| Box::new(Rekey { cx: cx.clone(), out }))));
        stream
    }

    /// Sends every tuple to its key's owner.
    pub(crate) fn exchange(self) -> Exchange<(K, T)>
    where
        T: Data,
    {
        self.exchange_through(
            WireCodec::of_parts::<(K, T)>(),
            Box::new(|cx| Box::new(KeyedSender::<(K, T)>::new(cx))),
        )
    }

    /// Sends each key's partial values to its owner.
    pub(crate) fn exchange_combined<C: Combiner<T>>(self, combiner: Arc<C>) -> Exchange<(K, C::Value)> {
        let codec = WireCodec::of_parts::<(K, C::Value)>();
        self.exchange_through(codec, Box::new(move |cx| Box::new(PreCombine::new(cx, combiner.clone()))))
    }

    /// Ends in a target that sends messages of type `M`, which `codec` is for.
    pub(crate) fn exchange_through<M: Send + 'static>(
        self,
        codec: WireCodec,
        new_target: NewTarget<K, T>,
    ) -> Exchange<M> {
        self.node.run(self.step.with_target(Box::new(move |cx| sampled(cx, new_target(cx)))));
        Exchange::new(self.node, Hosts::All, codec)
    }
}

impl<K, T> fmt::Debug for GroupedStream<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.describe(f, "GroupedStream(from ")
    }
}
