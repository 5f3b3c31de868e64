//! Joining two streams across batches.

use std::time::Duration;
use std::vec::Drain;

use serde::{Deserialize, Serialize};

use super::late::Late;
use super::stream::{TimedGroups, all_sources, exchange_pairs};
use super::watermark::{Tracker, WatermarkId, unforced_end};
use crate::clock::millis;
use crate::exec::{Context, Step};
use crate::plan::{Dues, Port, Verb};
use crate::shard::Shard;
use crate::state::{KeyRejects, Logic, MapState, Places, StateSpec, Update};
use crate::{Error, Key, Stream, Value};

/// What [`join_within`](TimedGroups::join_within) gives. `M` is `R`, or `Option<R>` in a left join.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct Joined<K, L, R, M> {
    /// Each pair, once, as soon as both of its tuples have come.
    pub pairs: Stream<(K, L, M)>,
    /// The left tuples that came after the watermark had passed them.
    pub late_left: Stream<(K, L)>,
    /// The right tuples that did.
    pub late_right: Stream<(K, R)>,
}

impl<K: Key, L: Value> TimedGroups<K, L> {
    /// Pairs each tuple with every tuple of `other` that has the same key, and a time from `before` earlier to
    /// `after` later, both included. Tuples wait in a state called `name` until no partner can come.
    ///
    /// Cost: an exchange of both streams. Each tuple is stored while it waits, and copied for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let asks = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let answers = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let joined = asks.join_within("waiting", Opaque::memory(), answers, ms(0), ms(5));
    ///     joined.pairs.map(|((), ask, answer)| (ask, answer))
    /// })?;
    /// assert_eq!(rows, [(1, 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "intervalJoin")]
    #[track_caller]
    pub fn join_within<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        before: Duration,
        after: Duration,
    ) -> Joined<K, L, R, R> {
        let Joined { pairs, late_left, late_right } = self.join(name, spec, other, (before, after), false);
        let pairs = pairs.filter_map(|(key, left, right)| Some((key, left, right?))).internal();
        Joined { pairs, late_left, late_right }
    }

    /// [`join_within`](Self::join_within), and also each left tuple that found no partner, once none can come.
    ///
    /// Cost: an exchange of both streams. Each tuple is stored while it waits, and copied for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let asks = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let answers = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let joined = asks.left_join_within("waiting", Opaque::memory(), answers, ms(0), ms(5));
    ///     joined.pairs.map(|((), ask, answer)| (ask, answer))
    /// })?;
    /// assert_eq!(rows, [(1, Some(2)), (11, None)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join_within<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        before: Duration,
        after: Duration,
    ) -> Joined<K, L, R, Option<R>> {
        self.join(name, spec, other, (before, after), true)
    }

    #[track_caller]
    fn join<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        (before, after): (Duration, Duration),
        outer: bool,
    ) -> Joined<K, L, R, Option<R>> {
        let left = self.stream.map(|(key, (time, left))| (key, (time, Side::Left(left)))).internal();
        let right = other.stream.map(|(key, (time, right))| (key, (time, Side::Right(right)))).internal();
        let verb = if outer { Verb::LeftJoinWithin } else { Verb::JoinWithin };
        let both = left.union(right).internal();
        both.source.lock().verb = verb;
        let before = millis(&both.source, "`before`", before, 0);
        let after = millis(&both.source, "`after`", after, 0);
        let tracker = Tracker::new(&all_sources(self.sources, other.sources), name);
        let (state, rejects) = MapState::stored(verb, exchange_pairs(both), name, spec);
        let (pairs, out) = state.node().output();
        let (late_left, left) = Late::new(state.node(), &tracker.watermark);
        let (late_right, right) = Late::new(state.node(), &tracker.watermark);
        let watermark = tracker.watermark.clone();
        state.keep_with(Joiner {
            watermark,
            before,
            after,
            outer,
            out,
            late_left: left,
            late_right: right,
            rejects,
        });
        let shape = format!("a join from {before} ms before to {after} ms after");
        tracker.serve(&state.handle, Dues::Timers, shape, unforced_end());
        Joined { pairs, late_left, late_right }
    }
}

#[derive(Serialize, Deserialize)]
enum Side<L, R> {
    Left(L),
    Right(R),
}

/// One key's tuples that could still find a partner, by time.
#[derive(Clone, Serialize, Deserialize)]
struct Waiting<L, R> {
    left: Vec<(i64, L, Fate)>,
    right: Vec<(i64, R)>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Fate {
    Open,
    Paired,
    /// The end of an input had it emitted without a partner, so one that comes in a later run is late.
    Alone,
}

struct Joiner<K, L, R> {
    watermark: WatermarkId,
    before: i64,
    after: i64,
    outer: bool,
    out: Port<(K, L, Option<R>)>,
    late_left: Late<(K, L)>,
    late_right: Late<(K, R)>,
    rejects: KeyRejects<K>,
}

impl<K: Key, L: Value, R: Value> Logic for Joiner<K, L, R> {
    type Key = K;
    type Value = Waiting<L, R>;
    type Input = (i64, Side<L, R>);

    fn apply(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Waiting<L, R>>,
        tuples: Drain<'_, (K, Self::Input)>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let watermark = self.watermark.on(cx).before(txid);
        let mut out = cx.output(self.out);
        for (key, (time, side)) in tuples {
            let place = places.take();
            if time < watermark {
                match side {
                    Side::Left(left) => self.late_left.emit(cx, time, (key, left)),
                    Side::Right(right) => self.late_right.emit(cx, time, (key, right)),
                }
                continue;
            }
            let Waiting { left: lefts, right: rights } = shard
                .change(place, txid)
                .get_or_insert_with(|| Waiting { left: Vec::new(), right: Vec::new() });
            let last_partner = match side {
                Side::Left(left) => {
                    let mut fate = Fate::Open;
                    for (_, right) in &rights[between(rights, time - self.before, time + self.after)] {
                        fate = Fate::Paired;
                        out.emit((key.clone(), left.clone(), Some(right.clone())));
                    }
                    lefts.insert(count_before(lefts, time + 1), (time, left, fate));
                    time + self.after
                }
                Side::Right(right) => {
                    let partners = between(lefts, time - self.after, time + self.before);
                    let mut missed = false;
                    for (_, left, fate) in &mut lefts[partners] {
                        if *fate == Fate::Alone {
                            missed = true;
                        } else {
                            *fate = Fate::Paired;
                            out.emit((key.clone(), left.clone(), Some(right.clone())));
                        }
                    }
                    if missed {
                        self.late_right.emit(cx, time, (key, right.clone()));
                    }
                    rights.insert(count_before(rights, time + 1), (time, right));
                    time + self.before
                }
            };
            shard.advance_due(place, txid, last_partner + 1);
        }
        Ok(())
    }

    fn close(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Waiting<L, R>>,
    ) -> Result<Step, Error> {
        let watermark = self.watermark.on(cx).after(txid);
        let &Self { before, after, outer, .. } = self;
        let through = if outer { watermark.through() } else { watermark.time };
        let mut out = cx.output(self.out);
        let done = shard.visit_due(through, |shard, place| {
            let Some(mut waiting) = shard.change(place, txid).take() else { return Ok(()) };
            let settled = if outer { count_before(&waiting.left, through.saturating_sub(after)) } else { 0 };
            for (_, left, fate) in &mut waiting.left[..settled] {
                if *fate == Fate::Open {
                    *fate = Fate::Alone;
                    out.emit((shard.key(place).clone(), left.clone(), None));
                }
            }
            waiting.left.drain(..count_before(&waiting.left, watermark.time.saturating_sub(after)));
            waiting.right.drain(..count_before(&waiting.right, watermark.time.saturating_sub(before)));
            let last_partner = match (&waiting.left[..], &waiting.right[..]) {
                ([left, ..], [right, ..]) => (left.0 + after).min(right.0 + before),
                ([left, ..], []) => left.0 + after,
                ([], [right, ..]) => right.0 + before,
                ([], []) => {
                    shard.set_due(place, txid, None);
                    return Ok(());
                }
            };
            *shard.change(place, txid) = Some(waiting);
            shard.set_due(place, txid, Some(last_partner + 1));
            Ok(())
        })?;
        watermark.wake_for(shard.next_due(), cx);
        Ok(Step::done_if(done))
    }

    fn refused(&self, cx: &Context, key: &K, _: bool, cause: anyhow::Error) {
        self.rejects.emit(cx, key, cause);
    }

    fn rejected_port(&self) -> usize {
        self.rejects.port()
    }
}

/// A waiting tuple of either side.
trait Timed {
    fn time(&self) -> i64;
}

impl<L> Timed for (i64, L, Fate) {
    fn time(&self) -> i64 {
        self.0
    }
}

impl<R> Timed for (i64, R) {
    fn time(&self) -> i64 {
        self.0
    }
}

fn count_before<T: Timed>(sorted: &[T], time: i64) -> usize {
    sorted.partition_point(|tuple| tuple.time() < time)
}

/// Both ends are included.
fn between<T: Timed>(sorted: &[T], first: i64, last: i64) -> std::ops::Range<usize> {
    count_before(sorted, first)..count_before(sorted, last + 1)
}
