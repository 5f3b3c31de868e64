//! Streams whose tuples have times.

use std::fmt;
use std::time::Duration;

use leister_core::time::Timestamp;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::watermark::Source;
use crate::draft::Draft;
use crate::plan::{Traits, Verb};
use crate::state::StateSpec;
use crate::stream::Exchange;
use crate::{Data, Emitter, Key, Rejected, ShellBolt, Stream};

/// Tuples of type `T` that each have a time, and a watermark that says which times are complete.
///
/// What its verbs make of a tuple keeps that tuple's time.
#[must_use = "a stream does nothing until it ends in a state, a sink or a reply"]
pub struct TimedStream<T> {
    pub(super) stream: Stream<(i64, T)>,
    pub(super) sources: Vec<Source>,
    /// Times never go back.
    pub(super) ordered: bool,
}

/// A [`TimedStream`] whose tuples each have a key of type `K`.
#[must_use = "a stream does nothing until it ends in a state, a sink or a reply"]
#[derive(Clone)]
pub struct TimedGroups<K: Key, T: Send + 'static> {
    pub(super) stream: Stream<(K, (i64, T))>,
    pub(super) sources: Vec<Source>,
    /// Each key's times never go back.
    pub(super) ordered: bool,
}

impl<T: Send + 'static> TimedStream<T> {
    /// Calls `function` on each tuple with its time, which emits any number of tuples in its place.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.each(|_, _, out| out.emit_all([1, 2])).into_stream().map(|(time, tuple)| (time.as_millis(), tuple))
    /// })?;
    /// assert_eq!(rows, [(7, 1), (7, 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn each<U: Send + 'static>(
        self,
        function: impl Fn(Timestamp, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> TimedStream<U> {
        let stream = self.stream.each(move |(time, tuple), out| {
            function(
                Timestamp::from_millis(time),
                tuple,
                &mut Emitter::new(&mut |made| out.emit((time, made))),
            );
        });
        TimedStream { stream, sources: self.sources, ordered: self.ordered }
    }

    /// Replaces each tuple.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.map(|number| -number).into_stream().map(|(time, tuple)| (time.as_millis(), tuple))
    /// })?;
    /// assert_eq!(rows, [(7, -7)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn map<U: Send + 'static>(self, function: impl Fn(T) -> U + Send + Sync + 'static) -> TimedStream<U> {
        let stream = self.stream.map(move |(time, tuple)| (time, function(tuple)));
        TimedStream { stream, sources: self.sources, ordered: self.ordered }
    }

    /// Replaces each tuple by any number of others.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.flat_map(|number| [number, -number]).into_stream().map(|(time, tuple)| (time.as_millis(), tuple))
    /// })?;
    /// assert_eq!(rows, [(7, 7), (7, -7)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn flat_map<I: IntoIterator<Item: Send + 'static>>(
        self,
        function: impl Fn(T) -> I + Send + Sync + 'static,
    ) -> TimedStream<I::Item> {
        let stream = self
            .stream
            .flat_map(move |(time, tuple)| function(tuple).into_iter().map(move |made| (time, made)));
        TimedStream { stream, sources: self.sources, ordered: self.ordered }
    }

    /// Keeps the tuples that `keep` accepts. The others still move the watermark on.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7, 8]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.filter(|&number| number > 7).into_stream().map(|(time, tuple)| (time.as_millis(), tuple))
    /// })?;
    /// assert_eq!(rows, [(8, 8)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn filter(self, keep: impl Fn(&T) -> bool + Send + Sync + 'static) -> Self {
        Self { stream: self.stream.filter(move |(_, tuple)| keep(tuple)), ..self }
    }

    /// Replaces each tuple, or drops it.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7, 300]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.filter_map(|number| u8::try_from(number).ok()).into_stream().map(|(time, tuple)| (time.as_millis(), tuple))
    /// })?;
    /// assert_eq!(rows, [(7, 7)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn filter_map<U: Send + 'static>(
        self,
        function: impl Fn(T) -> Option<U> + Send + Sync + 'static,
    ) -> TimedStream<U> {
        let stream = self.stream.filter_map(move |(time, tuple)| Some((time, function(tuple)?)));
        TimedStream { stream, sources: self.sources, ordered: self.ordered }
    }

    /// [`Stream::shell_bolt`], for tuples that have their times. The child does not see the time, and what it emits
    /// has that of the tuple that it belongs to.
    ///
    /// ```no_run
    /// # use leister::{ShellBolt, prelude::*, testing::*};
    /// let rows = collect([["the cat"]], |lines| {
    ///     let (words, _) = lines.processing_time().shell_bolt::<Text>(ShellBolt::new("python3").args(["split.py"]));
    ///     words.into_stream()
    /// })?;
    /// assert_eq!(rows[0].0, rows[1].0);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn shell_bolt<U: DeserializeOwned + Send + 'static>(
        self,
        bolt: ShellBolt,
    ) -> (TimedStream<U>, Stream<Rejected<T>>)
    where
        T: Serialize,
    {
        let (stream, rejected) = self.stream.shell_bolt_on(bolt, |timed| timed, |time, made| (time, made));
        (TimedStream { stream, sources: self.sources, ordered: self.ordered }, rejected)
    }

    /// The tuples of both streams. The watermark waits for the partitions of both.
    ///
    /// Cost: as [`Stream::merge`].
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.clone().merge(timed).into_stream().map(|(time, tuple)| (time.as_millis(), tuple))
    /// })?;
    /// assert_eq!(rows, [(7, 7), (7, 7)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn merge(self, other: Self) -> Self {
        Self {
            stream: self.stream.merge(other.stream),
            sources: all_sources(self.sources, other.sources),
            ordered: self.ordered && other.ordered,
        }
    }

    /// [`Stream::dedup`], for tuples that have their times.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # use std::time::Duration;
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7], [7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let firsts = timed.dedup("seen", Opaque::memory(), Duration::from_secs(3600), |&id| id);
    ///     firsts.into_stream().map(|(time, tuple)| (time.as_millis(), tuple))
    /// })?;
    /// assert_eq!(rows, [(7, 7)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn dedup<I: Key>(
        self,
        name: &str,
        spec: StateSpec,
        ttl: Duration,
        id: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> Self
    where
        T: Data,
    {
        Self { stream: self.stream.dedup(name, spec, ttl, move |(_, tuple)| id(tuple)), ..self }
    }

    /// For a job that is run again and again on a growing input: the end of a run's input closes only what the
    /// watermark has passed. Without this, it closes every window and fires every timer.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let counts = timed.resumable().window("counts", Opaque::memory(), Windows::tumbling(ms(10)), Count);
    ///     counts.closed.map(|closed| (closed.window.start.as_millis(), closed.value))
    /// })?;
    /// assert_eq!(rows, [(0, 2)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn resumable(mut self) -> Self {
        self.sources.iter_mut().for_each(|source| source.strategy.resumable = true);
        self
    }

    /// Gives each tuple a key.
    ///
    /// Cost: a key for each tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.group_by(|number| number % 2).into_stream().map(|(key, _, tuple)| (key, tuple))
    /// })?;
    /// assert_eq!(rows, [(1, 7)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn group_by<K: Key>(self, key: impl Fn(&T) -> K + Send + Sync + 'static) -> TimedGroups<K, T> {
        let stream = self.stream.map_as(Verb::GroupBy, move |(time, tuple)| (key(&tuple), (time, tuple)));
        TimedGroups::new(stream, self.sources, self.ordered)
    }

    /// The tuples with their times.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.into_stream()
    /// })?;
    /// assert_eq!(rows, [(Timestamp::from_millis(7), 7)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn into_stream(self) -> Stream<(Timestamp, T)> {
        self.stream.map(|(time, tuple)| (Timestamp::from_millis(time), tuple)).internal()
    }
}

impl<K: Key, T: Send + 'static> TimedStream<(K, T)> {
    /// Takes the first half of each pair as the key of the second.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// let rows = collect([[('k', 7)]], |pairs| {
    ///     pairs.processing_time().group_by_key().into_stream().map(|(key, _, tuple)| (key, tuple + 1))
    /// })?;
    /// assert_eq!(rows, [('k', 8)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn group_by_key(self) -> TimedGroups<K, T> {
        let stream = self.stream.map_as(Verb::GroupBy, |(time, (key, tuple))| (key, (time, tuple)));
        TimedGroups::new(stream, self.sources, self.ordered)
    }
}

impl<K: Key, T: Send + 'static> TimedGroups<K, T> {
    fn new(stream: Stream<(K, (i64, T))>, sources: Vec<Source>, ordered: bool) -> Self {
        stream.source.lock().traits = Traits::REPEATABLE;
        Self { stream, sources, ordered }
    }

    /// Replaces each tuple, and keeps its key and time.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.group_by(|number| number % 2).map(|_| 'x').into_stream()
    /// })?;
    /// assert_eq!(rows, [(1, Timestamp::from_millis(7), 'x')]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn map<U: Send + 'static>(
        self,
        function: impl Fn(T) -> U + Send + Sync + 'static,
    ) -> TimedGroups<K, U> {
        let stream = self.stream.map(move |(key, (time, tuple))| (key, (time, function(tuple))));
        TimedGroups { stream, sources: self.sources, ordered: self.ordered }
    }

    /// The tuples with their keys and times.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[7]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.group_by(|_| 'k').into_stream()
    /// })?;
    /// assert_eq!(rows, [('k', Timestamp::from_millis(7), 7)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn into_stream(self) -> Stream<(K, Timestamp, T)> {
        self.stream.map(|(key, (time, tuple))| (key, Timestamp::from_millis(time), tuple)).internal()
    }
}

/// Sends every tuple to its key's owner.
#[track_caller]
pub(super) fn exchange_pairs<K: Key, T: Data>(pairs: Stream<(K, T)>) -> Exchange<(K, T)> {
    let groups = pairs.group_by_key();
    groups.node.lock().internal = true;
    groups.exchange()
}

pub(super) fn all_sources(mut sources: Vec<Source>, more: Vec<Source>) -> Vec<Source> {
    for new in more {
        match sources.iter_mut().find(|known| known.updates.id == new.updates.id) {
            Some(known) => {
                known.strategy.resumable |= new.strategy.resumable;
                known.shift.earlier = known.shift.earlier.max(new.shift.earlier);
                known.shift.later = known.shift.later.max(new.shift.later);
            }
            None => sources.push(new),
        }
    }
    sources
}

/// Refuses a node whose result would depend on where batches end.
pub(super) fn require_order(node: &Draft, ordered: bool) {
    if !ordered {
        node.misuse("in event time this needs each key's tuples in time order; put `in_order` before it");
    }
}

impl<T: Clone + Send + 'static> Clone for TimedStream<T> {
    fn clone(&self) -> Self {
        Self { stream: self.stream.clone(), sources: self.sources.clone(), ordered: self.ordered }
    }
}

impl<T> fmt::Debug for TimedStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stream.source.describe(f, "TimedStream(from ")
    }
}

impl<K: Key, T: Send + 'static> fmt::Debug for TimedGroups<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.stream.source.describe(f, "TimedGroups(from ")
    }
}
