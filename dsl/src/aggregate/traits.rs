use crate::exec::Env;
use crate::{Emitter, Partition, Txid, Value};

/// Turns each tuple into a value, and joins values two at a time.
///
/// `combine` must be associative, with `zero` as its identity. It need not be commutative: values are joined in
/// the order of their tuples.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// struct AnyBits;
///
/// impl Combiner<u8> for AnyBits {
///     type Value = u8;
///     fn zero(&self) -> u8 { 0 }
///     fn init(&self, flags: &u8) -> u8 { *flags }
///     fn combine(&self, total: &mut u8, part: u8) { *total |= part }
/// }
///
/// assert_eq!(collect([[0b001, 0b100]], |flags| flags.aggregate(AnyBits))?, [0b101]);
/// # anyhow::Ok(())
/// ```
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
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// struct Stock;
///
/// impl Reducer<i64> for Stock {
///     type Value = i64;
///     fn init(&self) -> i64 { 0 }
///     fn reduce(&self, stock: &mut i64, change: i64) { *stock = (*stock + change).max(0) }
/// }
///
/// assert_eq!(collect([[2, -5, 1]], |changes| changes.aggregate(Stock))?, [1]);
/// # anyhow::Ok(())
/// ```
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
///
/// ```
/// # use leister::{Emitter, aggregate::BatchInfo, prelude::*, testing::collect};
/// struct Numbered;
///
/// impl Aggregator<char> for Numbered {
///     type State = u32;
///     type Output = (u32, char);
///
///     fn init(&self, _: &BatchInfo) -> u32 { 0 }
///
///     fn aggregate(&self, seen: &mut u32, letter: char, out: &mut Emitter<(u32, char)>) -> anyhow::Result<()> {
///         *seen += 1;
///         Ok(out.emit((*seen, letter)))
///     }
///
///     fn complete(&self, _: u32, _: &mut Emitter<(u32, char)>) -> anyhow::Result<()> { Ok(()) }
/// }
///
/// assert_eq!(collect([['a', 'b']], |letters| letters.aggregate(Numbered))?, [(1, 'a'), (2, 'b')]);
/// # anyhow::Ok(())
/// ```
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

    pub(crate) fn of(env: &Env) -> Self {
        Self { txid: env.txid(), partition: Partition::of(&env.site) }
    }
}
