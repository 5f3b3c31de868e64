use std::fmt::Display;
use std::sync::Arc;

use super::closed::Closed;
use super::open::OpenWindows;
use crate::state::StateSpec;
use crate::time::stream::TimedGroups;
use crate::{Key, Rejected, Stream};

/// What [`window`](crate::time::TimedGroups::window) gives.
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
pub(super) struct WindowSpec<'a, K: Key, T: Send + 'static, F> {
    pub groups: TimedGroups<K, T>,
    pub name: &'a str,
    pub spec: StateSpec,
    pub folding: Arc<F>,
    pub retention: i64,
}

/// Says how records are cut, which differs between combiners and reducers.
pub(super) fn shape(windows: &dyn Display, merges: bool) -> String {
    format!("{windows} over a {}", if merges { "combiner" } else { "reducer" })
}
