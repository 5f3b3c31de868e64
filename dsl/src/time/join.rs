//! The verbs that join two streams across batches.

use std::time::Duration;

use super::joiner::{Joined, Side, add_join};
use super::stream::{TimedGroups, exchange_pairs};
use super::within::Within;
use crate::plan::Verb;
use crate::state::{RowState, Rows, StateSpec};
use crate::{Emitter, GroupedStream, Key, Rejected, Stream, Value};

impl<K: Key, L: Value> TimedGroups<K, L> {
    /// Pairs each tuple with every tuple of `other` that has the same key, and a time from `before` earlier to
    /// `after` later, both included. Tuples wait in a state called `name` until no partner can come.
    ///
    /// Cost: an exchange of both streams. Each tuple is stored while it waits, and copied for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let asks = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let answers = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let joined = asks.join_within("waiting", Opaque::memory(), answers, ms(0), ms(5));
    ///     joined.pairs.map(|((), ask, answer)| (ask, answer))
    /// })?;
    /// assert_eq!(rows, [(1, 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "intervalJoin")]
    #[track_caller]
    pub fn join_within<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        before: Duration,
        after: Duration,
    ) -> Joined<K, L, R, R> {
        self.join(name, spec, other, Within::interval(before, after))
    }

    /// [`join_within`](Self::join_within), and also each left tuple that found no partner, once none can come.
    ///
    /// Cost: an exchange of both streams. Each tuple is stored while it waits, and copied for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let asks = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let answers = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let joined = asks.left_join_within("waiting", Opaque::memory(), answers, ms(0), ms(5));
    ///     joined.pairs.map(|((), ask, answer)| (ask, answer))
    /// })?;
    /// assert_eq!(rows, [(1, Some(2)), (11, None)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join_within<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        before: Duration,
        after: Duration,
    ) -> Joined<K, L, R, Option<R>> {
        self.left_join(name, spec, other, Within::interval(before, after))
    }

    /// Pairs each tuple with every tuple of `other` that has the same key, and a time [`Within`] its reach. Tuples wait
    /// in a state called `name` until no partner can come.
    ///
    /// Cost: an exchange of both streams. Each tuple is stored while it waits, and decoded for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 9, 10]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let odd = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let even = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let joined = odd.join("waiting", Opaque::memory(), even, Within::window(Windows::tumbling(ms(10))));
    ///     joined.pairs.map(|((), odd, even)| (odd, even))
    /// })?;
    /// assert_eq!(rows, [(1, 2), (9, 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn join<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        within: Within<L>,
    ) -> Joined<K, L, R, R> {
        add_join((Verb::JoinWithin, [false, false]), (name, spec), (self, other), within)
            .project(|(time, (key, left, right))| Some((time, (key, left?, right?))))
    }

    /// [`join`](Self::join), and also each left tuple that found no partner, once none can come.
    ///
    /// Cost: as `join`.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11, 20]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let odd = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let even = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let within = Within::interval(ms(0), ms(5));
    ///     odd.left_join("waiting", Opaque::memory(), even, within).pairs.map(|((), odd, even)| (odd, even))
    /// })?;
    /// assert_eq!(rows, [(1, Some(2)), (11, None)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        within: Within<L>,
    ) -> Joined<K, L, R, Option<R>> {
        add_join((Verb::LeftJoinWithin, [true, false]), (name, spec), (self, other), within)
            .project(|(time, (key, left, right))| Some((time, (key, left?, right))))
    }

    /// [`join`](Self::join), and also each right tuple that found no partner, once none can come.
    ///
    /// Cost: as `join`.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11, 20]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let odd = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let even = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let within = Within::interval(ms(0), ms(5));
    ///     odd.right_join("waiting", Opaque::memory(), even, within).pairs.map(|((), odd, even)| (odd, even))
    /// })?;
    /// assert_eq!(rows, [(Some(1), 2), (None, 20)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn right_join<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        within: Within<L>,
    ) -> Joined<K, L, R, R, Option<L>> {
        add_join((Verb::RightJoinWithin, [false, true]), (name, spec), (self, other), within)
            .project(|(time, (key, left, right))| Some((time, (key, left, right?))))
    }

    /// [`join`](Self::join), and also each tuple of either side that found no partner, once none can come.
    ///
    /// Cost: as `join`.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*, time::*};
    /// # let ms = std::time::Duration::from_millis;
    /// let rows = collect([[1, 2, 11, 20]], |times| {
    ///     let (timed, _) = times.event_time(EventTime::lateness(ms(0)), |&time| Timestamp::from_millis(time));
    ///     let odd = timed.clone().filter(|time| time % 2 == 1).group_by(|_| ());
    ///     let even = timed.filter(|time| time % 2 == 0).group_by(|_| ());
    ///     let within = Within::interval(ms(0), ms(5));
    ///     odd.outer_join("waiting", Opaque::memory(), even, within).pairs.map(|((), odd, even)| (odd, even))
    /// })?;
    /// assert_eq!(rows, [(Some(1), Some(2)), (Some(11), None), (None, Some(20))]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "full_join")]
    #[track_caller]
    pub fn outer_join<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: TimedGroups<K, R>,
        within: Within<L>,
    ) -> Joined<K, L, R, Option<R>, Option<L>> {
        add_join((Verb::OuterJoinWithin, [true, true]), (name, spec), (self, other), within)
            .project(|(time, (key, left, right))| Some((time, (key, left, right))))
    }
}

impl<K: Key, L: Value> GroupedStream<K, L> {
    /// Pairs each tuple with every tuple of `other` that has the same key, however far apart they come. The second
    /// stream has the keys of the tuples that could never be stored, and so meet no later one.
    ///
    /// Cost: an exchange of both streams. Every tuple stays in the state called `name` for ever.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([[1], [12], [11]], |numbers| {
    ///     let small = numbers.clone().filter(|&number| number < 10).group_by(|number| number % 10);
    ///     let large = numbers.filter(|&number| number >= 10).group_by(|number| number % 10);
    ///     small.persistent_join("both", Opaque::memory(), large).0
    /// })?;
    /// assert_eq!(rows, [(1, 1, 11)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    #[allow(clippy::type_complexity)]
    pub fn persistent_join<R: Value>(
        self,
        name: &str,
        spec: StateSpec,
        other: GroupedStream<K, R>,
    ) -> (Stream<(K, L, R)>, Stream<Rejected<K>>) {
        let left = self.into_stream().project(|(key, left)| Some((key, Side::Left(left))));
        let right = other.into_stream().project(|(key, right)| Some((key, Side::Right(right))));
        let both = exchange_pairs(left.union(right).internal());
        // A row is under whether it is a right one, and its number.
        let step = |key: &K,
                    rows: &mut Rows<'_, (bool, usize), Side<L, R>>,
                    new: Side<L, R>,
                    out: &mut Emitter<'_, _>| {
            let is_right = matches!(new, Side::Right(_));
            for (_, old) in rows.range((!is_right, 0)..(!is_right, usize::MAX)) {
                if let (Side::Left(left), Side::Right(right)) | (Side::Right(right), Side::Left(left)) =
                    (new.clone(), old)
                {
                    out.emit((key.clone(), left, right));
                }
            }
            rows.insert(&(is_right, rows.len()), &new);
        };
        let (state, pairs) = RowState::add(Verb::PersistentJoin, both, name, spec, step);
        (pairs, state.rejected_stream())
    }
}
