//! Sorting each key's tuples by time.

use std::vec::Drain;

use super::late::Late;
use super::stream::{TimedGroups, exchange_pairs};
use super::watermark::{Tracker, WatermarkId};
use crate::exec::{Context, Step};
use crate::plan::{Dues, Port, Verb};
use crate::shard::Shard;
use crate::state::{KeyRejects, Logic, MapState, Places, StateSpec, Update};
use crate::{Error, Key, Stream, Value};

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
        let tracker = Tracker::new(&self.sources, name);
        let (state, rejects) = MapState::stored(Verb::InOrder, exchange_pairs(self.stream), name, spec);
        let (stream, out) = state.node().output();
        let (late_stream, late) = Late::new(state.node(), &tracker.watermark);
        state.keep_with(Sorter { watermark: tracker.watermark.clone(), out, late, rejects });
        tracker.serve(
            &state.handle,
            Dues::Timers,
            "tuples to put in order".to_owned(),
            Box::new(|latest| latest),
        );
        (Self { stream, sources: self.sources, ordered: true }, late_stream)
    }
}

struct Sorter<K, T> {
    watermark: WatermarkId,
    out: Port<(K, (i64, T))>,
    late: Late<(K, T)>,
    rejects: KeyRejects<K>,
}

/// In order of arrival, until some are due.
type Waiting<T> = Vec<(i64, T)>;

impl<K: Key, T: Value> Logic for Sorter<K, T> {
    type Key = K;
    type Value = Waiting<T>;
    type Input = (i64, T);

    fn apply(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Waiting<T>>,
        tuples: Drain<'_, (K, (i64, T))>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let watermark = self.watermark.on(cx).before(txid);
        for (key, (time, tuple)) in tuples {
            let place = places.take();
            if time < watermark {
                self.late.emit(cx, time, (key, tuple));
            } else {
                shard.change(place, txid).get_or_insert_default().push((time, tuple));
                shard.advance_due(place, txid, time);
            }
        }
        Ok(())
    }

    fn close(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<K, Waiting<T>>,
    ) -> Result<Step, Error> {
        let watermark = self.watermark.on(cx).after(txid);
        let mut out = cx.output(self.out);
        let mut times = Vec::new();
        let done = shard.visit_due(watermark.time, |shard, place| {
            let Some(mut waiting) = shard.change(place, txid).take() else { return Ok(()) };
            times.clear();
            for (time, _) in &waiting {
                times.push(*time);
            }
            sort_times(&mut times, &mut |a, b| waiting.swap(a, b));
            let ripe = count_through(&times, watermark.time);
            for tuple in waiting.drain(..ripe) {
                out.emit((shard.key(place).clone(), tuple));
            }
            let next = times.get(ripe).copied();
            if next.is_some() {
                *shard.change(place, txid) = Some(waiting);
            }
            shard.set_due(place, txid, next);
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

/// A stable sort that has `swap` move the tuples too, so that no sort is compiled for their type.
fn sort_times(times: &mut [i64], swap: &mut dyn FnMut(usize, usize)) {
    if times.is_sorted() {
        return;
    }
    let mut sorted: Vec<(i64, usize)> = times.iter().copied().zip(0..).collect();
    sorted.sort_unstable();
    for start in 0..sorted.len() {
        times[start] = sorted[start].0;
        // Follows one cycle of the permutation, and marks each index on it as settled.
        let mut to = start;
        loop {
            let from = std::mem::replace(&mut sorted[to].1, to);
            if from == start {
                break;
            }
            swap(to, from);
            to = from;
        }
    }
}

fn count_through(sorted: &[i64], through: i64) -> usize {
    sorted.partition_point(|&time| time <= through)
}

#[cfg(test)]
mod tests {
    use super::sort_times;

    #[test]
    fn tuples_move_with_their_times_and_equal_times_keep_their_order() {
        let mut times = [3, 1, 3, 2, 1, 0];
        let mut tuples = ['a', 'b', 'c', 'd', 'e', 'f'];
        sort_times(&mut times, &mut |a, b| tuples.swap(a, b));
        assert_eq!(times, [0, 1, 1, 2, 3, 3]);
        assert_eq!(tuples, ['f', 'b', 'e', 'd', 'a', 'c']);
    }
}
