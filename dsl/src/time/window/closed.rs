//! A window, and its result.

use leister_core::time::Timestamp;
use serde::{Deserialize, Serialize};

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
    pub(super) fn of(start: i64, end: i64) -> Self {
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
    /// 0 as the window closes. Under [`Windows::retention`](super::Windows::retention), each correction has a higher number, and replaces the
    /// earlier results of this key and window; that of a session replaces those of the sessions that it covers.
    pub revision: u32,
}

/// The result so far of one key in a window that is still open. The next result of that key and window replaces it;
/// so does that of a session which covers it.
///
/// ```
/// # use leister::{prelude::*, testing::*, time::*};
/// # let ms = std::time::Duration::from_millis;
/// let rows = collect([vec![1, 2], vec![3], vec![4, 11], vec![]], |times| {
///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
///     let counts = timed.window("counts", Opaque::memory(), Windows::tumbling(ms(10)), Count);
///     counts.early.map(|early| (early.window.start.as_millis(), early.so_far))
/// })?;
/// assert_eq!(rows, [(0, 2), (0, 3), (10, 1)]);
/// # anyhow::Ok(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Early<K, V> {
    /// The key; `()` in a global window.
    pub key: K,
    /// The window. That of a session or a count window can still grow.
    pub window: Window,
    /// What its tuples add up to so far.
    pub so_far: V,
}
