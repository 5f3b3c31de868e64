//! A keyed state machine with a timer for each key.

use std::sync::Arc;

use super::stream::{post, require_order};
use super::watermark::{Marks, Tracker, stay};
use super::{TimedGroups, Timestamp};
use crate::exec::Step;
use crate::state::{Logic, MapState, Shard, Slot, StateSpec, Turn, persist_with};
use crate::{Data, Emitter, Error, ErrorKind, Key, Stream, Txid, Value};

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
        let tracker = Tracker::new(&self.sources, name);
        let watermark = tracker.watermark.clone();
        let step = Arc::new(step);
        let on_timer = Arc::new(on_timer);
        let (state, emitted) =
            persist_with("persistent_each", post(self.stream), name, spec, move |wiring, _| Machine {
                marks: watermark.marks(wiring),
                step: step.clone(),
                on_timer: on_timer.clone(),
            });
        require_order(state.node(), self.ordered);
        tracker.serve(&state, "a state machine".to_owned(), stay);
        (state, emitted)
    }
}

type OnTimer<K, V, U> = dyn Fn(&K, &mut Slot<'_, K, V>, &mut Timer, &mut Emitter<'_, U>);

struct Machine<K, V, U, S> {
    marks: Marks,
    step: Arc<S>,
    on_timer: Arc<OnTimer<K, V, U>>,
}

/// Runs a user's function at time `now` on a key whose timer is `due`, and gives the timer that it leaves.
fn call<K: Key, V: Value>(
    (shard, place, txid): (&mut Shard<K, V>, usize, Txid),
    now: i64,
    due: Option<i64>,
    function: impl FnOnce(&K, &mut Slot<'_, K, V>, &mut Timer),
) -> Result<Option<i64>, Error> {
    let key = shard.key(place).clone();
    let had_value = shard.latest(place).is_some();
    let mut timer = Timer { now: Timestamp::from_millis(now), due: due.map(Timestamp::from_millis) };
    function(&key, &mut Slot::new(shard, place, txid), &mut timer);
    if timer.due.is_some() && !had_value && shard.latest(place).is_none() {
        let message = "a timer was set for a key that has no value; give the slot one, if only `()`";
        return Err(Error::new(ErrorKind::Topology, message));
    }
    Ok(shard.latest(place).and(timer.due).map(Timestamp::as_millis))
}

impl<K: Key, V: Value, U, S> Machine<K, V, U, S> {
    /// Fires a key's timer for as long as it is due by `through`, and gives the timer that is left.
    fn fire(
        &self,
        (shard, place, txid): (&mut Shard<K, V>, usize, Txid),
        mut due: Option<i64>,
        through: i64,
        out: &mut dyn FnMut(U),
        reject: &mut dyn FnMut(&K, anyhow::Error),
    ) -> Result<Option<i64>, Error> {
        if due.is_some_and(|due| due <= through)
            && let Err(cause) = shard.check(place, txid)
        {
            reject(shard.key(place), cause);
            due = shard.due(place);
        }
        while let Some(now) = due.filter(|&due| due <= through) {
            shard.save_as(place, |value, _| (value.cloned(), None));
            let next = call((shard, place, txid), now, None, |key, slot, timer| {
                (self.on_timer)(key, slot, timer, &mut Emitter::new(out));
            })?;
            due = next.filter(|&next| next > now);
            if let Err(cause) = shard.check(place, txid) {
                reject(shard.key(place), cause);
                return Ok(None);
            }
            shard.save_as(place, |value, _| (value.cloned(), due));
        }
        Ok(due)
    }
}

impl<K: Key, V: Value, T, U: 'static, S> Logic<K, V, (i64, T), U> for Machine<K, V, U, S>
where
    S: Fn(&K, &mut Slot<'_, K, V>, &mut Timer, T, &mut Emitter<'_, U>) + 'static,
{
    fn take(&mut self, turn: Turn<'_, K, V, U>, mail: Vec<(K, (i64, T))>) -> Result<(), Error> {
        let Turn { shard, txid, out, reject, .. } = turn;
        for (place, (time, tuple)) in shard.locate_mail(mail, &mut Vec::new())? {
            let due = shard.due(place);
            let due = self.fire((shard, place, txid), due, time, out, reject)?;
            let due = call((shard, place, txid), time, due, |key, slot, timer| {
                (self.step)(key, slot, timer, tuple, &mut Emitter::new(out));
            })?;
            shard.set_due(place, txid, due);
        }
        Ok(())
    }

    fn close(&mut self, turn: Turn<'_, K, V, U>) -> Result<Step, Error> {
        let Turn { shard, txid, out, env, reject } = turn;
        let mark = self.marks.after(txid);
        let through = if mark.has_ended() { mark.time.max(mark.latest) } else { mark.time };
        let step = shard.visit_due(mark.through(), |shard, place| {
            let due = shard.due(place);
            let mut due = self.fire((shard, place, txid), due, through, out, reject)?;
            if let Some(last) = due.take_if(|_| mark.has_ended()) {
                self.fire((shard, place, txid), Some(last), last, out, reject)?;
            }
            shard.set_due(place, txid, due);
            Ok(())
        })?;
        mark.wake_for(shard.next_due(), env);
        Ok(step)
    }
}
