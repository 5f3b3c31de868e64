use serde::{Deserialize, Serialize};

use crate::aggregate::{Aggregator, BatchInfo};
use crate::draft::Draft;
use crate::exec::Forward;
use crate::ids::StreamId;
use crate::plan::{Traits, Verb};
use crate::{Data, Emitter, GroupedStream, Key, Stream};

impl<T: Send + 'static> Stream<T> {
    /// The tuples of both streams. No tuple moves. Where both are per-tuple branches of one stream, the tuples
    /// keep that stream's order.
    ///
    /// Cost: none, except that two branches of one stream then run a tuple at a time, which is slower.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let both = collect([1..=4], |all| all.clone().filter(|&n| n > 3).merge(all.filter(|&n| n < 3)))?;
    /// assert_eq!(both, [1, 2, 4]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn merge(self, other: Stream<T>) -> Stream<T> {
        let merged = self.union(other);
        merged.source.lock().keeps_fork_order = true;
        merged
    }

    /// Like [`merge`](Self::merge), but faster, since the order between the two streams does not matter.
    ///
    /// Cost: none.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let both = collect([[1]], |numbers| numbers.clone().union(numbers.map(|number| -number)).sorted_by(Ord::cmp))?;
    /// assert_eq!(both, [-1, 1]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn union(self, other: Stream<T>) -> Stream<T> {
        let node = self.node(Verb::Merge).traits(Traits::PER_TUPLE);
        add_input(&node, &other.source, other.id);
        node.output().0
    }
}

fn add_input(merge: &Draft, source: &Draft, stream: StreamId) {
    merge.run(Box::new(Forward));
    if !merge.shares_topology(source) {
        return;
    }
    if merge.flow() != source.flow() {
        merge.misuse("a DRPC stream can meet only streams of the same function; query a state instead");
    }
    let placed_by = source.lock().placed_by;
    let mut node = merge.lock();
    node.inputs.push(stream);
    if node.placed_by != placed_by {
        node.placed_by = merge.id;
    }
}

#[derive(Serialize, Deserialize)]
enum Side<L, R> {
    Left(L),
    Right(R),
}

/// Collects both sides of a key.
struct BothSides;

impl<L: Send + 'static, R: Send + 'static> Aggregator<Side<L, R>> for BothSides {
    type State = (Vec<L>, Vec<R>);
    type Output = Self::State;

    fn init(&self, _: &BatchInfo) -> Self::State {
        (Vec::new(), Vec::new())
    }

    fn aggregate(
        &self,
        sides: &mut Self::State,
        side: Side<L, R>,
        _: &mut Emitter<'_, Self::State>,
    ) -> anyhow::Result<()> {
        match side {
            Side::Left(left) => sides.0.push(left),
            Side::Right(right) => sides.1.push(right),
        }
        Ok(())
    }

    fn complete(&self, sides: Self::State, out: &mut Emitter<'_, Self::State>) -> anyhow::Result<()> {
        out.emit(sides);
        Ok(())
    }
}

impl<K: Key, L: Data> GroupedStream<K, L> {
    /// Sees one batch only: for each key on either side, all of that key's tuples from both. To relate tuples of
    /// different batches, use `join_within`, or persist one side and query it.
    ///
    /// Cost: an exchange of both streams, which are held for the batch.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let mut rows = collect([[(1, 'a'), (2, 'b')]], |orders| {
    ///     let paid = orders.topology().new_stream("paid", FixedBatchSpout::from_batches([[(1, true), (3, false)]]));
    ///     orders.group_by_key().cogroup(paid.group_by_key())
    /// })?;
    /// rows.sort_by_key(|row| row.0);
    /// assert_eq!(rows, [(1, vec!['a'], vec![true]), (2, vec!['b'], vec![]), (3, vec![], vec![false])]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "multiReduce")]
    #[track_caller]
    pub fn cogroup<R: Data>(self, other: GroupedStream<K, R>) -> Stream<(K, Vec<L>, Vec<R>)> {
        let left = self.into_stream().map(|(key, left)| (key, Side::Left(left))).internal();
        let right = other.into_stream().map(|(key, right)| (key, Side::Right(right))).internal();
        let both = left.union(right).internal().group_by_key();
        both.node.lock().internal = true;
        let sides = both.aggregate(BothSides).internal();
        sides.per_tuple(Verb::Cogroup, |(key, (left, right)), out| out.emit((key, left, right)))
    }

    /// Sees one batch only: every pair of a left and a right tuple with equal keys. To match tuples of different
    /// batches, use `join_within`, or persist one side and query it.
    ///
    /// Cost: an exchange of both streams, which are held for the batch, and copies for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let mut rows = collect([[(1, 'a'), (2, 'b')]], |orders| {
    ///     let paid = orders.topology().new_stream("paid", FixedBatchSpout::from_batches([[(1, true), (3, false)]]));
    ///     orders.group_by_key().join(paid.group_by_key())
    /// })?;
    /// rows.sort_by_key(|row| row.0);
    /// assert_eq!(rows, [(1, 'a', true)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn join<R: Data + Clone>(self, other: GroupedStream<K, R>) -> Stream<(K, L, R)>
    where
        L: Clone,
    {
        self.pair_up(Verb::Join, other, |key, left, right| Some((key, left?, right?)))
    }

    /// Sees one batch only: [`join`](Self::join), and also each left tuple that has no match.
    ///
    /// Cost: an exchange of both streams, which are held for the batch, and copies for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let mut rows = collect([[(1, 'a'), (2, 'b')]], |orders| {
    ///     let paid = orders.topology().new_stream("paid", FixedBatchSpout::from_batches([[(1, true), (3, false)]]));
    ///     orders.group_by_key().left_join(paid.group_by_key())
    /// })?;
    /// rows.sort_by_key(|row| row.0);
    /// assert_eq!(rows, [(1, 'a', Some(true)), (2, 'b', None)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn left_join<R: Data + Clone>(self, other: GroupedStream<K, R>) -> Stream<(K, L, Option<R>)>
    where
        L: Clone,
    {
        self.pair_up(Verb::LeftJoin, other, |key, left, right| Some((key, left?, right)))
    }

    /// Sees one batch only: [`join`](Self::join), and also each right tuple that has no match.
    ///
    /// Cost: an exchange of both streams, which are held for the batch, and copies for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let mut rows = collect([[(1, 'a'), (2, 'b')]], |orders| {
    ///     let paid = orders.topology().new_stream("paid", FixedBatchSpout::from_batches([[(1, true), (3, false)]]));
    ///     orders.group_by_key().right_join(paid.group_by_key())
    /// })?;
    /// rows.sort_by_key(|row| row.0);
    /// assert_eq!(rows, [(1, Some('a'), true), (3, None, false)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn right_join<R: Data + Clone>(self, other: GroupedStream<K, R>) -> Stream<(K, Option<L>, R)>
    where
        L: Clone,
    {
        self.pair_up(Verb::RightJoin, other, |key, left, right| Some((key, left, right?)))
    }

    /// Sees one batch only: [`join`](Self::join), and also each tuple of either side that has no match.
    ///
    /// Cost: an exchange of both streams, which are held for the batch, and copies for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let mut rows = collect([[(1, 'a'), (2, 'b')]], |orders| {
    ///     let paid = orders.topology().new_stream("paid", FixedBatchSpout::from_batches([[(1, true), (3, false)]]));
    ///     orders.group_by_key().outer_join(paid.group_by_key())
    /// })?;
    /// rows.sort_by_key(|row| row.0);
    /// assert_eq!(rows, [(1, Some('a'), Some(true)), (2, Some('b'), None), (3, None, Some(false))]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn outer_join<R: Data + Clone>(self, other: GroupedStream<K, R>) -> Stream<(K, Option<L>, Option<R>)>
    where
        L: Clone,
    {
        self.pair_up(Verb::OuterJoin, other, |key, left, right| Some((key, left, right)))
    }

    /// An outer join, of whose rows `keep` picks those that it wants.
    #[track_caller]
    fn pair_up<R: Data + Clone, U: Send + 'static>(
        self,
        verb: Verb,
        other: GroupedStream<K, R>,
        keep: fn(K, Option<L>, Option<R>) -> Option<U>,
    ) -> Stream<U>
    where
        L: Clone,
    {
        fn or_missing<T: Clone>(side: &[T]) -> impl Iterator<Item = Option<T>> {
            side.iter().cloned().map(Some).chain(side.is_empty().then_some(None))
        }
        self.cogroup(other).internal().per_tuple(verb, move |(key, lefts, rights), out| {
            for left in or_missing(&lefts) {
                or_missing(&rights)
                    .filter_map(|right| keep(key.clone(), left.clone(), right))
                    .for_each(out.outlet());
            }
        })
    }
}
