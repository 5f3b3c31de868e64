//! A keyed state machine with a timer for each key.

use std::marker::PhantomData;
use std::vec::Drain;

use leister_core::time::Timestamp;

use super::onward::Onward;
use super::stream::{TimedGroups, TimedStream, exchange_pairs, require_order};
use super::watermark::{Tracker, unforced_end};
use crate::exec::{Context, Output, Step};
use crate::plan::{Dues, Port, Verb};
use crate::rows::DueStatus;
use crate::shard::Shard;
use crate::state::{KeyRejects, Logic, MapState, Places, Slot, StateSpec, Update};
use crate::{Data, Emitter, Error, ErrorKind, Key, Stream, Txid, Value};

/// No result has a later time, so that the verbs that follow can add their lengths to it.
const LATEST_RESULT: i64 = i64::MAX / 2;

/// A key's one timer, in [`TimedGroups::persistent_each`]. It is stored with the key's value, and goes with it.
#[derive(Debug)]
#[doc(alias = "TimerService")]
pub struct Timer {
    now: Timestamp,
    due: Option<Timestamp>,
}

impl Timer {
    /// The time of the tuple, or the time that the timer was set for.
    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// When the timer will fire, if it is set.
    pub fn get(&self) -> Option<Timestamp> {
        self.due
    }

    /// Sets the timer, in place of any earlier setting. The key must have a value. A time that is not after
    /// [`now`](Self::now) counts as one millisecond after it.
    pub fn set(&mut self, due: Timestamp) {
        self.due = Some(Timestamp::from_millis(
            due.as_millis().max(self.now.as_millis().saturating_add(1)).min(i64::MAX - 1),
        ));
    }

    /// Keeps the timer from firing.
    pub fn cancel(&mut self) {
        self.due = None;
    }
}

impl<K: Key, T: Data> TimedGroups<K, T> {
    /// A state machine for each key, with a [`Timer`]. `step` gets each tuple, and `on_timer` each timer that the
    /// watermark reaches, all in time order; a timer comes before a tuple of the same time. In event time it must
    /// follow [`in_order`](Self::in_order).
    ///
    /// At the end of a bounded input, each timer that is still set fires, and cannot be set again.
    ///
    /// Cost: an exchange of every tuple. Each key that a batch changes is copied and written whole, once.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// // Reports each beat that no other follows within 10 ms.
    /// let rows = collect([[0, 5, 30]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let (beats, _late) = timed.group_by(|_| ()).in_order("waiting", Opaque::memory());
    ///     let (_, alarms) = beats.persistent_each(
    ///         "last_beat",
    ///         Opaque::memory(),
    ///         move |_, last, timer, beat, _| {
    ///             last.set(beat);
    ///             timer.set(timer.now() + ms(10));
    ///         },
    ///         |_, last, _, out| out.emit_all(last.remove()),
    ///     );
    ///     alarms
    /// })?;
    /// assert_eq!(rows, [5, 30]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("timer", "KeyedProcessFunction"))]
    #[track_caller]
    pub fn persistent_each<V: Value, U: Send + 'static>(
        self,
        name: &str,
        spec: StateSpec,
        step: impl Fn(&K, &mut Slot<'_, K, V>, &mut Timer, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
        on_timer: impl Fn(&K, &mut Slot<'_, K, V>, &mut Timer, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> (MapState<K, V>, Stream<U>) {
        let (state, emitted) = self.persistent_each_timed(name, spec, step, on_timer);
        (state, emitted.stream.project(|(_, tuple)| Some(tuple)))
    }

    /// [`persistent_each`](Self::persistent_each), where what is emitted has the time of its tuple or timer.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[0, 5]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let (beats, _late) = timed.group_by(|_| ()).in_order("waiting", Opaque::memory());
    ///     let (_, alarms) = beats.persistent_each_timed(
    ///         "last_beat",
    ///         Opaque::memory(),
    ///         move |_, last, timer, beat, _| {
    ///             last.set(beat);
    ///             timer.set(timer.now() + ms(10));
    ///         },
    ///         |_, last, _, out| out.emit_all(last.remove()),
    ///     );
    ///     alarms.into_stream()
    /// })?;
    /// assert_eq!(rows, [(Timestamp::from_millis(15), 5)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn persistent_each_timed<V: Value, U: Send + 'static>(
        self,
        name: &str,
        spec: StateSpec,
        step: impl Fn(&K, &mut Slot<'_, K, V>, &mut Timer, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
        on_timer: impl Fn(&K, &mut Slot<'_, K, V>, &mut Timer, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> (MapState<K, V>, TimedStream<U>) {
        let tracker = Tracker::new(&self.sources, name);
        let (state, rejects) =
            MapState::stored(Verb::PersistentEach, exchange_pairs(self.stream), name, spec);
        let (stream, out) = state.node().output();
        let (source, onward) = Onward::new(state.node(), &tracker.watermark, 0);
        let timers = Timers { onward, on_timer: Box::new(on_timer), rejects };
        state.keep_with(TimedMachine { step, timers, out, input: PhantomData });
        require_order(state.node(), self.ordered);
        tracker.serve(&state.handle, Dues::Timers, "a state machine".to_owned(), unforced_end());
        (state, TimedStream { stream, sources: vec![source], ordered: false })
    }
}

struct TimedMachine<K, V, T, U, S> {
    step: S,
    timers: Timers<K, V, U>,
    out: Port<(i64, U)>,
    input: PhantomData<fn(T)>,
}

type OnTimer<K, V, U> = dyn Fn(&K, &mut Slot<'_, K, V>, &mut Timer, &mut Emitter<'_, U>) + Send + Sync;

struct Timers<K, V, U> {
    onward: Onward,
    on_timer: Box<OnTimer<K, V, U>>,
    rejects: KeyRejects<K>,
}

impl Timer {
    fn at(now: i64, due: Option<i64>) -> Self {
        Self { now: Timestamp::from_millis(now), due: due.map(Timestamp::from_millis) }
    }

    /// The due time that a user's function leaves, given whether the key had a value before it, and has one now.
    #[inline]
    fn outcome(self, had_value: bool, has_value: bool) -> Result<Option<i64>, Error> {
        if self.due.is_some() && !had_value && !has_value {
            let message = "a timer was set for a key that has no value; give the slot one, if only `()`";
            return Err(Error::new(ErrorKind::Topology, message));
        }
        Ok(self.due.filter(|_| has_value).map(Timestamp::as_millis))
    }
}

#[inline]
fn is_due(due: Option<i64>, through: i64) -> bool {
    due.is_some_and(|due| due <= through)
}

impl<K: Key, V: Value, U: Send + 'static> Timers<K, V, U> {
    /// Fires a key's timer for as long as it is due by `through`, and gives the timer that is left.
    fn fire(
        &self,
        cx: &Context,
        (shard, place, txid): (&mut Shard<K, V>, usize, Txid),
        mut due: Option<i64>,
        through: i64,
        out: &mut Output<'_, (i64, U)>,
    ) -> Result<Option<i64>, Error> {
        if !is_due(due, through) {
            return Ok(due);
        }
        let key = shard.key(place).clone();
        if let Err(cause) = shard.check(place, txid) {
            self.rejects.emit(cx, &key, cause);
            due = shard.due(place);
        }
        while let Some(now) = due
            && now <= through
        {
            shard.save(place, None);
            let had_value = shard.latest(place).is_some();
            let mut timer = Timer::at(now, None);
            (self.on_timer)(
                &key,
                &mut Slot::new(shard, place, txid),
                &mut timer,
                &mut Emitter::new(&mut |made| out.emit((now.min(LATEST_RESULT), made))),
            );
            due = timer.outcome(had_value, shard.latest(place).is_some())?;
            if is_due(due, now) {
                due = None;
            }
            if let Err(cause) = shard.check(place, txid) {
                self.rejects.emit(cx, &key, cause);
                return Ok(None);
            }
            shard.save(place, due);
        }
        Ok(due)
    }
}

impl<K: Key, V: Value, T: 'static, U: Send + 'static, S> Logic for TimedMachine<K, V, T, U, S>
where
    S: Fn(&K, &mut Slot<'_, K, V>, &mut Timer, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
{
    type Key = K;
    type Value = V;
    type Input = (i64, T);

    fn apply(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<K, V>,
        tuples: Drain<'_, (K, (i64, T))>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let out = &mut cx.output(self.out);
        for (key, (time, tuple)) in tuples {
            let place = places.take();
            let due = shard.due(place);
            let due = self.timers.fire(cx, (shard, place, txid), due, time, out)?;
            let had_value = shard.latest(place).is_some();
            let mut timer = Timer::at(time, due);
            (self.step)(
                &key,
                &mut Slot::new(shard, place, txid),
                &mut timer,
                tuple,
                &mut Emitter::new(&mut |made| out.emit((time, made))),
            );
            let due = timer.outcome(had_value, shard.latest(place).is_some())?;
            shard.set_due(place, txid, due);
        }
        Ok(())
    }

    fn close(&self, update: &mut Update<'_>, shard: &mut Shard<K, V>) -> Result<Step, Error> {
        let &mut Update { cx, txid, .. } = update;
        let watermark = self.timers.onward.watermark.on(cx).after(txid);
        let through =
            if watermark.has_ended() { watermark.time.max(watermark.latest) } else { watermark.time };
        let out = &mut cx.output(self.out);
        update.visit_due(shard, watermark.through(), &mut |shard, place| {
            let due = shard.due(place);
            let mut due = self.timers.fire(cx, (shard, place, txid), due, through, out)?;
            if let Some(last) = due
                && watermark.has_ended()
            {
                self.timers.fire(cx, (shard, place, txid), due.take(), last, out)?;
                self.timers.onward.note(cx, last.min(LATEST_RESULT));
            }
            shard.set_due(place, txid, due);
            Ok(())
        })
    }

    fn sealed(&self, cx: &Context, status: DueStatus) {
        self.timers.onward.report_and_wake(cx, status);
    }

    fn refused(&self, cx: &Context, key: &K, cause: anyhow::Error) {
        self.timers.rejects.emit(cx, key, cause);
    }

    fn rejected_port(&self) -> usize {
        self.timers.rejects.port()
    }
}
