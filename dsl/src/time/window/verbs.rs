//! The choice among the three ways to keep windows.

use super::folding::WindowAggregation;
use super::kinds::{Assigner, Windows};
use super::windowed::{WindowSpec, Windowed};
use super::{aligned, count, session};
use crate::draft::Draft;
use crate::plan::{Flow, Verb};
use crate::state::StateSpec;
use crate::time::stream::{TimedGroups, TimedStream};
use crate::{Key, Value};

impl<K: Key, T: Value> TimedGroups<K, T> {
    /// Aggregates each key's tuples in each window, with a combiner or a reducer. The open windows are a state
    /// called `name`.
    ///
    /// Cost: one record for each key and pane, or for each key's sessions. A combiner sends one value for each key,
    /// worker and pane or session; count windows and reducers send every tuple. A sliding window costs the same to close
    /// however many panes it has, as long as their values fit the cache.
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
        // It runs nowhere, and only names the verb if its arguments are wrong.
        let node = Draft::new(&self.stream.topology(), Verb::Window, Flow::None).internal();
        node.lock().name = Some(name.to_owned());
        let (assigner, retention) = windows.check(&node);
        let window =
            WindowSpec { groups: self, name, spec, folding: aggregation.into_folding().into(), retention };
        match assigner {
            Assigner::Aligned(grid) => aligned::add(window, grid),
            Assigner::Session { gap } => session::add(window, gap),
            Assigner::Count(grid) => count::add(window, grid),
        }
    }
}

impl<T: Value> TimedStream<T> {
    /// Aggregates all tuples in each window, under the key `()`.
    ///
    /// Cost: as with a key. One worker holds all windows.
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
        TimedGroups { stream: all.stream.internal(), ..all }.window(name, spec, windows, aggregation)
    }
}
