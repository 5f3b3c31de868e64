use crate::exec::Env;
use crate::{Emitter, Partition, Txid, Value};

/// Turns each tuple into a value, and joins values two at a time.
///
/// `combine` must be associative, with `zero` as its identity. It need not be commutative: values are joined in
/// the order of their tuples.
#[doc(alias = "CombinerAggregator")]
pub trait Combiner<T>: Send + Sync + 'static {
    /// What tuples add up to.
    type Value: Value;

    /// The value of no tuples.
    fn zero(&self) -> Self::Value;

    /// The value of one tuple.
    fn init(&self, tuple: &T) -> Self::Value;

    /// Adds the value of later tuples to a total. Called only once [`check`](Self::check) has passed.
    fn combine(&self, total: &mut Self::Value, part: Self::Value);

    /// Refuses a part that the total cannot take, as when a sum would overflow. That stops the job, unless the
    /// state's [`rejected_stream`](crate::state::MapState::rejected_stream) is read.
    #[inline]
    fn check(&self, total: &Self::Value, part: &Self::Value) -> anyhow::Result<()> {
        let _ = (total, part);
        Ok(())
    }
}

/// Folds tuples into a value, one at a time and in order. [`fold`](super::fold) makes one from a closure.
#[doc(alias = "ReducerAggregator")]
pub trait Reducer<T>: Send + Sync + 'static {
    /// What tuples are folded into.
    type Value: Value;

    /// The value before the first tuple.
    fn init(&self) -> Self::Value;

    /// Folds the next tuple in.
    fn reduce(&self, value: &mut Self::Value, tuple: T);
}

/// Sees the tuples of one batch, or of one group in it, and emits what it likes. An error retries the batch.
#[doc(alias = "BaseAggregator")]
pub trait Aggregator<T>: Send + Sync + 'static {
    /// What it remembers meanwhile.
    type State: 'static;
    /// What it emits.
    type Output: Send + 'static;

    /// Starts on a batch or a group.
    fn init(&self, batch: &BatchInfo) -> Self::State;

    /// Takes the next tuple.
    fn aggregate(
        &self,
        state: &mut Self::State,
        tuple: T,
        out: &mut Emitter<'_, Self::Output>,
    ) -> anyhow::Result<()>;

    /// There are no more tuples.
    fn complete(&self, state: Self::State, out: &mut Emitter<'_, Self::Output>) -> anyhow::Result<()>;
}

/// Which batch an [`Aggregator`] is in, and where.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct BatchInfo {
    /// The batch; in a query, the committed batch that it reads.
    pub txid: Txid,
    /// The worker.
    pub partition: Partition,
}

impl BatchInfo {
    /// Batch `txid` on a single worker, for testing an aggregator by itself.
    pub fn new(txid: Txid) -> Self {
        Self { txid, partition: Partition::new(0, 1) }
    }

    #[doc(hidden)]
    pub fn of(env: &Env) -> Self {
        Self { txid: env.txid(), partition: Partition::of(&env.site) }
    }
}
