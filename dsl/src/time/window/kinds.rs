use std::time::Duration;

use jiff::tz::TimeZone;

use super::calendar::{Calendar, Unit};
use super::grid::Grid;
use crate::clock::millis;
use crate::draft::Draft;

/// The most windows that one tuple can be in.
const MAX_OVERLAP: i64 = 100_000;
const MAX_COUNT: u64 = 1 << 60;

/// How [`window`](crate::time::TimedGroups::window) cuts a stream into windows.
///
/// Lengths are whole milliseconds, up to 100 years, and a window is at most 100,000 slides long.
#[derive(Clone, Debug)]
#[must_use]
#[doc(alias("WindowConfig", "WindowAssigner"))]
pub struct Windows {
    kind: Kind,
    retention: Duration,
    offset: Duration,
}

#[derive(Clone, Debug)]
enum Kind {
    Sliding { length: Duration, slide: Duration },
    Session { gap: Duration },
    Count { length: u64, slide: u64 },
    Calendar { zone: String, unit: Unit },
}

/// A [`Windows`] that has been checked.
pub(super) enum Assigner {
    Aligned(Grid),
    Session {
        gap: i64,
    },
    /// The grid is over each key's tuples, numbered from 0.
    Count(Grid),
}

impl Windows {
    fn of(kind: Kind) -> Self {
        Self { kind, retention: Duration::ZERO, offset: Duration::ZERO }
    }

    /// One window after another, starting at multiples of `length` since 1970.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[0, 9, 10]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let counts = timed.window("counts", Opaque::memory(), Windows::tumbling(ms(10)), Count);
    ///     counts.closed.map(|closed| (closed.window.start.as_millis(), closed.value))
    /// })?;
    /// assert_eq!(rows, [(0, 2), (10, 1)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn tumbling(length: Duration) -> Self {
        Self::sliding(length, length)
    }

    /// Overlapping windows, starting at multiples of `slide` since 1970. With a combiner a tuple is added once,
    /// and with a reducer once for each window that it is in.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 6]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let counts = timed.window("counts", Opaque::memory(), Windows::sliding(ms(10), ms(5)), Count);
    ///     counts.closed.map(|closed| (closed.window.start.as_millis(), closed.value))
    /// })?;
    /// assert_eq!(rows, [(-5, 1), (0, 2), (5, 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "hopping")]
    pub fn sliding(length: Duration, slide: Duration) -> Self {
        Self::of(Kind::Sliding { length, slide })
    }

    /// Each key's runs of tuples that are less than `gap` apart. A session ends `gap` after its last tuple.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[0, 9, 19]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let counts = timed.window("counts", Opaque::memory(), Windows::session(ms(10)), Count);
    ///     counts.closed.map(|closed| (closed.window.start.as_millis(), closed.value))
    /// })?;
    /// assert_eq!(rows, [(0, 2), (19, 1)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn session(gap: Duration) -> Self {
        Self::of(Kind::Session { gap })
    }

    /// Each `length` tuples of a key. In event time it must follow
    /// [`in_order`](crate::time::TimedGroups::in_order).
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// let sums = collect([[1_u32, 2, 3, 4, 5]], |numbers| {
    ///     let sums = numbers.processing_time().window("sums", Opaque::memory(), Windows::count(2), Sum);
    ///     sums.closed.map(|closed| closed.value)
    /// })?;
    /// assert_eq!(sums, [3, 7, 5]);
    /// # anyhow::Ok(())
    /// ```
    pub fn count(length: u64) -> Self {
        Self::sliding_count(length, length)
    }

    /// After each `slide` tuples of a key, its latest `length`. The first windows are short.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// let sums = collect([[1_u32, 2, 3, 4, 5]], |numbers| {
    ///     let sums = numbers.processing_time().window("sums", Opaque::memory(), Windows::sliding_count(3, 1), Sum);
    ///     sums.closed.map(|closed| closed.value)
    /// })?;
    /// assert_eq!(sums, [1, 3, 6, 9, 12]);
    /// # anyhow::Ok(())
    /// ```
    pub fn sliding_count(length: u64, slide: u64) -> Self {
        Self::of(Kind::Count { length, slide })
    }

    /// The hours of an IANA time zone's clock. An hour that the clock repeats is two windows.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # use std::time::Duration;
    /// let starts = collect([["2026-03-29T12:00:00Z".parse::<Timestamp>()?]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(Duration::ZERO), |&time| time);
    ///     let counts = timed.window("counts", Opaque::memory(), Windows::hours("Asia/Kolkata"), Count);
    ///     counts.closed.map(|closed| format!("{} {}", closed.window.start, closed.window.end))
    /// })?;
    /// assert_eq!(starts, ["2026-03-29T11:30:00Z 2026-03-29T12:30:00Z"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn hours(zone: &str) -> Self {
        Self::of(Kind::Calendar { zone: zone.to_owned(), unit: Unit::Hour })
    }

    /// Calendar days in an IANA time zone, such as `Europe/Berlin`.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # use std::time::Duration;
    /// let starts = collect([["2026-03-29T12:00:00Z".parse::<Timestamp>()?]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(Duration::ZERO), |&time| time);
    ///     let counts = timed.window("counts", Opaque::memory(), Windows::days("Europe/Berlin"), Count);
    ///     counts.closed.map(|closed| format!("{} {}", closed.window.start, closed.window.end))
    /// })?;
    /// assert_eq!(starts, ["2026-03-28T23:00:00Z 2026-03-29T22:00:00Z"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn days(zone: &str) -> Self {
        Self::of(Kind::Calendar { zone: zone.to_owned(), unit: Unit::Day })
    }

    /// Weeks from Monday in an IANA time zone. With an [`offset`](Self::offset) of six days, they begin on Sunday.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # use std::time::Duration;
    /// let starts = collect([["2026-03-29T12:00:00Z".parse::<Timestamp>()?]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(Duration::ZERO), |&time| time);
    ///     let counts = timed.window("counts", Opaque::memory(), Windows::weeks("Europe/Berlin"), Count);
    ///     counts.closed.map(|closed| format!("{} {}", closed.window.start, closed.window.end))
    /// })?;
    /// assert_eq!(starts, ["2026-03-22T23:00:00Z 2026-03-29T22:00:00Z"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn weeks(zone: &str) -> Self {
        Self::of(Kind::Calendar { zone: zone.to_owned(), unit: Unit::Week })
    }

    /// Calendar months in an IANA time zone.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # use std::time::Duration;
    /// let starts = collect([["2026-02-10T12:00:00Z".parse::<Timestamp>()?]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(Duration::ZERO), |&time| time);
    ///     let counts = timed.window("counts", Opaque::memory(), Windows::months("Asia/Tokyo"), Count);
    ///     counts.closed.map(|closed| format!("{} {}", closed.window.start, closed.window.end))
    /// })?;
    /// assert_eq!(starts, ["2026-01-31T15:00:00Z 2026-02-28T15:00:00Z"]);
    /// # anyhow::Ok(())
    /// ```
    pub fn months(zone: &str) -> Self {
        Self::of(Kind::Calendar { zone: zone.to_owned(), unit: Unit::Month })
    }

    /// Starts each window this much later. It must be shorter than the slide, or than the shortest period: 28 days for
    /// months. In a time zone it goes by the local clock, so days with an offset of six hours always begin at 06:00.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[2, 3, 12]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let counts = timed.window("counts", Opaque::memory(), Windows::tumbling(ms(10)).offset(ms(3)), Count);
    ///     counts.closed.map(|closed| (closed.window.start.as_millis(), closed.value))
    /// })?;
    /// assert_eq!(rows, [(-7, 1), (3, 2)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset, ..self }
    }

    /// Keeps a closed window until the watermark is this far past its end. Meanwhile a tuple that would have been
    /// late updates it, and it is emitted again with a higher [`revision`](super::Closed::revision).
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1], [15], [2]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let tens = Windows::tumbling(ms(10)).retention(ms(100));
    ///     let counts = timed.window("counts", Opaque::memory(), tens, Count);
    ///     counts.closed.map(|closed| (closed.window.start.as_millis(), closed.value, closed.revision))
    /// })?;
    /// assert_eq!(rows, [(0, 1, 0), (0, 2, 1), (10, 1, 0)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "allowedLateness")]
    pub fn retention(self, retention: Duration) -> Self {
        Self { retention, ..self }
    }

    /// The cut and the retention. What is wrong refuses the node.
    pub(super) fn check(self, node: &Draft) -> (Assigner, i64) {
        let retention = millis(node, "the retention", self.retention, 0);
        let offset = millis(node, "the offset", self.offset, 0);
        if offset > 0 && matches!(self.kind, Kind::Session { .. } | Kind::Count { .. }) {
            node.misuse("sessions and count windows begin with a tuple; remove the offset");
        }
        let assigner = match self.kind {
            Kind::Sliding { length, slide } => {
                let length = millis(node, "the length", length, 1);
                let slide = millis(node, "the slide", slide, 1);
                check_slide(node, length, slide);
                Assigner::Aligned(Grid::Regular { length, slide, origin: check_offset(node, offset, slide) })
            }
            Kind::Session { gap } => Assigner::Session { gap: millis(node, "the gap", gap, 1) },
            Kind::Count { length, slide } => {
                if length.min(slide) == 0 || length > MAX_COUNT {
                    node.misuse("the length and the slide must be from 1 to 2^60 tuples");
                } else if retention > 0 {
                    node.misuse("no tuple is late for a count window; remove the retention");
                }
                let length = length.clamp(1, MAX_COUNT) as i64;
                let slide = slide.clamp(1, MAX_COUNT + 1) as i64;
                check_slide(node, length, slide);
                Assigner::Count(Grid::Regular { length, slide, origin: -length })
            }
            Kind::Calendar { zone, unit } => {
                let zone = TimeZone::get(&zone)
                    .ok()
                    .filter(|zone| zone.iana_name().is_some())
                    .unwrap_or_else(|| {
                        node.misuse(format_args!(
                            "`{zone:.60}` is no time zone; use an IANA name, like `Europe/Berlin`"
                        ));
                        TimeZone::UTC
                    });
                let offset = check_offset(node, offset, unit.shortest());
                Assigner::Aligned(Grid::Calendar(Calendar { zone, unit, offset }))
            }
        };
        (assigner, retention)
    }
}

impl Windows {
    /// For a join, whose windows must not overlap.
    pub(crate) fn tumbling_grid(self, node: &Draft) -> Grid {
        match self.check(node) {
            (Assigner::Aligned(grid), 0) if grid.tumbles() => grid,
            _ => {
                node.misuse("a join takes tumbling or calendar windows, with no retention");
                Grid::Regular { length: 1, slide: 1, origin: 0 }
            }
        }
    }
}

fn check_offset(node: &Draft, offset: i64, period: i64) -> i64 {
    if offset >= period {
        node.misuse(format_args!(
            "the offset is {offset} ms; it must be under the {period} ms from one window's start to the next"
        ));
    }
    offset % period
}

fn check_slide(node: &Draft, length: i64, slide: i64) {
    if slide > length {
        node.misuse(
            "the slide is longer than the window, which would leave tuples out; the length comes first",
        );
    } else if length / slide > MAX_OVERLAP {
        node.misuse(format_args!("the window is over {MAX_OVERLAP} slides long; use a longer slide"));
    }
}
