//! Verbs of plain streams, for tuples that keep their times.

use super::stream::{TimedGroups, TimedStream, all_sources};
use crate::rows::SortKey;
use crate::state::{RowState, Rows, StateSpec};
use crate::{Data, Emitter, Key, Rejected, Stream, Value};

impl<T: Send + 'static> TimedStream<T> {
    /// [`Stream::union`]. The watermark waits for the partitions of both.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([[7]], |numbers| {
    ///     let timed = numbers.processing_time();
    ///     timed.clone().union(timed).into_stream().map(|(_, tuple)| tuple)
    /// })?;
    /// assert_eq!(rows, [7, 7]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn union(self, other: Self) -> Self {
        let sources = all_sources(self.sources, other.sources);
        Self { stream: self.stream.union(other.stream), sources, ordered: false }
    }

    /// [`Stream::try_map_chunks`], where each result has the time of its tuple.
    ///
    /// ```
    /// # use leister::{Rejected, prelude::*, testing::*};
    /// let rows = collect([[7, 8]], |numbers| {
    ///     let odd = |number: u8| Ok::<_, Rejected<u8>>((number % 2 == 1).then_some(number));
    ///     let (odd, _) = numbers.processing_time().try_map_chunks(move |chunk| chunk.into_iter().map(odd).collect());
    ///     odd.into_stream().map(|(_, tuple)| tuple)
    /// })?;
    /// assert_eq!(rows, [7]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map_chunks<U: Send + 'static, R: Send + 'static>(
        self,
        function: impl Fn(Vec<T>) -> Vec<Result<Option<U>, Rejected<R>>> + Send + Sync + 'static,
    ) -> (TimedStream<U>, Stream<Rejected<R>>) {
        let (stream, rejected) = self.stream.try_map_chunks(move |chunk| {
            let (times, tuples): (Vec<i64>, Vec<T>) = chunk.into_iter().unzip();
            // Too many results are passed on, to be refused.
            let results = function(tuples).into_iter().zip(times.into_iter().chain([0]));
            results.map(|(result, time)| Ok(result?.map(|made| (time, made)))).collect()
        });
        (TimedStream { stream, sources: self.sources, ordered: self.ordered }, rejected)
    }
}

impl<K: Key, T: Data> TimedGroups<K, T> {
    /// [`persistent_rows`](crate::GroupedStream::persistent_rows), where what `step` emits has the time of its tuple.
    /// For tuples in time order, put [`in_order`](Self::in_order) first.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let firsts = collect([['a', 'b', 'a']], |letters| {
    ///     let all = letters.processing_time().group_by(|_| ());
    ///     let (_, firsts) = all.persistent_rows("seen", Opaque::memory(), |_, seen, letter: char, out| {
    ///         out.emit_all(seen.insert(&letter, &()).then_some(letter));
    ///     });
    ///     firsts.into_stream().map(|(_, letter)| letter)
    /// })?;
    /// assert_eq!(firsts, ['a', 'b']);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn persistent_rows<R: SortKey, V: Value, U: Send + 'static>(
        self,
        name: &str,
        spec: StateSpec,
        step: impl Fn(&K, &mut Rows<'_, R, V>, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> (RowState<K, R, V>, TimedStream<U>) {
        let (state, stream) =
            self.stream.group_by_key().persistent_rows(name, spec, move |key, rows, (time, tuple), out| {
                step(key, rows, tuple, &mut Emitter::new(&mut |made| out.emit((time, made))));
            });
        (state, TimedStream { stream, sources: self.sources, ordered: false })
    }
}
