use serde::{Deserialize, Serialize};

use crate::aggregate::{Aggregator, BatchInfo};
use crate::plan::NodeRole;
use crate::{Data, Emitter, GroupedStream, Key, Stream};

impl<T: Send + 'static> Stream<T> {
    /// The tuples of both streams. No tuple moves. Where both are per-tuple branches of one stream, the tuples
    /// keep that stream's order.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let both = collect([1..=4], |all| all.clone().filter(|&n| n > 3).merge(all.filter(|&n| n < 3)))?;
    /// assert_eq!(both, [1, 2, 4]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn merge(self, other: Stream<T>) -> Stream<T> {
        let node = self.node("merge").per_tuple();
        if node.shares_topology(&other.source) {
            if node.flow() != other.source.flow() {
                node.misuse(
                    "a DRPC stream can meet only streams of the same function; query a state instead",
                );
            }
            let other_home = other.source.edit(|source| source.home);
            let id = node.id;
            node.edit(|node| {
                node.inputs.push(other.id);
                if node.home != other_home {
                    node.home = id;
                }
            });
        }
        node.build(|wiring| {
            let out = wiring.output::<T>(0);
            wiring.inlet(out);
        });
        node.output()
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
        let left = self.into_stream().map(|(key, left)| (key, Side::Left(left))).hidden();
        let right = other.into_stream().map(|(key, right)| (key, Side::Right(right))).hidden();
        let both = left.merge(right).hidden().group_by_key();
        both.node.edit(|node| node.role = NodeRole::Hidden);
        let sides = both.aggregate(BothSides).hidden();
        sides.per_tuple("cogroup", |(key, (left, right)), out| out.emit((key, left, right)))
    }

    /// Sees one batch only: every pair of a left and a right tuple with equal keys. To match tuples of different
    /// batches, use `join_within`, or persist one side and query it.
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
        self.pair_up("join", other, |key, left, right| Some((key, left?, right?)))
    }

    /// Sees one batch only: [`join`](Self::join), and also each left tuple that has no match.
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
        self.pair_up("left_join", other, |key, left, right| Some((key, left?, right)))
    }

    /// Sees one batch only: [`join`](Self::join), and also each right tuple that has no match.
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
        self.pair_up("right_join", other, |key, left, right| Some((key, left, right?)))
    }

    /// Sees one batch only: [`join`](Self::join), and also each tuple of either side that has no match.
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
        self.pair_up("outer_join", other, |key, left, right| Some((key, left, right)))
    }

    /// An outer join, of whose rows `keep` picks those that it wants.
    #[track_caller]
    fn pair_up<R: Data + Clone, U: Send + 'static>(
        self,
        verb: &'static str,
        other: GroupedStream<K, R>,
        keep: fn(K, Option<L>, Option<R>) -> Option<U>,
    ) -> Stream<U>
    where
        L: Clone,
    {
        fn or_missing<T: Clone>(side: &[T]) -> impl Iterator<Item = Option<T>> {
            side.iter().cloned().map(Some).chain(side.is_empty().then_some(None))
        }
        self.cogroup(other).hidden().per_tuple(verb, move |(key, lefts, rights), out| {
            for left in or_missing(&lefts) {
                out.emit_all(or_missing(&rights).filter_map(|right| keep(key.clone(), left.clone(), right)));
            }
        })
    }
}
