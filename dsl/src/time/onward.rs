//! Passing a state's watermark on to what follows its results.

use super::progress::{Frontier, ProgressUpdate, WatermarkStrategy};
use super::stream::TimedStream;
use super::watermark::{Source, WatermarkId};
use crate::draft::Draft;
use crate::exec::Context;
use crate::plan::Port;
use crate::rows::DueStatus;
use crate::stream::Stream;

pub(super) struct Onward {
    pub watermark: WatermarkId,
    updates: Port<ProgressUpdate>,
    /// How far a result's time can be behind the due time of the key that it comes from.
    delay: i64,
}

/// The latest time that a state has given to a result on this worker.
struct Latest(i64);

impl Onward {
    pub fn new(state: &Draft, watermark: &WatermarkId, delay: i64) -> (Source, Self) {
        let (stream, updates) = state.output();
        let source = Source::new(stream, WatermarkStrategy::default());
        (source, Self { watermark: watermark.clone(), updates, delay })
    }

    /// Notes the time of a result, which the end of the input can put beyond those of all tuples.
    pub fn note(&self, cx: &Context, time: i64) {
        let latest = cx.resources.of(cx.node, &|| Latest(time));
        let Latest(latest) = &mut *latest.borrow_mut();
        *latest = time.max(*latest);
    }

    /// Ends the state's batch.
    pub fn report(&self, cx: &Context, DueStatus { next, backlog }: DueStatus) {
        let watermark = self.watermark.on(cx).after(cx.txid());
        let reached = watermark.unforced.min(watermark.time);
        let latest = cx.resources.of(cx.node, &|| Latest(i64::MIN)).borrow().0.max(watermark.latest);
        cx.output(self.updates).emit(ProgressUpdate::Results(Frontier {
            time: backlog.map_or(reached, |due| reached.min(due.saturating_sub(self.delay))),
            moving: watermark.lag.is_some() && backlog.is_none(),
            holds: watermark.held || next.is_some(),
            // The clock can take the watermark, and so a result, beyond every tuple.
            latest: (latest > i64::MIN).then_some(latest.max(reached)),
            ended: watermark.has_ended() && backlog.is_none(),
        }));
    }

    /// The same for a state whose keys have due times. It asks for a batch when the next is due.
    pub fn report_and_wake(&self, cx: &Context, status: DueStatus) {
        self.watermark.on(cx).after(cx.txid()).wake_for(status.next, cx);
        self.report(cx, status);
    }
}

/// A state's results without their times, and with them.
#[track_caller]
pub(super) fn both_forms<T: Clone + Send + 'static>(
    stream: Stream<(i64, T)>,
    source: Source,
) -> (Stream<T>, TimedStream<T>) {
    let plain = stream.clone().project(|(_, result)| Some(result));
    (plain, TimedStream { stream, sources: vec![source], ordered: false })
}
