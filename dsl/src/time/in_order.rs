//! Sorting each key's tuples by time.

use std::marker::PhantomData;

use super::late::Late;
use super::onward::Onward;
use super::stream::{TimedGroups, exchange_pairs};
use super::waiting::{Timeline, repack_key, time_of, within_budget};
use super::watermark::Tracker;
use crate::exec::{Context, Step};
use crate::plan::{Dues, Port, Verb};
use crate::rows::{DueStatus, Roots, RowEncoder, SortKey, Tree, Upgrade, decode_row};
use crate::shard::SharedShard;
use crate::state::{AnyLogic, KeyRejects, StateHandle, StateSpec, Update};
use crate::store::Codec;
use crate::tuples::Tuples;
use crate::{Error, Key, Rejected, Stream, Value};

const WAITING: Timeline = Timeline(0);

impl<K: Key, T: Value> TimedGroups<K, T> {
    /// Holds each tuple, in a state called `name`, until the watermark reaches it, and so passes each key's tuples
    /// on in time order. Equal times keep their order of arrival. The second stream has the late tuples.
    ///
    /// Cost: an exchange of every tuple, which is stored while it waits.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[3, 1], [4, 2]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(5)), |&time| Timestamp::from_millis(time));
    ///     let (sorted, _late) = timed.group_by(|_| ()).in_order("waiting", Opaque::memory());
    ///     sorted.into_stream().map(|((), _, tuple)| tuple)
    /// })?;
    /// assert_eq!(rows, [1, 2, 3, 4]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "sort")]
    #[track_caller]
    pub fn in_order(self, name: &str, spec: StateSpec) -> (Self, Stream<(K, T)>) {
        let (sorted, late, _) = self.in_order_with_rejects(name, spec);
        (sorted, late)
    }

    /// [`in_order`](Self::in_order), with a third stream: the keys of the tuples that could never be stored. If nothing
    /// reads it, such a tuple stops the job.
    #[track_caller]
    pub fn in_order_with_rejects(
        self,
        name: &str,
        spec: StateSpec,
    ) -> (Self, Stream<(K, T)>, Stream<Rejected<K>>) {
        self.sort(name, spec, None)
    }

    /// Like [`in_order_with_rejects`](Self::in_order_with_rejects), but tuples of equal times go in the order of `tie`,
    /// and only then in that of their arrival. For that, a tuple waits until the watermark has passed it.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[(1, 'c')], [(1, 'b')], [(1, 'a')]], |pairs| {
    ///     let (timed, _) = pairs.event_time(EventTime::lateness(ms(0)), |pair| Timestamp::from_millis(pair.0));
    ///     let (sorted, ..) = timed.group_by(|_| ()).in_order_by("waiting", Opaque::memory(), |pair| pair.1);
    ///     sorted.into_stream().map(|((), _, pair)| pair.1)
    /// })?;
    /// assert_eq!(rows, ['a', 'b', 'c']);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn in_order_by<S: SortKey>(
        self,
        name: &str,
        spec: StateSpec,
        tie: impl Fn(&T) -> S + Send + Sync + 'static,
    ) -> (Self, Stream<(K, T)>, Stream<Rejected<K>>) {
        self.sort(name, spec, Some(Box::new(move |tuple, out| tie(tuple).write(out))))
    }

    #[track_caller]
    fn sort(
        self,
        name: &str,
        spec: StateSpec,
        tie: Option<Tie<T>>,
    ) -> (Self, Stream<(K, T)>, Stream<Rejected<K>>) {
        let tracker = Tracker::new(&self.sources, name);
        let delay = i64::from(tie.is_some());
        let shape =
            if tie.is_some() { "tuples to put in order, with ties" } else { "tuples to put in order" };
        let node = exchange_pairs(self.stream).receiver(Verb::InOrder);
        let (rejected, rejects) = KeyRejects::new(&node);
        let state = StateHandle::with_rows(&node, name, spec, rejected.id);
        let (stream, out) = node.output();
        let (late_stream, late) = Late::new(&node, &tracker.watermark);
        let (source, onward) = Onward::new(&node, &tracker.watermark, delay);
        state.show_rows::<K>(super::waiting::show_waiting);
        state.keep_with(Box::new(Sorter { onward, tie, out, late, rejects }));
        state.upgraded_by(Box::new(Format1::<K, T>(PhantomData)));
        tracker.serve(&state, Dues::Timers, shape.to_owned(), Box::new(move |latest| latest + delay));
        (Self { stream, sources: vec![source], ordered: true }, late_stream, rejected)
    }
}

/// Appends what orders a tuple among those of its time.
type Tie<T> = Box<dyn Fn(&T, &mut Vec<u8>) + Send + Sync>;

struct Sorter<K, T> {
    tie: Option<Tie<T>>,
    onward: Onward,
    out: Port<(K, (i64, T))>,
    late: Late<(K, T)>,
    rejects: KeyRejects<K>,
}

impl<K: Key, T: Value> AnyLogic for Sorter<K, T> {
    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error> {
        let &mut Update { cx, txid, .. } = update;
        let watermark = self.onward.watermark.on(cx).before(txid);
        let shard = &mut *shard.typed();
        let tuples = tuples.typed::<(K, (i64, T))>();
        let roots = Roots::locate(shard, tuples.len(), &|index| &tuples[index].0)?;
        let encoder = update.local.get::<RowEncoder>();
        let mut order = Vec::new();
        for (index, (key, (time, tuple))) in tuples.drain(..).enumerate() {
            if time < watermark {
                self.late.emit(cx, time, (key, tuple));
                continue;
            }
            let mut tree = roots.tree(shard, index, txid);
            order.clear();
            if let Some(tie) = &self.tie {
                tie(&tuple, &mut order);
            }
            match WAITING.push_ordered(&mut tree, time, &order, encoder.encode(&[], &tuple))? {
                Ok(()) => tree.advance_due(time + i64::from(self.tie.is_some())),
                Err(cause) => self.rejects.emit(cx, &key, cause),
            }
        }
        Ok(())
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        let through = self.onward.watermark.on(update.cx).after(update.txid).time;
        let mut out = update.cx.output(self.out);
        update.visit_due_trees(&mut shard.typed(), through, &mut |tree, budget| {
            let key: K = decode_row(tree.key())?;
            release(tree, through, self.tie.is_some().into(), budget, &mut |row, tuple| {
                out.emit((key.clone(), (time_of(row)?, decode_row(tuple)?)));
                Ok(())
            })
        })
    }

    fn after_seal(&self, cx: &Context, status: DueStatus) {
        self.onward.report_and_wake(cx, status);
    }
}

type Emit<'a> = dyn FnMut(&[u8], &[u8]) -> Result<(), Error> + 'a;

/// A tuple is due `delay` after its time. Returns whether the budget was too small.
fn release(
    tree: &mut Tree<'_>,
    through: i64,
    delay: i64,
    budget: &mut usize,
    emit: &mut Emit<'_>,
) -> Result<bool, Error> {
    let mut ripe = 0..tree.rank(&WAITING.key(through.saturating_add(1 - delay)))?;
    let is_cut = within_budget(&mut ripe, budget);
    tree.visit(ripe.clone(), false, emit)?;
    tree.remove_ranks(ripe)?;
    let next = WAITING.first(tree, i64::MIN)?;
    tree.set_due(next.map(|time| time + delay));
    Ok(is_cut)
}

/// A key's value was its tuples with their times.
struct Format1<K, T>(PhantomData<fn(K, T)>);

impl<K: Key, T: Value> Upgrade for Format1<K, T> {
    fn key(&self, codec: Codec, key: &[u8]) -> anyhow::Result<Vec<u8>> {
        repack_key::<K>(codec, key)
    }

    fn rows(&self, codec: Codec, value: &[u8], tree: &mut Tree<'_>) -> anyhow::Result<()> {
        let mut encoder = RowEncoder::default();
        for (time, tuple) in &codec.decode::<Vec<(i64, T)>>(value)? {
            WAITING.push(tree, *time, encoder.encode(&[], tuple))??;
        }
        Ok(())
    }
}
