//! The arithmetic of windows whose bounds are the same for every key.

use std::fmt;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use super::closed::Window;

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: i64,
    pub end: i64,
}

#[derive(Clone)]
pub(crate) enum Grid {
    /// Windows start at `origin` and every `slide` before and after.
    Regular {
        length: i64,
        slide: i64,
        origin: i64,
    },
    Calendar {
        zone: TimeZone,
        months: bool,
    },
}

impl Grid {
    /// The earliest window that holds `time`.
    pub fn first(&self, time: i64) -> Span {
        match *self {
            Self::Regular { length, slide, .. } => self.last(time - length + slide),
            Self::Calendar { .. } => self.last(time),
        }
    }

    /// The latest window that holds `time`.
    pub fn last(&self, time: i64) -> Span {
        match *self {
            Self::Regular { length, slide, origin } => {
                let start = time - (time - origin).rem_euclid(slide);
                Span { start, end: start + length }
            }
            // Only a watermark can be off the calendar, and no tuple is in such a window.
            Self::Calendar { ref zone, months } => {
                period(zone, months, time).unwrap_or(Span { start: time, end: time.saturating_add(1) })
            }
        }
    }

    /// Whether each time is in just one window.
    pub fn tumbles(&self) -> bool {
        !matches!(self, Self::Regular { length, slide, .. } if length != slide)
    }

    /// The windows that hold `time`, in order.
    pub fn windows(&self, time: i64) -> impl Iterator<Item = Span> {
        let last = self.last(time);
        std::iter::successors(Some(self.first(time)), move |window| {
            (window.end < last.end).then(|| self.first(window.end))
        })
    }

    /// The longest span around `time` in which no window starts or ends. There are at most two to a slide.
    pub fn pane(&self, time: i64) -> Span {
        let first = self.first(time);
        let last = self.last(time);
        match *self {
            Self::Regular { slide, .. } => {
                Span { start: last.start.max(first.end - slide), end: first.end.min(last.start + slide) }
            }
            Self::Calendar { .. } => last,
        }
    }

    /// The earliest window that ends after `closed` and has a cell. A cell is a pane if they are `shared`, and
    /// otherwise a whole window. `cell_from` gives the start of the first cell at or after a time.
    pub fn next(&self, closed: i64, shared: bool, cell_from: impl Fn(i64) -> Option<i64>) -> Option<Span> {
        let closed = closed.max(cell_from(i64::MIN)?);
        Some(self.next_with(closed, shared, cell_from(self.first(closed).start)?))
    }

    /// The same, given the first cell that a window which ends after `closed` can have.
    pub fn next_with(&self, closed: i64, shared: bool, cell: i64) -> Span {
        if shared { self.first(cell.max(self.first(closed).end - 1)) } else { self.last(cell) }
    }
}

impl Span {
    /// The starts of this window's cells.
    pub fn cells(self, shared: bool) -> std::ops::Range<i64> {
        self.start..if shared { self.end } else { self.start + 1 }
    }

    pub fn window(self) -> Window {
        Window::of(self.start, self.end)
    }
}

fn period(zone: &TimeZone, months: bool, time: i64) -> Result<Span, jiff::Error> {
    let begin =
        |date: Date| date.to_zoned_datetime(zone.clone()).map(|start| start.timestamp().as_millisecond());
    let today = zone.to_datetime(jiff::Timestamp::from_millisecond(time)?).date();
    let mut date = if months { today.first_of_month() } else { today };
    // Where clocks go back across midnight, the next day has begun although the date is still today's.
    loop {
        let next = if months { date.last_of_month() } else { date }.tomorrow()?;
        let end = begin(next)?;
        if time < end {
            return Ok(Span { start: begin(date)?.min(time), end });
        }
        date = next;
    }
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Regular { length, slide, origin: 0 } => {
                write!(f, "windows of {length} ms every {slide} ms")
            }
            Self::Regular { length, slide, .. } => write!(f, "windows of {length} tuples every {slide}"),
            Self::Calendar { zone, months } => {
                write!(
                    f,
                    "{} in {}",
                    if *months { "months" } else { "days" },
                    zone.iana_name().unwrap_or("UTC")
                )
            }
        }
    }
}
