//! Sorting each key's tuples by time.

use super::TimedGroups;
use super::late::Late;
use super::stream::post;
use super::watermark::{Marks, Tracker};
use crate::exec::Step;
use crate::state::{Logic, StateSpec, Turn, persist_with};
use crate::{Error, Key, Stream, Value};

impl<K: Key, T: Value> TimedGroups<K, T> {
    /// Holds each tuple, in a state called `name`, until the watermark reaches it, and so passes each key's tuples
    /// on in time order. Equal times keep their order of arrival. The second stream has the late tuples.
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
        let tracker = Tracker::new(&self.sources, name);
        let watermark = tracker.watermark.clone();
        let (state, stream) = persist_with("in_order", post(self.stream), name, spec, move |wiring, _| {
            Sorter { marks: watermark.marks(wiring), late: Late::new(wiring, 4, watermark.marks(wiring)) }
        });
        tracker.serve(&state, "tuples to put in order".to_owned(), |latest| latest);
        (Self { stream, sources: self.sources, ordered: true }, state.node().output())
    }
}

struct Sorter<K, T> {
    marks: Marks,
    late: Late<(K, T)>,
}

/// In order of arrival, until some are due.
type Waiting<T> = Vec<(i64, T)>;

impl<K: Key, T: Value> Logic<K, Waiting<T>, (i64, T), (K, (i64, T))> for Sorter<K, T> {
    fn take(
        &mut self,
        turn: Turn<'_, K, Waiting<T>, (K, (i64, T))>,
        mail: Vec<(K, (i64, T))>,
    ) -> Result<(), Error> {
        let Turn { shard, txid, .. } = turn;
        let watermark = self.marks.before(txid);
        for (place, (time, tuple)) in shard.locate_mail(mail, &mut Vec::new())? {
            if time < watermark {
                self.late.emit(time, (shard.key(place).clone(), tuple));
            } else {
                shard.change(place, txid).get_or_insert_default().push((time, tuple));
                shard.advance_due(place, txid, time);
            }
        }
        Ok(())
    }

    fn close(&mut self, turn: Turn<'_, K, Waiting<T>, (K, (i64, T))>) -> Result<Step, Error> {
        let Turn { shard, txid, out, env, .. } = turn;
        let mark = self.marks.after(txid);
        let step = shard.visit_due(mark.time, |shard, place| {
            let mut waiting = shard.change(place, txid).take().unwrap_or_default();
            waiting.sort_by_key(|&(time, _)| time);
            let ripe = waiting.partition_point(|&(time, _)| time <= mark.time);
            waiting.drain(..ripe).for_each(|tuple| out((shard.key(place).clone(), tuple)));
            let next = waiting.first().map(|&(time, _)| time);
            *shard.change(place, txid) = next.map(|_| waiting);
            shard.set_due(place, txid, next);
            Ok(())
        })?;
        mark.wake_for(shard.next_due(), env);
        Ok(step)
    }
}
