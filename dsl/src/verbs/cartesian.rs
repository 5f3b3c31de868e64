use std::collections::VecDeque;
use std::rc::Rc;

use crate::exec::{Context, Local, Operator, Step};
use crate::plan::{Port, Verb};
use crate::tuples::{CHUNK, Tuples};
use crate::{Data, Error, Stream};

impl<L: Clone + Send + 'static> Stream<L> {
    /// Sees one batch only: every pair of a tuple of this stream and one of the other. Make the other the smaller one.
    ///
    /// Cost: the other stream goes to every worker. Both are held for the batch, and copied for each pair.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let mut pairs = collect([[1, 2]], |numbers| {
    ///     let letters = numbers.topology().new_stream("letters", FixedBatchSpout::from_batches([['a', 'b']]));
    ///     numbers.cartesian(letters)
    /// })?;
    /// pairs.sort();
    /// assert_eq!(pairs, [(1, 'a'), (1, 'b'), (2, 'a'), (2, 'b')]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias = "cross_join")]
    #[track_caller]
    pub fn cartesian<R: Data + Clone>(self, other: Stream<R>) -> Stream<(L, R)> {
        let left = self.map(Side::<L, R>::Left).internal();
        let right = other.broadcast().internal().map(Side::Right).internal();
        let node = left.union(right).internal().node(Verb::Cartesian);
        let (pairs, out) = node.output();
        node.run(Box::new(Cartesian(out)));
        pairs
    }
}

enum Side<L, R> {
    Left(L),
    Right(R),
}

struct Cartesian<L, R>(Port<(L, R)>);

type Sides<L, R> = (VecDeque<L>, Vec<R>);

impl<L: Clone + Send + 'static, R: Clone + Send + 'static> Operator for Cartesian<L, R> {
    fn push(&self, _: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let (lefts, rights) = local.get::<Sides<L, R>>();
        for side in tuples.typed::<Side<L, R>>().drain(..) {
            match side {
                Side::Left(left) => lefts.push_back(left),
                Side::Right(right) => rights.push(right),
            }
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let (lefts, rights) = local.get::<Sides<L, R>>();
        let mut out = cx.output(self.0);
        for left in lefts.drain(..lefts.len().min(CHUNK.div_ceil(rights.len().max(1)))) {
            rights.iter().for_each(|right| out.emit((left.clone(), right.clone())));
        }
        if lefts.is_empty() {
            rights.clear();
        }
        Ok(Step::done_if(lefts.is_empty()))
    }
}
