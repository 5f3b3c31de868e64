//! Giving timed tuples other times.

use std::ops::RangeInclusive;

use leister_core::time::Timestamp;

use super::stream::TimedStream;

const FARTHEST: i64 = 1000 * 366 * 86_400_000;

impl<T: Send + 'static> TimedStream<T> {
    /// Gives each tuple another time, such as that of one side of a join. The new time less the old is kept within
    /// `millis`. The watermark moves by the start of that range, so this makes no tuple late.
    ///
    /// Cost: one call for each tuple. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// // Each has the time that it arrived, and the time that it was sent.
    /// let rows = collect([[(12, 9)], [(13, 8)], [(30, 29)]], |parcels| {
    ///     let (arrived, _) = parcels.event_time(EventTime::lateness(ms(0)), |it| Timestamp::from_millis(it.0));
    ///     let sent = arrived.retime(-5..=0, |_, it| Timestamp::from_millis(it.1));
    ///     let counts = sent.window("sent", Opaque::memory(), Windows::tumbling(ms(10)), Count);
    ///     counts.closed.map(|closed| (closed.window.start.as_millis(), closed.value))
    /// })?;
    /// assert_eq!(rows, [(0, 2), (20, 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn retime(
        mut self,
        millis: RangeInclusive<i64>,
        time: impl Fn(Timestamp, &T) -> Timestamp + Send + Sync + 'static,
    ) -> Self {
        let (least, most) = millis.into_inner();
        if least > most || least < -FARTHEST || most > FARTHEST {
            self.stream
                .source
                .misuse("`retime` takes a range that is not empty, of up to 1,000 years either way");
            return self;
        }
        for source in &mut self.sources {
            source.shift.earlier -= least;
            source.shift.later += most;
        }
        let stream = self.stream.map(move |(old, tuple)| {
            (time(Timestamp::from_millis(old), &tuple).as_millis().clamp(old + least, old + most), tuple)
        });
        Self { stream, sources: self.sources, ordered: false }
    }
}
