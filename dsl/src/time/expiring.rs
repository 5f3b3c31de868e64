//! An aggregate whose keys expire as the watermark passes.

use std::marker::PhantomData;
use std::time::Duration;
use std::vec::Drain;

use super::stream::{TimedGroups, exchange_pairs, require_order};
use super::watermark::{Tracker, WatermarkId, unforced_end};
use super::window::{Folding, WindowAggregation};
use crate::clock::millis;
use crate::exec::{Context, Step};
use crate::plan::{Dues, Verb};
use crate::rows::DueStatus;
use crate::shard::Shard;
use crate::state::{KeyRejects, Logic, MapState, Places, StateSpec, Update};
use crate::{Data, Error, Key};

impl<K: Key, T: Data> TimedGroups<K, T> {
    /// A `persistent_aggregate` with a [`ttl`](MapState::ttl) that goes by the tuples' own times. A key is removed once the
    /// watermark is `ttl` past its last tuple, and a tuple that is `ttl` or more after the one before starts its key anew. In
    /// event time it must follow [`in_order`](Self::in_order). The end of a bounded input removes nothing.
    ///
    /// Cost: an exchange of every tuple, and a timer for each key.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[(0, 'a')], [(9, 'a')], [(19, 'b')]], |events| {
    ///     let (timed, _) = events.event_time(EventTime::lateness(ms(0)), |event| Timestamp::from_millis(event.0));
    ///     let (sorted, _late) = timed.group_by(|event| event.1).in_order("waiting", Opaque::memory());
    ///     let counts = sorted.expiring_aggregate("counts", Opaque::memory(), ms(10), Count);
    ///     counts.changes_stream().filter(|change| change.0 == 'a')
    /// })?;
    /// assert_eq!(rows, [('a', Some(1)), ('a', Some(2)), ('a', None)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "ttl")]
    #[track_caller]
    pub fn expiring_aggregate<A: WindowAggregation<T, Kind>, Kind>(
        self,
        name: &str,
        spec: StateSpec,
        ttl: Duration,
        aggregation: A,
    ) -> MapState<K, A::Value> {
        let tracker = Tracker::new(&self.sources, name);
        let (state, rejects) =
            MapState::stored(Verb::PersistentAggregate, exchange_pairs(self.stream), name, spec);
        let ttl = millis(state.node(), "the `ttl`", ttl, 1);
        let watermark = tracker.watermark.clone();
        let folding = aggregation.into_folding();
        state.keep_with(Expiring { ttl, watermark, folding, rejects, tuples: PhantomData });
        require_order(state.node(), self.ordered);
        tracker.serve(
            &state.handle,
            Dues::Timers,
            "keys that expire in event time".to_owned(),
            unforced_end(),
        );
        state
    }
}

struct Expiring<K, T, F> {
    ttl: i64,
    watermark: WatermarkId,
    folding: F,
    rejects: KeyRejects<K>,
    tuples: PhantomData<fn(T)>,
}

impl<K: Key, T: Data, F: Folding<T>> Expiring<K, T, F> {
    /// Removes a key. No refusal brings it back.
    fn expire(&self, cx: &Context, shard: &mut Shard<K, F::Value>, place: usize) {
        if let Err(cause) = shard.check(place, cx.txid()) {
            self.rejects.emit(cx, shard.key(place), cause);
        }
        shard.remove(place, cx.txid());
    }
}

impl<K: Key, T: Data, F: Folding<T>> Logic for Expiring<K, T, F> {
    type Key = K;
    type Value = F::Value;
    type Input = (i64, T);

    fn apply(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<K, F::Value>,
        tuples: Drain<'_, (K, (i64, T))>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        for (key, (time, tuple)) in tuples {
            let place = places.take();
            if shard.due(place).is_some_and(|due| due <= time) {
                self.expire(cx, shard, place);
            }
            let record = shard.change(place, txid);
            let is_new = record.is_none();
            if let Err(overflow) = self.folding.add(record.get_or_insert_with(|| self.folding.zero()), tuple)
            {
                if is_new {
                    *record = None;
                }
                self.rejects.emit(cx, &key, overflow.into());
                continue;
            }
            shard.set_due(place, txid, Some(time + self.ttl));
        }
        Ok(())
    }

    fn close(&self, update: &mut Update<'_>, shard: &mut Shard<K, F::Value>) -> Result<Step, Error> {
        let cx = update.cx;
        update.visit_due(shard, self.watermark.on(cx).after(cx.txid()).time, &mut |shard, place| {
            self.expire(cx, shard, place);
            Ok(())
        })
    }

    fn sealed(&self, cx: &Context, status: DueStatus) {
        self.watermark.on(cx).after(cx.txid()).wake_for(status.next, cx);
    }

    fn refused(&self, cx: &Context, key: &K, cause: anyhow::Error) {
        self.rejects.emit(cx, key, cause);
    }

    fn rejected_port(&self) -> usize {
        self.rejects.port()
    }
}
