//! Sinks that follow the watermark.

use super::stream::TimedStream;
use super::watermark::Tracker;
use crate::sink::PartSink;

impl<T: Send + 'static> TimedStream<T> {
    /// [`Stream::sink_in_parts`](crate::Stream::sink_in_parts), for a sink that is told the watermark, and so knows
    /// when a partition is complete. It gets the tuples without their times, the late ones too.
    ///
    /// Cost: as there. While the watermark moves, a batch commits at least once a second.
    ///
    /// ```no_run
    /// # use leister::{prelude::*, sink::ObjectSink, time::*};
    /// # use std::time::Duration;
    /// let topology = Topology::new("copy");
    /// let times = topology.new_stream("times", FixedBatchSpout::new(1, [Timestamp::from_millis(7)]));
    /// let (timed, _) = times.event_time(EventTime::lateness(Duration::from_secs(5)), |&time| time);
    /// let sink = ObjectSink::json_lines(leister::lake::place("out")?).partition_by_day(|&time| time);
    /// timed.sink_in_parts("times", sink.with_success_markers());
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn sink_in_parts(self, name: &str, sink: impl PartSink<T> + 'static) {
        // No state can have this name.
        let tracker = Tracker::new(&self.sources, &format!("sink:{name}"));
        let watermark = tracker.watermark.clone();
        tracker.serve_sink();
        self.stream.map(|(_, tuple)| tuple).internal().sink_in_timed_parts(name, sink, move |cx| {
            let recent = watermark.on(cx);
            // The tracker may have yet to see this batch, and then needs the one before.
            recent.forget_before(cx.txid() - 1);
            Some(recent.after(cx.txid()).through())
        });
    }
}
