//! Session windows. A key's record is its sessions, in order.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{Closed, Folding, OpenWindows, Parts, Window, Windowed, shape};
use crate::exec::Step;
use crate::state::{Logic, Turn, persist_with};
use crate::time::late::Late;
use crate::time::stream::post;
use crate::time::watermark::{Marks, stay};
use crate::{Error, Key, Value};

#[track_caller]
pub(super) fn add<K: Key, T: Value, F: Folding<T>>(
    parts: Parts<'_, K, T, F>,
    gap: i64,
) -> Windowed<K, T, F::Value> {
    let Parts { groups, name, spec, folding, tracker } = parts;
    let retention = tracker.retention;
    let watermark = tracker.watermark.clone();
    let for_queries = folding.clone();
    let (state, closed) =
        persist_with("window", post(groups.stream), name, spec, move |wiring, _| Sessions {
            gap,
            retention,
            folding: folding.clone(),
            marks: watermark.marks(wiring),
            late: Late::<(K, T)>::new(wiring, 4, watermark.marks(wiring)),
        });
    tracker.serve(&state, shape::<T, F>(format_args!("sessions with a gap of {gap} ms")), stay);
    let open = OpenWindows::of_records(&state, move |sessions| {
        sessions
            .iter()
            .filter(|session| !session.closed)
            .map(|session| session.result(&*for_queries))
            .collect()
    });
    Windowed { open, closed, late: state.node().output(), rejected: state.rejected_stream() }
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
    fn result<F: Folding<T, Value = V>>(&self, folding: &F) -> Result<(Window, V), Error> {
        let mut value = self.value.clone();
        self.waiting.iter().try_for_each(|(_, tuple)| folding.add(&mut value, tuple.clone()))?;
        Ok((Window::of(self.start, self.end), value))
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
        self.waiting.drain(..settled).try_for_each(|(_, tuple)| folding.add(&mut self.value, tuple))
    }
}

struct Sessions<K, T, F> {
    gap: i64,
    retention: i64,
    folding: Arc<F>,
    marks: Marks,
    late: Late<(K, T)>,
}

type Record<T, V> = Vec<Session<T, V>>;
type SessionTurn<'a, K, T, V> = Turn<'a, K, Record<T, V>, Closed<K, V>>;

impl<K: Key, T: Value, F: Folding<T>> Logic<K, Record<T, F::Value>, (i64, T), Closed<K, F::Value>>
    for Sessions<K, T, F>
{
    fn take(&mut self, turn: SessionTurn<'_, K, T, F::Value>, mail: Vec<(K, (i64, T))>) -> Result<(), Error> {
        let Turn { shard, txid, reject, .. } = turn;
        let horizon = self.marks.horizon(txid, self.retention);
        let folding = &*self.folding;
        let mut overflows = Vec::new();
        for (place, (time, tuple)) in shard.locate_mail(mail, &mut Vec::new())? {
            let known = shard.latest(place).map_or(&[][..], Vec::as_slice);
            let end = time + self.gap;
            let first = known.partition_point(|session| session.end <= time);
            let touched =
                &known[first..first + known[first..].partition_point(|session| session.start < end)];
            // Without a retention, the only closed sessions that are kept are those that the end of an input closed.
            if time < horizon || self.retention == 0 && touched.iter().any(|session| session.closed) {
                self.late.emit(time, (shard.key(place).clone(), tuple));
                continue;
            }

            let touched = touched.len();
            let record = shard.change(place, txid);
            let sessions = record.get_or_insert_with(|| Vec::with_capacity(1));
            if touched == 0 {
                let value = folding.zero();
                let waiting = Vec::new();
                sessions
                    .insert(first, Session { start: time, end, value, waiting, emitted: 0, closed: false });
            }
            // A combiner takes the tuple first, so that one that does not fit begins, extends and joins nothing.
            let mut tuple = Some(tuple);
            if let Some(tuple) = tuple.take_if(|_| F::MERGES)
                && let Err(overflow) = folding.add(&mut sessions[first + touched.max(1) - 1].value, tuple)
            {
                if touched == 0 {
                    sessions.remove(first);
                    record.take_if(|sessions| sessions.is_empty());
                }
                reject(shard.key(place), overflow.into());
                continue;
            }
            for _ in 1..touched {
                let later = sessions.remove(first + 1);
                overflows.extend(sessions[first].absorb(later, folding).err());
            }
            let only = sessions.len() == 1;
            let session = &mut sessions[first];
            session.start = session.start.min(time);
            session.end = session.end.max(end);
            session.closed = false;
            overflows.extend(tuple.and_then(|tuple| session.wait(time, tuple, horizon, folding).err()));
            let end = session.end;
            while let Some(overflow) = overflows.pop() {
                reject(shard.key(place), overflow.into());
            }
            if only {
                shard.set_due(place, txid, Some(end));
            } else {
                shard.advance_due(place, txid, end);
            }
        }
        Ok(())
    }

    fn close(&mut self, turn: SessionTurn<'_, K, T, F::Value>) -> Result<Step, Error> {
        let Turn { shard, txid, out, env, reject } = turn;
        let mark = self.marks.after(txid);
        let retention = self.retention;
        let step = shard.visit_due(mark.through(), |shard, place| {
            let covers =
                |new: &Session<T, _>, old: &Session<T, _>| new.start <= old.start && old.end <= new.end;
            shard.check_items(place, txid, covers).unwrap_or_else(|cause| reject(shard.key(place), cause));
            let mut sessions = shard.change(place, txid).take().unwrap_or_default();
            for session in sessions.iter_mut().take_while(|session| session.end <= mark.through()) {
                if !std::mem::replace(&mut session.closed, true) {
                    let (window, value) = session.result(&*self.folding)?;
                    out(Closed { key: shard.key(place).clone(), window, value, revision: session.emitted });
                    session.emitted += 1;
                }
            }
            sessions.retain(|session| session.end + retention > mark.time);
            let due =
                sessions.iter().map(|session| session.end + if session.closed { retention } else { 0 }).min();
            *shard.change(place, txid) = due.map(|_| sessions);
            shard.set_due(place, txid, due);
            // Marking a session as closed lengthens the record, perhaps past the store's limit.
            shard.save_as(place, |sessions, due| {
                let open: Vec<_> = sessions.into_iter().flatten().filter(|it| !it.closed).cloned().collect();
                (Some(open).filter(|open| !open.is_empty()), due)
            });
            Ok(())
        })?;
        mark.wake_for(shard.next_due(), env);
        Ok(step)
    }
}
