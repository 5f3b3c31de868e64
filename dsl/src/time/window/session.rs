//! Session windows. A key's record is its sessions, in order.

use std::sync::Arc;
use std::vec::Drain;

use serde::{Deserialize, Serialize};

use super::closed::{Closed, Window};
use super::folding::Folding;
use super::open::OpenWindows;
use super::windowed::{WindowSpec, Windowed, shape};
use crate::exec::{Context, Step};
use crate::plan::{Dues, Port, Verb};
use crate::shard::Shard;
use crate::state::{KeyRejects, Logic, MapState, Places, Update};
use crate::time::late::Late;
use crate::time::stream::exchange_pairs;
use crate::time::watermark::{WatermarkId, unforced_end};
use crate::{Error, Key, Txid, Value};

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    WindowSpec { groups, name, spec, folding, tracker }: WindowSpec<'_, K, T, F>,
    gap: i64,
) -> Windowed<K, T, F::Value> {
    let (state, rejects) = MapState::stored(Verb::Window, exchange_pairs(groups.stream), name, spec);
    let (closed, out) = state.node().output();
    let (late_stream, late) = Late::new(state.node(), &tracker.watermark);
    let watermark = tracker.watermark.clone();
    let retention = tracker.retention;
    state.keep_with(Sessions { gap, retention, folding: folding.clone(), watermark, out, late, rejects });
    let shape = shape(&format_args!("sessions with a gap of {gap} ms"), F::MERGES);
    tracker.serve(&state.handle, Dues::Timers, shape, unforced_end());
    let open = OpenWindows::of_records(&state, move |sessions, visit| {
        for session in sessions {
            if !session.closed {
                visit(Window::of(session.start, session.end), session.result(&*folding)?);
            }
        }
        Ok(())
    });
    Windowed { open, closed, late: late_stream, rejected: state.rejected_stream() }
}

#[derive(Clone, Serialize, Deserialize)]
struct Session<T, V> {
    start: i64,
    end: i64,
    value: V,
    /// A reducer cannot join two sessions, so its tuples wait here, by time, until none can come before them.
    #[serde(default = "Vec::new", skip_serializing_if = "Vec::is_empty")]
    waiting: Vec<(i64, T)>,
    /// How often it, or a session that it has absorbed, has been emitted.
    #[serde(default, skip_serializing_if = "is_default")]
    emitted: u32,
    /// It has not changed since it was emitted.
    #[serde(default, skip_serializing_if = "is_default")]
    closed: bool,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl<T: Value, V: Value> Session<T, V> {
    fn result<F: Folding<T, Value = V>>(&self, folding: &F) -> Result<V, Error> {
        let mut value = self.value.clone();
        for (_, tuple) in &self.waiting {
            folding.add(&mut value, tuple.clone())?;
        }
        Ok(value)
    }

    /// `later` starts after a tuple that was accepted, so a reducer has folded nothing of it.
    fn absorb<F: Folding<T, Value = V>>(&mut self, mut later: Self, folding: &F) -> Result<(), Error> {
        self.end = later.end;
        self.emitted = self.emitted.max(later.emitted);
        self.waiting.append(&mut later.waiting);
        if F::MERGES { folding.merge(&mut self.value, later.value) } else { Ok(()) }
    }

    /// Gives a reducer a tuple. No tuple before `horizon` will be accepted any more.
    fn wait<F: Folding<T, Value = V>>(
        &mut self,
        time: i64,
        tuple: T,
        horizon: i64,
        folding: &F,
    ) -> Result<(), Error> {
        self.waiting.insert(self.waiting.partition_point(|waiting| waiting.0 <= time), (time, tuple));
        let settled = self.waiting.partition_point(|waiting| waiting.0 < horizon);
        for (_, tuple) in self.waiting.drain(..settled) {
            folding.add(&mut self.value, tuple)?;
        }
        Ok(())
    }
}

struct Sessions<K, T, F: Folding<T>> {
    gap: i64,
    retention: i64,
    folding: Arc<F>,
    watermark: WatermarkId,
    out: Port<Closed<K, F::Value>>,
    late: Late<(K, T)>,
    rejects: KeyRejects<K>,
}

type Record<T, V> = Vec<Session<T, V>>;

impl<K: Key, T: Value, F: Folding<T>> Logic for Sessions<K, T, F> {
    type Key = K;
    type Value = Record<T, F::Value>;
    type Input = (i64, T);

    fn apply(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Self::Value>,
        tuples: Drain<'_, (K, (i64, T))>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let horizon = self.watermark.on(cx).horizon(txid, self.retention);
        let folding = &*self.folding;
        for (key, (time, tuple)) in tuples {
            let place = places.take();
            let known = shard.latest(place).map_or(&[][..], Vec::as_slice);
            let end = time + self.gap;
            let first = known.partition_point(|session| session.end <= time);
            let mut touched = 0;
            let mut touches_closed = false;
            while first + touched < known.len() && known[first + touched].start < end {
                touches_closed |= known[first + touched].closed;
                touched += 1;
            }
            // Without a retention, the only closed sessions that are kept are those that the end of an input closed.
            if time < horizon || self.retention == 0 && touches_closed {
                self.late.emit(cx, time, (key, tuple));
                continue;
            }

            let record = shard.change(place, txid);
            let sessions = record.get_or_insert_with(|| Vec::with_capacity(1));
            if touched == 0 {
                let value = folding.zero();
                sessions.insert(
                    first,
                    Session { start: time, end, value, waiting: Vec::new(), emitted: 0, closed: false },
                );
            }
            // A combiner takes the tuple first, so that one that does not fit begins, extends and joins nothing.
            let waiting = if !F::MERGES {
                Some(tuple)
            } else if let Err(overflow) = folding.add(&mut sessions[first + touched.max(1) - 1].value, tuple)
            {
                if touched == 0 {
                    sessions.remove(first);
                }
                if sessions.is_empty() {
                    *record = None;
                }
                self.rejects.emit(cx, &key, overflow.into());
                continue;
            } else {
                None
            };
            for _ in 1..touched {
                let later = sessions.remove(first + 1);
                if let Err(overflow) = sessions[first].absorb(later, folding) {
                    self.rejects.emit(cx, &key, overflow.into());
                }
            }
            let only = sessions.len() == 1;
            let session = &mut sessions[first];
            session.start = session.start.min(time);
            session.end = session.end.max(end);
            session.closed = false;
            if !F::MERGES
                && let Some(tuple) = waiting
            {
                session.wait(time, tuple, horizon, folding)?;
            }
            let end = session.end;
            if only {
                shard.set_due(place, txid, Some(end));
            } else {
                shard.advance_due(place, txid, end);
            }
        }
        Ok(())
    }

    fn close(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Self::Value>,
    ) -> Result<Step, Error> {
        let watermark = self.watermark.on(cx).after(txid);
        let mut out = cx.output(self.out);
        let done = shard.visit_due(watermark.through(), |shard, place| {
            if let Err(cause) = shard.verify(place, txid) {
                take_back_refused(shard, place, txid);
                self.rejects.emit(cx, shard.key(place), cause);
            }
            let mut sessions = shard.change(place, txid).take().unwrap_or_default();
            let mut expired = 0;
            let mut due = None;
            for session in &mut sessions {
                if session.end <= watermark.through() && !std::mem::replace(&mut session.closed, true) {
                    let key = shard.key(place).clone();
                    let window = Window::of(session.start, session.end);
                    out.emit(Closed {
                        key,
                        window,
                        value: session.result(&*self.folding)?,
                        revision: session.emitted,
                    });
                    session.emitted += 1;
                }
                if session.end + self.retention <= watermark.time {
                    expired += 1;
                } else {
                    let own = session.end + if session.closed { self.retention } else { 0 };
                    due = Some(own.min(due.unwrap_or(own)));
                }
            }
            sessions.drain(..expired);
            if shard.expects_refusals() {
                save_open(shard, (place, txid), &sessions, due);
            }
            *shard.change(place, txid) = record_of(sessions);
            shard.set_due(place, txid, due);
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

fn record_of<T, V>(sessions: Record<T, V>) -> Option<Record<T, V>> {
    if sessions.is_empty() { None } else { Some(sessions) }
}

/// Sets a savepoint without the closed sessions. Marking one as closed lengthens the record, perhaps past the store's
/// limit.
fn save_open<K: Key, T: Value, V: Value>(
    shard: &mut Shard<K, Record<T, V>>,
    (place, txid): (usize, Txid),
    sessions: &[Session<T, V>],
    due: Option<i64>,
) {
    let mut open = Vec::new();
    for session in sessions {
        if !session.closed {
            open.push(session.clone());
        }
    }
    *shard.change(place, txid) = record_of(open);
    shard.save(place, due);
}

/// Each session that the store would refuse gives way to those from before the batch that it covers.
#[cold]
fn take_back_refused<K: Key, T: Value, V: Value>(
    shard: &mut Shard<K, Record<T, V>>,
    place: usize,
    txid: Txid,
) {
    let before = shard.fallback(place).cloned().unwrap_or_default();
    let mut kept = Vec::new();
    for session in &shard.change(place, txid).take().unwrap_or_default() {
        *shard.change(place, txid) = Some(vec![session.clone()]);
        if shard.verify(place, txid).is_ok() {
            kept.push(session.clone());
            continue;
        }
        for old in &before {
            if session.start <= old.start && old.end <= session.end {
                kept.push(old.clone());
            }
        }
    }
    *shard.change(place, txid) = record_of(kept);
    if shard.verify(place, txid).is_err() {
        *shard.change(place, txid) = record_of(before);
    }
}
