//! Windows: what users see of them, and the choice among the three ways to keep them.

mod aligned;
mod count;
mod folding;
mod grid;
mod kinds;
mod open;
mod panes;
mod sender;
mod session;

use serde::{Deserialize, Serialize};

use folding::Folding;
pub use folding::WindowAggregation;
use kinds::Cut;
pub use kinds::Windows;
pub use open::OpenWindows;

use super::watermark::Tracker;
use super::{TimedGroups, TimedStream, Timestamp};
use crate::state::StateSpec;
use crate::{Key, Rejected, Stream, Value};

/// A span of time. That of a count window runs from its first tuple to just after its last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Window {
    /// Its first instant.
    pub start: Timestamp,
    /// The first instant after it.
    pub end: Timestamp,
}

impl Window {
    fn of(start: i64, end: i64) -> Self {
        Self { start: Timestamp::from_millis(start), end: Timestamp::from_millis(end) }
    }
}

/// The result of one key in one window.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Closed<K, V> {
    /// The key; `()` in a global window.
    pub key: K,
    /// The window.
    pub window: Window,
    /// What its tuples add up to.
    pub value: V,
    /// 0 as the window closes. Under [`Windows::retention`], each correction has a higher number, and replaces the
    /// earlier results of this key and window; that of a session replaces those of the sessions that it covers.
    pub revision: u32,
}

/// What [`window`](TimedGroups::window) gives.
#[derive(Debug)]
#[non_exhaustive]
#[must_use]
pub struct Windowed<K, T, V> {
    /// The windows that are still open, for `state_query`.
    pub open: OpenWindows<K, V>,
    /// Each key's result in each window that has tuples, once. All keys of a tumbling, sliding or calendar window
    /// come in the same batch.
    pub closed: Stream<Closed<K, V>>,
    /// The tuples that a window has missed. In sliding windows, such a tuple still counts in those that are open.
    pub late: Stream<(K, T)>,
    /// The keys with an update or a result that was set aside, because it overflows or the store could never take
    /// it. What is set aside is in no row. If nothing reads this stream, that stops the job.
    pub rejected: Stream<Rejected<K>>,
}

/// What every kind of window is built from.
struct Parts<'a, K: Key, T: Send + 'static, F> {
    groups: TimedGroups<K, T>,
    name: &'a str,
    spec: StateSpec,
    folding: std::sync::Arc<F>,
    tracker: Tracker,
}

impl<K: Key, T: Value> TimedGroups<K, T> {
    /// Aggregates each key's tuples in each window, with a combiner or a reducer. The open windows are a state
    /// called `name`.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 3, 11]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let tens = Windows::tumbling(ms(10));
    ///     let sums = timed.group_by(|number| number % 2).window("sums", Opaque::memory(), tens, Sum);
    ///     sums.closed.map(|closed| (closed.key, closed.window.start.as_millis(), closed.value))
    /// })?;
    /// assert_eq!(rows, [(1, 0, 4), (0, 0, 2), (1, 10, 11)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("tumblingWindow", "slidingWindow"))]
    #[track_caller]
    pub fn window<A: WindowAggregation<T, Kind>, Kind>(
        self,
        name: &str,
        spec: StateSpec,
        windows: Windows,
        aggregation: A,
    ) -> Windowed<K, T, A::Value> {
        let mut tracker = Tracker::new(&self.sources, name);
        let (cut, retention) = windows.check(tracker.node_for("window"));
        tracker.retention = retention;
        let parts = Parts { groups: self, name, spec, folding: aggregation.into_folding().into(), tracker };
        match cut {
            Cut::Aligned(grid) => aligned::add(parts, grid),
            Cut::Session { gap } => session::add(parts, gap),
            Cut::Count(grid) => count::add(parts, grid),
        }
    }
}

impl<T: Value> TimedStream<T> {
    /// Aggregates all tuples in each window, under the key `()`.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1], [15], [2]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     timed.window("counts", Opaque::memory(), Windows::tumbling(ms(10)), Count).late
    /// })?;
    /// assert_eq!(rows, [((), 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "windowAll")]
    #[track_caller]
    pub fn window<A: WindowAggregation<T, Kind>, Kind>(
        self,
        name: &str,
        spec: StateSpec,
        windows: Windows,
        aggregation: A,
    ) -> Windowed<(), T, A::Value> {
        let all = self.group_by(|_| ());
        TimedGroups { stream: all.stream.hidden(), ..all }.window(name, spec, windows, aggregation)
    }
}

/// Says how records are cut, which differs between combiners and reducers.
fn shape<T, F: Folding<T>>(windows: impl std::fmt::Display) -> String {
    format!("{windows} over a {}", if F::MERGES { "combiner" } else { "reducer" })
}
