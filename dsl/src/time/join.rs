//! Joining two streams across batches.

use std::marker::PhantomData;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::join_rows::{Fate, Interval, LEFT, RIGHT};
use super::late::Late;
use super::stream::{TimedGroups, all_sources, exchange_pairs};
use super::waiting::repack_key;
use super::watermark::{Tracker, WatermarkId, unforced_end};
use crate::clock::millis;
use crate::exec::{Context, Step};
use crate::plan::{Dues, Port, Verb};
use crate::rows::{DueStatus, Roots, RowEncoder, Tree, Upgrade, decode_row};
use crate::shard::SharedShard;
use crate::state::{AnyLogic, KeyRejects, StateHandle, StateSpec, Update};
use crate::store::Codec;
use crate::tuples::Tuples;
use crate::{Error, Key, Rejected, Stream, Value};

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
    /// The keys of the tuples that could never be stored, and so are in no pair. If nothing reads this stream, such a
    /// tuple stops the job.
    pub rejected: Stream<Rejected<K>>,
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
        let Joined { pairs, late_left, late_right, rejected } =
            self.join(name, spec, other, (before, after), false);
        let pairs = pairs.filter_map(|(key, left, right)| Some((key, left, right?))).internal();
        Joined { pairs, late_left, late_right, rejected }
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
        let node = exchange_pairs(both).receiver(verb);
        let (rejected, rejects) = KeyRejects::new(&node);
        let state = StateHandle::with_rows(&node, name, spec, rejected.id);
        let (pairs, out) = node.output();
        let (late_left, left) = Late::new(&node, &tracker.watermark);
        let (late_right, right) = Late::new(&node, &tracker.watermark);
        let watermark = tracker.watermark.clone();
        let interval = Interval { before, after, outer };
        state.keep_with(Box::new(Joiner {
            watermark,
            interval,
            out,
            late_left: left,
            late_right: right,
            rejects,
        }));
        state.upgraded_by(Box::new(Format1::<K, L, R>(PhantomData)));
        let shape = format!("a join from {before} ms before to {after} ms after");
        tracker.serve(&state, Dues::Timers, shape, unforced_end());
        Joined { pairs, late_left, late_right, rejected }
    }
}

#[derive(Serialize, Deserialize)]
enum Side<L, R> {
    Left(L),
    Right(R),
}

struct Joiner<K, L, R> {
    watermark: WatermarkId,
    interval: Interval,
    out: Port<(K, L, Option<R>)>,
    late_left: Late<(K, L)>,
    late_right: Late<(K, R)>,
    rejects: KeyRejects<K>,
}

impl<K: Key, L: Value, R: Value> AnyLogic for Joiner<K, L, R> {
    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error> {
        let &mut Update { cx, txid, .. } = update;
        let watermark = self.watermark.on(cx).before(txid);
        let shard = &mut *shard.typed();
        let tuples = tuples.typed::<(K, (i64, Side<L, R>))>();
        let roots = Roots::locate(shard, tuples.len(), &|index| &tuples[index].0)?;
        let [lefts, rights] = update.local.get::<[RowEncoder; 2]>();
        let mut out = cx.output(self.out);
        for (index, (key, (time, side))) in tuples.drain(..).enumerate() {
            let tree = &mut roots.tree(shard, index, txid);
            let added = match side {
                Side::Left(left) if time < watermark => {
                    self.late_left.emit(cx, time, (key, left));
                    continue;
                }
                Side::Right(right) if time < watermark => {
                    self.late_right.emit(cx, time, (key, right));
                    continue;
                }
                Side::Left(left) => {
                    let pair = &mut |right: &[u8]| {
                        out.emit((key.clone(), left.clone(), Some(decode_row(right)?)));
                        Ok(())
                    };
                    self.interval.add(tree, LEFT, time, lefts.encode(&[], &left), pair)?.map(drop)
                }
                Side::Right(right) => {
                    let pair = &mut |left: &[u8]| {
                        out.emit((key.clone(), decode_row(left)?, Some(right.clone())));
                        Ok(())
                    };
                    let missed = self.interval.add(tree, RIGHT, time, rights.encode(&[], &right), pair)?;
                    if let Ok(true) = missed {
                        self.late_right.emit(cx, time, (key.clone(), right));
                    }
                    missed.map(drop)
                }
            };
            if let Err(cause) = added {
                self.rejects.emit(cx, &key, cause);
            }
        }
        Ok(())
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        let watermark = self.watermark.on(update.cx).after(update.txid);
        let through = if self.interval.outer { watermark.through() } else { watermark.time };
        let mut out = update.cx.output(self.out);
        update.visit_due_trees(&mut shard.typed(), through, &mut |tree, budget| {
            self.interval.settle(tree, watermark, budget, &mut |key, left| {
                out.emit((decode_row(key)?, decode_row(left)?, None));
                Ok(())
            })
        })
    }

    fn after_seal(&self, cx: &Context, status: DueStatus) {
        self.watermark.on(cx).after(cx.txid()).wake_for(status.next, cx);
    }
}

struct Format1<K, L, R>(PhantomData<fn(K, L, R)>);

/// A key's value in format 1.
#[derive(Deserialize)]
struct Waiting<L, R> {
    left: Vec<(i64, L, Fate)>,
    right: Vec<(i64, R)>,
}

impl<K: Key, L: Value, R: Value> Upgrade for Format1<K, L, R> {
    fn key(&self, codec: Codec, key: &[u8]) -> anyhow::Result<Vec<u8>> {
        repack_key::<K>(codec, key)
    }

    fn rows(&self, codec: Codec, value: &[u8], tree: &mut Tree<'_>) -> anyhow::Result<()> {
        let waiting: Waiting<L, R> = codec.decode(value)?;
        let [mut lefts, mut rights]: [RowEncoder; 2] = Default::default();
        for (time, left, fate) in &waiting.left {
            LEFT.push(tree, *time, lefts.encode(&[*fate as u8], left))??;
        }
        for (time, right) in &waiting.right {
            RIGHT.push(tree, *time, rights.encode(&[Fate::Paired as u8], right))??;
        }
        Ok(())
    }
}
