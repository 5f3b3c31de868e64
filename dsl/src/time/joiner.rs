//! The operator of a join by time.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize};

use super::join_rows::{Arrival, Fate, JoinRows, LEFT, RIGHT, prefix};
use super::join_rows::{show_as_of, show_within};
use super::late::Late;
use super::onward::{Onward, both_forms};
use super::stream::{TimedGroups, TimedStream, all_sources, exchange_pairs};
use super::waiting::repack_key;
use super::watermark::{Source, Tracker, unforced_end};
use super::within::{Reach, Until, Within};
use crate::draft::Draft;
use crate::exec::{Context, Step};
use crate::plan::{Dues, Port, Verb};
use crate::rows::{DueStatus, Roots, RowEncoder, Tree, Upgrade, decode_row};
use crate::shard::SharedShard;
use crate::state::{AnyLogic, KeyRejects, StateHandle, StateSpec, Update};
use crate::store::Codec;
use crate::tuples::Tuples;
use crate::{Error, Key, Rejected, Stream, Value};

/// What a join by time gives. `A` and `M` are `L` and `R`, in an `Option` where that side can be missing.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct Joined<K, L, R, M, A = L> {
    /// Each pair, once, as soon as both of its tuples have come. A join as of a time waits for the watermark.
    pub pairs: Stream<(K, A, M)>,
    /// The same, for a window or another join. A pair has the later time of its tuples, and a tuple without a partner the
    /// last time at which one could have come.
    pub pairs_timed: TimedStream<(K, A, M)>,
    /// The left tuples that came after the watermark had passed them.
    pub late_left: Stream<(K, L)>,
    /// The right tuples that did.
    pub late_right: Stream<(K, R)>,
    /// The keys of the tuples that could never be stored, and so are in no pair. If nothing reads this stream, such a
    /// tuple stops the job.
    pub rejected: Stream<Rejected<K>>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Side<L, R> {
    Left(L),
    Right(R),
}

pub(super) type TimedPair<K, L, R> = (i64, (K, Option<L>, Option<R>));

/// The streams that every kind of join has.
pub(super) struct JoinStreams<K, L, R> {
    pairs: Stream<TimedPair<K, L, R>>,
    source: Source,
    late_left: Stream<(K, L)>,
    late_right: Stream<(K, R)>,
    rejected: Stream<Rejected<K>>,
}

/// The operator's ends of those.
pub(super) struct JoinPorts<K, L, R> {
    pub pairs: Port<TimedPair<K, L, R>>,
    pub onward: Onward,
    pub late_left: Late<(K, L)>,
    pub late_right: Late<(K, R)>,
    pub rejects: KeyRejects<K>,
}

/// A join's state, before it has an operator.
pub(super) struct JoinState {
    pub state: StateHandle,
    pub tracker: Tracker,
    /// The node to refuse if the verb's arguments are wrong.
    pub union: Draft,
}

#[track_caller]
pub(super) fn add_join_state<K: Key, L: Value, R: Value>(
    verb: Verb,
    (name, spec): (&str, StateSpec),
    (left, right): (TimedGroups<K, L>, TimedGroups<K, R>),
) -> (JoinState, JoinPorts<K, L, R>, JoinStreams<K, L, R>) {
    let lefts = left.stream.map(|(key, (time, left))| (key, (time, Side::Left(left)))).internal();
    let rights = right.stream.map(|(key, (time, right))| (key, (time, Side::Right(right)))).internal();
    let both = lefts.union(rights).internal();
    let union = both.source.clone();
    union.lock().verb = verb;
    union.lock().name = Some(name.to_owned());
    let tracker = Tracker::new(&all_sources(left.sources, right.sources), name);
    let node = exchange_pairs::<K, (i64, Side<L, R>)>(both).receiver(verb);
    let (rejected, rejects) = KeyRejects::new(&node);
    let state = StateHandle::with_rows(&node, name, spec, rejected.id);
    state.show_rows::<K>(if verb == Verb::JoinAsOf { show_as_of } else { show_within });
    let (pairs, pairs_port) = node.output();
    let (late_left, left_port) = Late::new(&node, &tracker.watermark);
    let (late_right, right_port) = Late::new(&node, &tracker.watermark);
    let (source, onward) = Onward::new(&node, &tracker.watermark, 1);
    (
        JoinState { state, tracker, union },
        JoinPorts { pairs: pairs_port, onward, late_left: left_port, late_right: right_port, rejects },
        JoinStreams { pairs, source, late_left, late_right, rejected },
    )
}

impl<K: Key, L: Value, R: Value> JoinStreams<K, L, R> {
    #[track_caller]
    #[allow(clippy::type_complexity)]
    pub fn project<A: Value, M: Value>(
        self,
        pair: fn(TimedPair<K, L, R>) -> Option<(i64, (K, A, M))>,
    ) -> Joined<K, L, R, M, A> {
        let (pairs, pairs_timed) = both_forms(self.pairs.project(pair), self.source);
        Joined {
            pairs,
            pairs_timed,
            late_left: self.late_left,
            late_right: self.late_right,
            rejected: self.rejected,
        }
    }
}

/// `outer` says for each side whether its tuples without a partner are emitted.
#[track_caller]
pub(super) fn add_join<K: Key, L: Value, R: Value>(
    (verb, outer): (Verb, [bool; 2]),
    stored: (&str, StateSpec),
    sides: (TimedGroups<K, L>, TimedGroups<K, R>),
    within: Within<L>,
) -> JoinStreams<K, L, R> {
    let (JoinState { state, tracker, union }, ports, streams) = add_join_state(verb, stored, sides);
    let reach = within.check(&union);
    state.upgraded_by(Box::new(Format1::<K, L, R>(reach.clone(), PhantomData)));
    tracker.serve(&state, Dues::Timers, reach.to_string(), unforced_end());
    state.keep_with(Box::new(Joiner { rows: JoinRows { reach, outer }, until: within.until, ports }));
    streams
}

struct Joiner<K, L, R> {
    rows: JoinRows,
    until: Option<Until<L>>,
    ports: JoinPorts<K, L, R>,
}

impl<K: Key, L: Value, R: Value> AnyLogic for Joiner<K, L, R> {
    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error> {
        let &mut Update { cx, txid, .. } = update;
        let JoinPorts { pairs, onward, late_left, late_right, rejects } = &self.ports;
        let watermark = onward.watermark.on(cx).before(txid);
        let shard = &mut *shard.typed();
        let tuples = tuples.typed::<(K, (i64, Side<L, R>))>();
        let roots = Roots::locate(shard, tuples.len(), &|index| &tuples[index].0)?;
        let [lefts, rights] = update.local.get::<[RowEncoder; 2]>();
        let mut out = cx.output(*pairs);
        for (index, (key, (time, side))) in tuples.drain(..).enumerate() {
            let tree = &mut roots.tree(shard, index, txid);
            let is_late = match &side {
                _ if time < watermark => Ok(true),
                Side::Left(left) => {
                    let carried = self.until.as_ref().map(|until| until(left).as_millis());
                    let last = self.rows.reach.last_for_left(time, carried);
                    let row = lefts.encode(&prefix(Fate::Open, time), left);
                    self.rows.add(tree, Arrival { side: LEFT, time, last, row }, &mut |time, right| {
                        out.emit((time, (key.clone(), Some(left.clone()), Some(decode_row(right)?))));
                        Ok(())
                    })?
                }
                Side::Right(right) => {
                    let last = self.rows.reach.last_for_right(time);
                    let row = rights.encode(&prefix(Fate::Open, time), right);
                    self.rows.add(tree, Arrival { side: RIGHT, time, last, row }, &mut |time, left| {
                        out.emit((time, (key.clone(), Some(decode_row(left)?), Some(right.clone()))));
                        Ok(())
                    })?
                }
            };
            match (is_late, side) {
                (Ok(false), _) => {}
                (Ok(true), Side::Left(left)) => late_left.emit(cx, time, (key, left)),
                (Ok(true), Side::Right(right)) => late_right.emit(cx, time, (key, right)),
                (Err(cause), _) => rejects.emit(cx, &key, cause),
            }
        }
        Ok(())
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        let cx = update.cx;
        let watermark = self.ports.onward.watermark.on(cx).after(update.txid);
        let through = if self.rows.outer == [false; 2] { watermark.time } else { watermark.through() };
        let mut out = cx.output(self.ports.pairs);
        let mut latest = i64::MIN;
        let step = update.visit_due_trees(&mut shard.typed(), through, &mut |tree, budget| {
            self.rows.settle(tree, watermark, budget, &mut |key, side, time, tuple| {
                let key = decode_row(key)?;
                latest = latest.max(time);
                let pair = if side == LEFT {
                    (key, Some(decode_row(tuple)?), None)
                } else {
                    (key, None, Some(decode_row(tuple)?))
                };
                out.emit((time, pair));
                Ok(())
            })
        });
        self.ports.onward.note(cx, latest);
        step
    }

    fn after_seal(&self, cx: &Context, status: DueStatus) {
        self.ports.onward.report_and_wake(cx, status);
    }
}

struct Format1<K, L, R>(Reach, PhantomData<fn(K, L, R)>);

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
        for &(time, ref left, fate) in &waiting.left {
            LEFT.push(tree, self.0.last_for_left(time, None), lefts.encode(&prefix(fate, time), left))??;
        }
        // Format 1 does not say whether these have had a partner.
        for &(time, ref right) in &waiting.right {
            RIGHT.push(
                tree,
                self.0.last_for_right(time),
                rights.encode(&prefix(Fate::Paired, time), right),
            )??;
        }
        Ok(())
    }
}
