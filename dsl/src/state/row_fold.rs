//! Folding the rows of a [`RowState`] into tuples, on the workers that hold them.

use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::Arc;

use super::reads::scan_must_wait;
use super::row_range::{Bounds, RowRange};
use super::row_reads::decode_entry;
use super::row_state::RowState;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::StateId;
use crate::plan::{Port, Verb};
use crate::rows::{PageShard, Roots, SortKey, Tree, decode_row};
use crate::shard::Scanner;
use crate::tuples::Tuples;
use crate::{Error, Key, Stream, Value};

/// The most rows that are read from a key after a fold has asked to stop.
const SLICE: u64 = 1024;

impl<T: Value> Stream<T> {
    /// Folds rows of a [`RowState`] into each tuple, until `fold` breaks. `range` says which rows, and of which key.
    /// Without a key, every worker folds its keys' rows into a copy of the tuple, and all the copies come out.
    ///
    /// Unlike [`range_query`](Self::range_query), it makes no list of the rows, so a query can bound its memory.
    ///
    /// Cost: an exchange of every tuple, and in proportion to the rows that are read.
    ///
    /// ```
    /// # use std::ops::ControlFlow;
    /// # use leister::{prelude::*, testing::*};
    /// let input = TestSpout::<(char, u32)>::new();
    /// let (mut driver, ()) = Driver::start(|topology| {
    ///     let by_user = topology.new_stream("scores", input.clone()).group_by_key();
    ///     let (scores, _) = by_user.persistent_rows::<u32, (), ()>("scores", Opaque::memory(), |_, rows, score, _| {
    ///         rows.insert(&score, &());
    ///     });
    ///     let zeros = topology.new_drpc_stream("total").map(|_| 0_u32);
    ///     let sums = zeros.fold_rows(&scores, |_| (None, RowRange::all()), |sum, _, score, ()| {
    ///         *sum += score;
    ///         ControlFlow::Continue(())
    ///     });
    ///     sums.aggregate(Sum).reply();
    /// })?;
    /// driver.feed(&input, [('a', 1), ('a', 5), ('b', 9)])?;
    /// assert_eq!(driver.execute("total", "")?, "[[15]]");
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn fold_rows<K: Key, R: SortKey, V: Value>(
        self,
        state: &RowState<K, R, V>,
        range: impl Fn(&T) -> (Option<K>, RowRange<R>) + Send + Sync + 'static,
        fold: impl Fn(&mut T, &K, R, V) -> ControlFlow<()> + Send + Sync + 'static,
    ) -> Self {
        let range: RangeOf<T, K> = Arc::new(move |tuple| {
            let (key, range) = range(tuple);
            (key, range.bounds)
        });
        let route = range.clone();
        let by_owner = self.exchange(Verb::RangeQuery, move |tuple, sender, all, _| match route(&tuple).0 {
            Some(key) => {
                let owner = sender.owner(&key, all.len());
                sender.send(owner, tuple);
            }
            None => all.for_each(|worker| sender.send(worker, tuple.clone())),
        });
        let node = by_owner.receiver(Verb::RangeQuery);
        node.uses(&state.handle.node, state.handle.id);
        let (stream, out) = node.output();
        node.run(Box::new(FoldRows { state: state.handle.id, range, fold: Box::new(fold), out }));
        stream
    }
}

type RangeOf<T, K> = Arc<dyn Fn(&T) -> (Option<K>, Bounds) + Send + Sync>;
type Fold<T, K, R, V> = Box<dyn Fn(&mut T, &K, R, V) -> ControlFlow<()> + Send + Sync>;

/// The tuples without a key, which share one scan.
type Scanning<T> = (Vec<(T, Bounds)>, Scanner);

struct FoldRows<T, K, R, V> {
    state: StateId,
    range: RangeOf<T, K>,
    fold: Fold<T, K, R, V>,
    out: Port<T>,
}

impl<T, K, R: SortKey, V: Value> FoldRows<T, K, R, V> {
    /// Returns whether the fold wants more.
    fn fold(&self, tuple: &mut T, key: &K, tree: &mut Tree<'_>, bounds: &Bounds) -> Result<bool, Error> {
        let (mut ranks, mut goes_on) = (bounds.ranks(tree)?, true);
        while goes_on && !ranks.is_empty() {
            let (start, end, count) = (ranks.start, ranks.end, SLICE.min(ranks.end - ranks.start));
            let slice;
            (slice, ranks) = if bounds.reversed {
                (end - count..end, start..end - count)
            } else {
                (start..start + count, start + count..end)
            };
            tree.visit(slice, bounds.reversed, &mut |row, value| {
                if goes_on {
                    let (row, value) = decode_entry(row, value)?;
                    goes_on = (self.fold)(tuple, key, row, value).is_continue();
                }
                Ok(())
            })?;
        }
        Ok(goes_on)
    }
}

impl<T: Value, K: Key, R: SortKey, V: Value> Operator for FoldRows<T, K, R, V> {
    fn is_blocked(&self, cx: &Context, local: &mut Local) -> bool {
        let (tuples, scanner) = local.get::<Scanning<T>>();
        !tuples.is_empty() && scan_must_wait(cx, self.state, scanner)
    }

    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let mut keyed = Vec::new();
        for tuple in tuples.typed::<T>().drain(..) {
            match (self.range)(&tuple) {
                (Some(key), bounds) => keyed.push((key, bounds, tuple)),
                (None, bounds) => local.get::<Scanning<T>>().0.push((tuple, bounds)),
            }
        }
        let shard = cx.shard(self.state);
        let shard: &mut PageShard = &mut shard.typed();
        let roots = Roots::locate(shard, keyed.len(), &|index| &keyed[index].0)?;
        let mut out = cx.output(self.out);
        for (index, (key, bounds, mut tuple)) in keyed.into_iter().enumerate() {
            self.fold(&mut tuple, &key, &mut roots.tree(shard, index, cx.read_txid()), &bounds)?;
            out.emit(tuple);
        }
        shard.trim();
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let (tuples, scanner) = local.get::<Scanning<T>>();
        if tuples.is_empty() {
            return Ok(Step::Done);
        }
        let mut out = cx.output(self.out);
        let each = &mut |tree: &mut Tree<'_>| {
            let key: K = decode_row(tree.key())?;
            for at in (0..tuples.len()).rev() {
                let (tuple, bounds) = &mut tuples[at];
                if !self.fold(tuple, &key, tree, bounds)? {
                    out.emit(tuples.remove(at).0);
                }
            }
            Ok(())
        };
        let is_at_end = Roots::scan_some(&mut cx.shard(self.state).typed(), cx.read_txid(), scanner, each)?;
        if !is_at_end && !tuples.is_empty() {
            return Ok(Step::More);
        }
        *scanner = Scanner::default();
        tuples.drain(..).for_each(|(tuple, _)| out.emit(tuple));
        Ok(Step::Done)
    }
}
