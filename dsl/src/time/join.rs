//! Joining two streams across batches.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::late::Late;
use super::stream::{post, union};
use super::watermark::{Marks, Tracker, stay};
use super::{TimedGroups, millis};
use crate::exec::Step;
use crate::state::{Logic, StateSpec, Turn, persist_with};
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
        let pairs = pairs.filter_map(|(key, left, right)| Some((key, left, right?))).hidden();
        Joined { pairs, late_left, late_right }
    }

    /// [`join_within`](Self::join_within), and also each left tuple that found no partner, once none can come.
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
        let left = self.stream.map(|(key, (time, left))| (key, (time, Side::Left(left)))).hidden();
        let right = other.stream.map(|(key, (time, right))| (key, (time, Side::Right(right)))).hidden();
        let verb = if outer { "left_join_within" } else { "join_within" };
        let both = left.merge(right).hidden();
        both.source.edit(|node| node.verb = verb);
        let before = millis(&both.source, "`before`", before, 0);
        let after = millis(&both.source, "`after`", after, 0);
        let tracker = Tracker::new(&union(self.sources, other.sources), name);
        let watermark = tracker.watermark.clone();
        let (state, pairs) = persist_with(verb, post(both), name, spec, move |wiring, _| Joiner::<K, L, R> {
            marks: watermark.marks(wiring),
            before,
            after,
            outer,
            late_left: Late::new(wiring, 4, watermark.marks(wiring)),
            late_right: Late::new(wiring, 5, watermark.marks(wiring)),
        });
        tracker.serve(&state, format!("a join from {before} ms before to {after} ms after"), stay);
        Joined { pairs, late_left: state.node().output(), late_right: state.node().output() }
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
    marks: Marks,
    before: i64,
    after: i64,
    outer: bool,
    late_left: Late<(K, L)>,
    late_right: Late<(K, R)>,
}

type JoinTurn<'a, K, L, R> = Turn<'a, K, Waiting<L, R>, (K, L, Option<R>)>;

impl<K: Key, L: Value, R: Value> Logic<K, Waiting<L, R>, (i64, Side<L, R>), (K, L, Option<R>)>
    for Joiner<K, L, R>
{
    fn take(&mut self, turn: JoinTurn<'_, K, L, R>, mail: Vec<(K, (i64, Side<L, R>))>) -> Result<(), Error> {
        let Turn { shard, txid, out, .. } = turn;
        let watermark = self.marks.before(txid);
        for (place, (time, side)) in shard.locate_mail(mail, &mut Vec::new())? {
            let key = shard.key(place).clone();
            if time < watermark {
                match side {
                    Side::Left(left) => self.late_left.emit(time, (key, left)),
                    Side::Right(right) => self.late_right.emit(time, (key, right)),
                }
                continue;
            }
            let Waiting { left: lefts, right: rights } = shard
                .change(place, txid)
                .get_or_insert_with(|| Waiting { left: Vec::new(), right: Vec::new() });
            let last_partner = match side {
                Side::Left(left) => {
                    let first = rights.partition_point(|right| right.0 < time - self.before);
                    let mut fate = Fate::Open;
                    for (_, right) in rights[first..].iter().take_while(|right| right.0 <= time + self.after)
                    {
                        fate = Fate::Paired;
                        out((key.clone(), left.clone(), Some(right.clone())));
                    }
                    lefts.insert(lefts.partition_point(|left| left.0 <= time), (time, left, fate));
                    time + self.after
                }
                Side::Right(right) => {
                    let first = lefts.partition_point(|left| left.0 < time - self.after);
                    let mut missed = false;
                    for (_, left, fate) in
                        lefts[first..].iter_mut().take_while(|left| left.0 <= time + self.before)
                    {
                        if *fate == Fate::Alone {
                            missed = true;
                        } else {
                            *fate = Fate::Paired;
                            out((key.clone(), left.clone(), Some(right.clone())));
                        }
                    }
                    if missed {
                        self.late_right.emit(time, (key, right.clone()));
                    }
                    rights.insert(rights.partition_point(|right| right.0 <= time), (time, right));
                    time + self.before
                }
            };
            shard.advance_due(place, txid, last_partner + 1);
        }
        Ok(())
    }

    fn close(&mut self, turn: JoinTurn<'_, K, L, R>) -> Result<Step, Error> {
        let Turn { shard, txid, out, env, .. } = turn;
        let mark = self.marks.after(txid);
        let before = self.before;
        let after = self.after;
        let through = if self.outer { mark.through() } else { mark.time };
        let step = shard.visit_due(through, |shard, place| {
            let Some(mut waiting) = shard.change(place, txid).take() else { return Ok(()) };
            for (_, left, fate) in
                waiting.left.iter_mut().take_while(|left| self.outer && left.0 + after < through)
            {
                if *fate == Fate::Open {
                    *fate = Fate::Alone;
                    out((shard.key(place).clone(), left.clone(), None));
                }
            }
            waiting.left.retain(|left| left.0 + after >= mark.time);
            waiting.right.retain(|right| right.0 + before >= mark.time);
            let firsts = [
                waiting.left.first().map(|left| left.0 + after),
                waiting.right.first().map(|right| right.0 + before),
            ];
            let due = firsts.into_iter().flatten().min().map(|last_partner| last_partner + 1);
            *shard.change(place, txid) = due.map(|_| waiting);
            shard.set_due(place, txid, due);
            Ok(())
        })?;
        mark.wake_for(shard.next_due(), env);
        Ok(step)
    }
}
