//! Joining a stream with the versions of a table.

use super::join_rows::{LEFT, RIGHT};
use super::joiner::{JoinPorts, JoinState, Joined, Side, add_join_state};
use super::stream::TimedGroups;
use super::waiting::{time_of, within_budget};
use crate::exec::{Context, Step};
use crate::plan::{Dues, Verb};
use crate::rows::{DueStatus, Roots, RowEncoder, Tree, decode_row};
use crate::shard::SharedShard;
use crate::state::{AnyLogic, StateSpec, Update};
use crate::tuples::Tuples;
use crate::{Error, Key, Value};

impl<K: Key, L: Value> TimedGroups<K, L> {
    /// Pairs each tuple with the version that its key had in `table` at the tuple's time: the latest from before or at
    /// that time, if there is one. Of versions with one time, the last to arrive holds; [`in_order_by`](Self::in_order_by)
    /// sets another order. The pair has the tuple's time.
    ///
    /// A tuple waits in a state called `name` until the watermark of both streams has passed it, so give a table that
    /// seldom changes an `idle_after`. A late version is reported, and still counts for the tuples that follow.
    ///
    /// Cost: an exchange of both streams. Each tuple is stored while it waits, and each key's latest version for ever.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[(1, None), (5, None)], [(5, Some(110)), (7, Some(120))]], |events| {
    ///     let (timed, _) = events.event_time(EventTime::lateness(ms(0)), |event| Timestamp::from_millis(event.0));
    ///     let orders = timed.clone().filter(|event| event.1.is_none()).map(|event| event.0).group_by(|_| ());
    ///     let rates = timed.filter_map(|event| event.1).group_by(|_| ());
    ///     orders.join_as_of("priced", Opaque::memory(), rates).pairs.map(|((), order, rate)| (order, rate))
    /// })?;
    /// assert_eq!(rows, [(1, None), (5, Some(110))]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("temporal_join", "asof"))]
    #[track_caller]
    pub fn join_as_of<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        table: TimedGroups<K, R>,
    ) -> Joined<K, L, R, Option<R>> {
        let (JoinState { state, tracker, .. }, ports, streams) =
            add_join_state(Verb::JoinAsOf, (name, spec), (self, table));
        tracker.serve(&state, Dues::Timers, "a join as of a time".to_owned(), Box::new(|latest| latest + 1));
        state.keep_with(Box::new(AsOf(ports)));
        streams.project(|(time, (key, left, right))| Some((time, (key, left?, right))))
    }
}

struct AsOf<K, L, R>(JoinPorts<K, L, R>);

impl<K: Key, L: Value, R: Value> AnyLogic for AsOf<K, L, R> {
    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error> {
        let &mut Update { cx, txid, .. } = update;
        let JoinPorts { onward, late_left, late_right, rejects, .. } = &self.0;
        let watermark = onward.watermark.on(cx).before(txid);
        let shard = &mut *shard.typed();
        let tuples = tuples.typed::<(K, (i64, Side<L, R>))>();
        let roots = Roots::locate(shard, tuples.len(), &|index| &tuples[index].0)?;
        let [lefts, rights] = update.local.get::<[RowEncoder; 2]>();
        for (index, (key, (time, side))) in tuples.drain(..).enumerate() {
            let tree = &mut roots.tree(shard, index, txid);
            let stored = match side {
                Side::Left(left) if time < watermark => {
                    late_left.emit(cx, time, (key, left));
                    continue;
                }
                Side::Left(left) => LEFT.push(tree, time, lefts.encode(&[], &left))?,
                Side::Right(right) => {
                    let stored = RIGHT.push(tree, time, rights.encode(&[], &right))?;
                    if time < watermark {
                        late_right.emit(cx, time, (key.clone(), right));
                    }
                    stored
                }
            };
            match stored {
                Ok(()) => tree.advance_due(time + 1),
                Err(cause) => rejects.emit(cx, &key, cause),
            }
        }
        Ok(())
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        let watermark = self.0.onward.watermark.on(update.cx).after(update.txid).time;
        let mut out = update.cx.output(self.0.pairs);
        update.visit_due_trees(&mut shard.typed(), watermark, &mut |tree, budget| {
            let key: K = decode_row(tree.key())?;
            pair_up(tree, watermark, budget, &mut |time, left, right| {
                out.emit((time, (key.clone(), Some(decode_row(left)?), right.map(decode_row).transpose()?)));
                Ok(())
            })
        })
    }

    fn after_seal(&self, cx: &Context, status: DueStatus) {
        self.0.onward.report_and_wake(cx, status);
    }
}

/// Takes a tuple's time, the tuple and its version.
type Pair<'a> = dyn FnMut(i64, &[u8], Option<&[u8]>) -> Result<(), Error> + 'a;

/// Emits the tuples that are before the watermark, and lets go of the versions that no tuple can need. Returns whether
/// the budget was too small.
fn pair_up(
    tree: &mut Tree<'_>,
    watermark: i64,
    budget: &mut usize,
    pair: &mut Pair<'_>,
) -> Result<bool, Error> {
    let mut is_cut = false;
    // Each round takes the tuples that have one version.
    while !is_cut && let Some(time) = LEFT.first(tree, i64::MIN)?.filter(|&time| time < watermark) {
        let versions = RIGHT.ranks(tree, i64::MIN..time + 1)?;
        let mut version = None;
        tree.visit(
            versions.end.saturating_sub(1).max(versions.start)..versions.end,
            false,
            &mut |_, value| {
                version = Some(value.to_vec());
                Ok(())
            },
        )?;
        let until = RIGHT.first(tree, time + 1)?.unwrap_or(i64::MAX).min(watermark);
        let mut ripe = LEFT.ranks(tree, i64::MIN..until)?;
        is_cut = within_budget(&mut ripe, budget);
        tree.visit(ripe.clone(), false, &mut |key, left| pair(time_of(key)?, left, version.as_deref()))?;
        tree.remove_ranks(ripe)?;
    }
    let waiting = LEFT.first(tree, i64::MIN)?;
    let needed_from = waiting.unwrap_or(i64::MAX).min(watermark);
    let passed = RIGHT.ranks(tree, i64::MIN..needed_from)?;
    tree.remove_ranks(passed.start..passed.end.saturating_sub(1))?;
    let next = waiting.into_iter().chain(RIGHT.first(tree, needed_from)?).min();
    tree.set_due(next.map(|time| time + 1));
    Ok(is_cut)
}
