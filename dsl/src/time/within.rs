//! Which tuples of a join are near enough in time to be paired.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use leister_core::time::Timestamp;

use super::window::{Grid, Windows};
use crate::clock::millis;
use crate::draft::Draft;

/// No tuple waits longer.
const CENTURY: i64 = 100 * 366 * 24 * 60 * 60 * 1000;

/// The times of the right tuples that a left tuple of type `L` is paired with. Both ends are included.
#[must_use]
pub struct Within<L> {
    kind: Kind,
    pub(super) until: Option<Until<L>>,
}

pub(super) type Until<L> = Arc<dyn Fn(&L) -> Timestamp + Send + Sync>;

#[derive(Clone, Debug)]
enum Kind {
    /// Without `after`, each left tuple has its own end.
    Interval {
        before: Duration,
        after: Option<Duration>,
    },
    Window(Windows),
}

impl<L> Within<L> {
    /// From `before` earlier than the left tuple to `after` later.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11, 20]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let odd = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let even = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let within = Within::interval(ms(9), ms(0));
    ///     odd.join("waiting", Opaque::memory(), even, within).pairs.map(|((), odd, even)| (odd, even))
    /// })?;
    /// assert_eq!(rows, [(11, 2)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn interval(before: Duration, after: Duration) -> Self {
        Self { kind: Kind::Interval { before, after: Some(after) }, until: None }
    }

    /// From `before` earlier than the left tuple to a time that it carries, such as the end of an auction.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11, 20]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let odd = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let even = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let within = Within::until(ms(0), |&odd| Timestamp::from_millis(2 * odd));
    ///     odd.join("waiting", Opaque::memory(), even, within).pairs.map(|((), odd, even)| (odd, even))
    /// })?;
    /// assert_eq!(rows, [(1, 2), (11, 20)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn until(before: Duration, end: impl Fn(&L) -> Timestamp + Send + Sync + 'static) -> Self {
        Self { kind: Kind::Interval { before, after: None }, until: Some(Arc::new(end)) }
    }

    /// In the same tumbling or calendar window.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11, 20]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let odd = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let even = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let within = Within::window(Windows::tumbling(ms(10)));
    ///     odd.join("waiting", Opaque::memory(), even, within).pairs.map(|((), odd, even)| (odd, even))
    /// })?;
    /// assert_eq!(rows, [(1, 2)]);
    /// # anyhow::Ok(())
    /// ```
    pub fn window(windows: Windows) -> Self {
        Self { kind: Kind::Window(windows), until: None }
    }

    pub(super) fn check(&self, node: &Draft) -> Reach {
        self.kind.clone().check(node)
    }
}

impl Kind {
    fn check(self, node: &Draft) -> Reach {
        match self {
            Self::Interval { before, after } => Reach::Interval {
                before: millis(node, "`before`", before, 0),
                after: after.map(|after| millis(node, "`after`", after, 0)),
            },
            Self::Window(windows) => Reach::Window(windows.tumbling_grid(node)),
        }
    }
}

/// A [`Within`], checked and in milliseconds.
#[derive(Clone)]
pub(super) enum Reach {
    Interval { before: i64, after: Option<i64> },
    Window(Grid),
}

impl Reach {
    /// The latest time of a partner for a left tuple, which may carry one.
    pub fn last_for_left(&self, time: i64, carried: Option<i64>) -> i64 {
        match *self {
            Self::Interval { after: Some(after), .. } => time + after,
            Self::Interval { before, .. } => carried.unwrap_or(time).clamp(time - before - 1, time + CENTURY),
            Self::Window(_) => self.last_for_right(time),
        }
    }

    pub fn last_for_right(&self, time: i64) -> i64 {
        match self {
            Self::Interval { before, .. } => time + before,
            Self::Window(grid) => grid.last(time).end - 1,
        }
    }

    /// How much later than its own time that can be, for a left tuple and for a right one.
    pub fn longest(&self) -> [i64; 2] {
        match *self {
            Self::Interval { before, after } => [after.unwrap_or(CENTURY), before],
            // A tuple's partners end when it does.
            Self::Window(_) => [0, 0],
        }
    }
}

/// It is stored and compared, so its wording must never change.
impl fmt::Display for Reach {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Interval { before, after: Some(after) } => {
                write!(f, "a join from {before} ms before to {after} ms after")
            }
            Self::Interval { before, .. } => {
                write!(f, "a join from {before} ms before to a time of the tuple's")
            }
            Self::Window(grid) => write!(f, "a join in {grid}"),
        }
    }
}

impl<L> Clone for Within<L> {
    fn clone(&self) -> Self {
        Self { kind: self.kind.clone(), until: self.until.clone() }
    }
}

impl<L> fmt::Debug for Within<L> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Within").field(&self.kind).finish()
    }
}
