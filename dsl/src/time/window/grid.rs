//! The arithmetic of windows whose bounds are the same for every key.

use std::fmt;

use super::calendar::Calendar;
use super::closed::Window;

/// From `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: i64,
    pub end: i64,
}

#[derive(Clone)]
pub(crate) enum Grid {
    /// Windows start at `origin` and every `slide` before and after. It is negative only in a grid of tuples.
    Regular {
        length: i64,
        slide: i64,
        origin: i64,
    },
    Calendar(Calendar),
}

impl Grid {
    /// The earliest window that holds `time`.
    pub fn first(&self, time: i64) -> Span {
        match *self {
            Self::Regular { length, slide, .. } => self.last(time - length + slide),
            Self::Calendar(_) => self.last(time),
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
            Self::Calendar(ref calendar) => {
                let (start, end) = calendar.period(time).unwrap_or((time, time.saturating_add(1)));
                Span { start, end }
            }
        }
    }

    /// Whether each time is in just one window.
    pub fn tumbles(&self) -> bool {
        !matches!(self, Self::Regular { length, slide, .. } if length != slide)
    }

    /// A time in a window, or at its end, that as many windows as possible have in common. It is the start of one.
    pub fn pivot(&self, window: Span) -> i64 {
        match *self {
            Self::Regular { length, slide, origin } => {
                window.start + (origin - window.start).rem_euclid((length / slide + 1) * slide)
            }
            Self::Calendar(_) => window.start,
        }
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
            Self::Calendar(_) => last,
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

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let offset = match self {
            Self::Regular { length, slide, origin: ..0 } => {
                return write!(f, "windows of {length} tuples every {slide}");
            }
            Self::Regular { length, slide, origin } => {
                write!(f, "windows of {length} ms every {slide} ms")?;
                *origin
            }
            Self::Calendar(Calendar { zone, unit, offset }) => {
                write!(f, "{} in {}", unit.plural(), zone.iana_name().unwrap_or("UTC"))?;
                *offset
            }
        };
        if offset > 0 { write!(f, " with an offset of {offset} ms") } else { Ok(()) }
    }
}
