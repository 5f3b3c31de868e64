use std::fmt::Display;
use std::sync::Arc;

use super::closed::{Closed, Early, Window};
use super::open::OpenWindows;
use crate::draft::Draft;
use crate::exec::Context;
use crate::plan::Port;
use crate::state::StateSpec;
use crate::time::onward::{Onward, both_forms};
use crate::time::stream::{TimedGroups, TimedStream};
use crate::time::watermark::{Source, WatermarkId};
use crate::{Key, Rejected, Stream, Value};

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
    /// The same results, each at the last instant of its window, for another window or a join. That cannot follow windows
    /// that emit a result more than once.
    pub closed_timed: TimedStream<Closed<K, V>>,
    /// For each batch, the result so far of each key and window that it has added to and left open. It costs nothing
    /// unless it is read.
    pub early: Stream<Early<K, V>>,
    /// The tuples that a window has missed. In sliding windows, such a tuple still counts in those that are open.
    pub late: Stream<(K, T)>,
    /// The keys with an update or a result that was set aside, because it overflows or the store could never take
    /// it. What is set aside is in no row. If nothing reads this stream, that stops the job.
    pub rejected: Stream<Rejected<K>>,
}

/// Where a window's operator sends its results.
pub(super) struct Results<K, V> {
    pub port: Port<(i64, Closed<K, V>)>,
    pub onward: Onward,
    early: Port<Early<K, V>>,
}

/// The other end of [`Results`].
pub(super) struct ResultStream<K, V> {
    stream: Stream<(i64, Closed<K, V>)>,
    source: Source,
    early: Stream<Early<K, V>>,
}

impl<K: Key, V: Value> Results<K, V> {
    pub fn new(
        state: &Draft,
        watermark: &WatermarkId,
        delay: i64,
        repeats: bool,
    ) -> (ResultStream<K, V>, Self) {
        let (stream, port) = state.labelled_output("closed");
        let (mut source, onward) = Onward::new(state, watermark, delay);
        source.refusal = repeats.then_some(
            "it follows windows with a retention, and would take each correction for another tuple; give those a \
             longer lateness instead, or keep their results in a state by key and window",
        );
        let (early_stream, early) = state.labelled_output("early");
        (ResultStream { stream, source, early: early_stream }, Self { port, onward, early })
    }

    pub fn wants_early(&self, cx: &Context) -> bool {
        cx.is_read(self.early.index)
    }

    pub fn emit_early(&self, cx: &Context, key: K, window: Window, so_far: V) {
        cx.output(self.early).emit(Early { key, window, so_far });
    }
}

impl<K: Key, V: Value> ResultStream<K, V> {
    #[track_caller]
    pub fn with<T>(
        self,
        open: OpenWindows<K, V>,
        late: Stream<(K, T)>,
        rejected: Stream<Rejected<K>>,
    ) -> Windowed<K, T, V> {
        let (closed, closed_timed) = both_forms(self.stream, self.source);
        Windowed { open, closed, closed_timed, early: self.early, late, rejected }
    }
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
