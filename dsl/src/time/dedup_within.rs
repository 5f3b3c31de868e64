//! Dropping repeats, with ids that expire as the watermark passes.

use std::time::Duration;
use std::vec::Drain;

use super::late::Late;
use super::stream::{TimedStream, exchange_pairs};
use super::watermark::{Tracker, WatermarkId, unforced_end};
use crate::clock::millis;
use crate::exec::{Context, Step};
use crate::plan::{Dues, Port, Verb};
use crate::rows::DueStatus;
use crate::shard::Shard;
use crate::state::{KeyRejects, Logic, MapState, Places, StateSpec, Update};
use crate::{Data, Error, Key, Stream};

impl<T: Data> TimedStream<T> {
    /// [`dedup`](Self::dedup) by the tuples' own times: it drops each tuple whose time is before the end of its id's life.
    /// That life ends `ttl` after the time of the last tuple that was let through, and the id is forgotten once the
    /// watermark is there. No tuple waits, so of two repeats the first to arrive is kept.
    ///
    /// The second stream has the late tuples: those of an unknown id that are `ttl` or more behind the watermark.
    ///
    /// Cost: an exchange of every tuple, and a record and a timer for each id.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[(0, 'a'), (9, 'a'), (10, 'a')]], |events| {
    ///     let (timed, _) = events.event_time(EventTime::lateness(ms(0)), |event| Timestamp::from_millis(event.0));
    ///     let (firsts, _late) = timed.dedup_within("seen", Opaque::memory(), ms(10), |event| event.1);
    ///     firsts.into_stream().map(|(_, event)| event)
    /// })?;
    /// assert_eq!(rows, [(0, 'a'), (10, 'a')]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "dropDuplicatesWithinWatermark")]
    #[track_caller]
    pub fn dedup_within<I: Key>(
        self,
        name: &str,
        spec: StateSpec,
        ttl: Duration,
        id: impl Fn(&T) -> I + Send + Sync + 'static,
    ) -> (Self, Stream<T>) {
        let tracker = Tracker::new(&self.sources, name);
        let by_id = self.stream.map(move |timed| (id(&timed.1), timed)).internal();
        let (seen, rejects) = MapState::stored(Verb::Dedup, exchange_pairs(by_id), name, spec);
        let ttl = millis(seen.node(), "the `ttl`", ttl, 1);
        let (stream, out) = seen.node().output();
        let watermark = tracker.watermark.clone();
        let (late_stream, late) = Late::new(seen.node(), &watermark);
        seen.keep_with(Firsts { ttl, watermark, out, late, rejects });
        tracker.serve(&seen.handle, Dues::Timers, "ids that expire in event time".to_owned(), unforced_end());
        (Self { stream, ..self }, late_stream)
    }
}

/// An id's due time is the end of its life.
struct Firsts<I, T> {
    ttl: i64,
    watermark: WatermarkId,
    out: Port<(i64, T)>,
    late: Late<T>,
    rejects: KeyRejects<I>,
}

impl<I: Key, T: Data> Logic for Firsts<I, T> {
    type Key = I;
    type Value = bool;
    type Input = (i64, T);

    fn apply(
        &self,
        &mut Update { cx, txid, .. }: &mut Update<'_>,
        shard: &mut Shard<I, bool>,
        tuples: Drain<'_, (I, (i64, T))>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let watermark = self.watermark.on(cx).before(txid);
        let mut out = cx.output(self.out);
        for (_, (time, tuple)) in tuples {
            let place = places.take();
            // An id that the watermark has passed is forgotten, whether or not its turn to be removed has come.
            if shard.due(place).is_some_and(|end| end > time.max(watermark)) {
                continue;
            }
            if time + self.ttl <= watermark {
                self.late.emit(cx, time, tuple);
                continue;
            }
            *shard.change(place, txid) = Some(true);
            shard.set_due(place, txid, Some(time + self.ttl));
            out.emit((time, tuple));
        }
        Ok(())
    }

    fn close(&self, update: &mut Update<'_>, shard: &mut Shard<I, bool>) -> Result<Step, Error> {
        let txid = update.txid;
        // The end of an input forgets nothing more, so a later run still knows the ids.
        update.visit_due(shard, self.watermark.on(update.cx).after(txid).time, &mut |shard, place| {
            shard.remove(place, txid);
            Ok(())
        })
    }

    fn sealed(&self, cx: &Context, status: DueStatus) {
        self.watermark.on(cx).after(cx.txid()).wake_for(status.next, cx);
    }

    fn refused(&self, cx: &Context, id: &I, cause: anyhow::Error) {
        self.rejects.emit(cx, id, cause);
    }

    fn rejected_port(&self) -> usize {
        self.rejects.port()
    }
}
