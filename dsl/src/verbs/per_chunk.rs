//! Work on many tuples in one call.

use std::marker::PhantomData;
use std::rc::Rc;

use super::rejects::Rejects;
use crate::exec::{Context, Local, Operator};
use crate::plan::{Port, Traits, Verb};
use crate::tuples::Tuples;
use crate::{Error, ErrorKind, Rejected, Stream};

impl<T: Send + 'static> Stream<T> {
    /// Replaces, drops or rejects tuples a few hundred at a time, for vectorized code. `function` gives one result for
    /// each tuple, in their order, which must depend on that tuple alone. If nothing reads the second stream, a
    /// rejection stops the job.
    ///
    /// Cost: one call for each chunk. No tuple moves, and none is kept.
    ///
    /// ```
    /// # use leister::{Rejected, prelude::*, testing::collect};
    /// let rows = collect([[4, 0, 24]], |numbers| {
    ///     let divide = |by: u8| 12_u8.checked_div(by).ok_or_else(|| Rejected::new(by, "it is zero"));
    ///     let (whole, rejected) = numbers.try_map_chunks(move |chunk| {
    ///         chunk.into_iter().map(|by| Ok(Some(divide(by)?).filter(|&times| times > 0))).collect()
    ///     });
    ///     whole.map(|times| times.to_string()).union(rejected.map(|bad| bad.cause))
    /// })?;
    /// assert_eq!(rows, ["3", "it is zero"]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn try_map_chunks<U: Send + 'static, R: Send + 'static>(
        self,
        function: impl Fn(Vec<T>) -> Vec<Result<Option<U>, Rejected<R>>> + Send + Sync + 'static,
    ) -> (Stream<U>, Stream<Rejected<R>>) {
        let node = self.node(Verb::TryMapChunks).traits(Traits::PER_TUPLE);
        let (rejected, rejects) = Rejects::new(&node, "read the rejected stream of `try_map_chunks`");
        let (good, out) = node.output();
        node.run(Box::new(MapChunks { function, out, rejects, input: PhantomData::<fn(T)> }));
        (good, rejected)
    }
}

struct MapChunks<T, U, R, F> {
    function: F,
    out: Port<U>,
    rejects: Rejects<R>,
    input: PhantomData<fn(T)>,
}

impl<T: 'static, U: Send + 'static, R: Send + 'static, F> Operator for MapChunks<T, U, R, F>
where
    F: Fn(Vec<T>) -> Vec<Result<Option<U>, Rejected<R>>> + Send + Sync + 'static,
{
    fn push(&self, cx: &Rc<Context>, _: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let chunk = tuples.typed::<T>().split_off(0);
        let count = chunk.len();
        let results = (self.function)(chunk);
        if results.len() != count {
            let message =
                format!("the function gave {} results for {count} tuples; give one for each", results.len());
            return Err(Error::new(ErrorKind::Topology, message));
        }
        let mut out = cx.output(self.out);
        for result in results {
            match result {
                Ok(Some(good)) => out.emit(good),
                Ok(None) => {}
                Err(rejected) => self.rejects.emit(cx, rejected),
            }
        }
        Ok(())
    }
}
