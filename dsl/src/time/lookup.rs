//! Reading a state from a timed stream.

use super::stream::TimedStream;
use crate::state::MapState;
use crate::{Data, Key, Value};

impl<T: Data> TimedStream<T> {
    /// [`Stream::state_query_by`](crate::Stream::state_query_by), for tuples that keep their times. The state is read as
    /// of the batch before, and not as of the tuple's time. So have a table [loaded first](MapState::load_first), or use
    /// [`join_as_of`](super::TimedGroups::join_as_of).
    ///
    /// Cost: as for any stream.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 3]], |ids| {
    ///     let teams = ids.topology().new_stream("teams", FixedBatchSpout::new(1, [(1, 'a'), (2, 'b'), (3, 'a')]));
    ///     let teams = teams.group_by_key().persistent_aggregate("teams", Opaque::memory(), Latest);
    ///     let (timed, _) = ids.event_time(EventTime::lateness(ms(0)), |&id| Timestamp::from_millis(id));
    ///     let by_team = timed.state_query_by(teams.load_first(), |&id| id).group_by(|(_, team)| team.flatten());
    ///     let counts = by_team.window("counts", Opaque::memory(), Windows::tumbling(ms(10)), Count);
    ///     counts.closed.map(|closed| (closed.key, closed.value))
    /// })?;
    /// assert_eq!(rows, [(Some('a'), 2), (Some('b'), 1)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("lookup", "enrich"))]
    #[track_caller]
    pub fn state_query_by<K: Key, V: Value>(
        self,
        state: &MapState<K, V>,
        key: impl Fn(&T) -> K + Send + Sync + 'static,
    ) -> TimedStream<(T, Option<V>)> {
        let found = self.stream.state_query_by(state, move |(_, tuple)| key(tuple));
        let stream = found.project(|((time, tuple), value)| Some((time, (tuple, value))));
        TimedStream { stream, sources: self.sources, ordered: self.ordered }
    }
}
