//! State that the user writes.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use super::static_state::{BulkSource, Reader};
use crate::draft::Draft;
use crate::exec::{Collect, Context};
use crate::ids::StateId;
use crate::plan::{CustomStates, CustomTraits, StateRecover, Storage, Verb};
use crate::tuples::{Tuples, no_tuples, unbox};
use crate::{Emitter, Error, ErrorKind, Guarantee, Partition, Stream, Txid};

/// How long to wait for a partition that an abandoned worker still holds.
const STUCK_AFTER: Duration = Duration::from_secs(10);

/// One worker's share of a state of your own, for [`partition_persist`](Stream::partition_persist).
///
/// For every batch, empty or not, it gets `begin_commit`, the update, and `commit`, and only after the batch before
/// has committed everywhere. The batch can still fail after that, which is what `recover` is for. Queries never run
/// in between. To put a map in a database, implementing [`Store`](crate::store::Store) is less work, and faster.
pub trait State: Send + 'static {
    /// What the state does about a batch that it gets twice. An opaque one undoes the failed attempt in
    /// [`recover`](Self::recover); a transactional one ignores a txid that it has applied.
    ///
    /// A transactional one needs `partition_by` before it, so that a replay brings each worker the same tuples. Its
    /// update must emit the same on a replay, and batches cannot read it.
    fn guarantee(&self) -> Guarantee;

    /// Whether the state outlives the process. It must if the batch log does, and must not otherwise.
    fn is_durable(&self) -> bool;

    /// Whether the data is still right after a change in the number of workers, as it is where all partitions share
    /// one database. If not, such a change is refused.
    fn survives_rescaling(&self) -> bool {
        false
    }

    /// Called at start and after every failure, before anything else. The state must refuse data that does not fit
    /// the committed txid, and should fence writers of lower epochs.
    fn recover(&mut self, context: &StateRecover) -> anyhow::Result<()>;

    /// A batch is about to be applied.
    #[doc(alias = "beginCommit")]
    fn begin_commit(&mut self, context: &StateCommit) -> anyhow::Result<()> {
        let _ = context;
        Ok(())
    }

    /// The batch has been applied, and must now be durable.
    fn commit(&mut self, context: &StateCommit) -> anyhow::Result<()> {
        let _ = context;
        Ok(())
    }
}

/// What a [`State`] commits with.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct StateCommit {
    /// The batch.
    pub txid: Txid,
    /// The epoch of this attempt.
    pub epoch: u64,
}

impl StateCommit {
    /// The context of a commit.
    pub fn new(txid: Txid, epoch: u64) -> Self {
        Self { txid, epoch }
    }
}

/// A [`State`] in a topology. Read it with [`bulk_query`](Stream::bulk_query).
pub struct CustomState<S> {
    node: Draft,
    id: StateId,
    partitions: Arc<Partitions<S>>,
}

struct Partitions<S> {
    open: Box<dyn Fn(Partition) -> anyhow::Result<S> + Send + Sync>,
    by_worker: RwLock<hashbrown::HashMap<usize, Arc<Mutex<S>>>>,
}

impl<S> Partitions<S> {
    fn with<R>(&self, worker: usize, work: impl FnOnce(&mut S) -> anyhow::Result<R>) -> Result<R, Error> {
        let stuck =
            || Error::new(ErrorKind::Timeout, format!("partition {worker} is stuck in an earlier call"));
        let state = self.by_worker.read().get(&worker).cloned().ok_or_else(stuck)?;
        Ok(work(&mut *state.try_lock_for(STUCK_AFTER).ok_or_else(stuck)?)?)
    }
}

impl<S: State> CustomStates for Partitions<S> {
    fn open(&self, workers: Range<usize>, of: usize) -> anyhow::Result<CustomTraits> {
        let mut traits = None;
        for worker in workers {
            let state = (self.open)(Partition::new(worker, of))?;
            let guarantee = state.guarantee();
            let durable = state.is_durable();
            traits =
                Some(CustomTraits { guarantee, durable, survives_rescaling: state.survives_rescaling() });
            self.by_worker.write().insert(worker, Arc::new(Mutex::new(state)));
        }
        traits.ok_or_else(|| anyhow::anyhow!("there are no workers"))
    }

    fn recover(&self, context: &StateRecover) -> anyhow::Result<()> {
        let mut workers: Vec<usize> = self.by_worker.read().keys().copied().collect();
        workers.sort_unstable();
        Ok(workers.into_iter().try_for_each(|worker| self.with(worker, |state| state.recover(context)))?)
    }

    fn close(&self) {
        self.by_worker.write().clear();
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Updates a [`State`] of your own. `open` makes each worker's partition at start, and `update` gets the worker's
    /// share of each batch. Returns the state and the stream of what `update` emits.
    ///
    /// No tuple moves, so partition the stream first.
    ///
    /// Cost: each worker holds its tuples until the batch before has committed, and the job takes the general commit
    /// path.
    ///
    /// ```
    /// # use leister::{Guarantee, state::{State, StateRecover}, testing::collect};
    /// /// The total after each batch, so that a failed one is easy to undo.
    /// struct Totals(Vec<u64>);
    ///
    /// impl State for Totals {
    ///     fn guarantee(&self) -> Guarantee { Guarantee::Opaque }
    ///     fn is_durable(&self) -> bool { false }
    ///
    ///     fn recover(&mut self, context: &StateRecover) -> anyhow::Result<()> {
    ///         self.0.truncate(context.committed as usize);
    ///         Ok(())
    ///     }
    /// }
    ///
    /// let totals = collect([[1, 2], [3, 4]], |numbers| {
    ///     let (_state, totals) = numbers.partition_persist("totals", |_| Ok(Totals(vec![])), |totals, batch, out| {
    ///         let total = totals.0.last().unwrap_or(&0) + batch.iter().sum::<u64>();
    ///         totals.0.push(total);
    ///         Ok(out.emit(total))
    ///     });
    ///     totals
    /// })?;
    /// assert_eq!(totals, [3, 10]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("partitionPersist", "StateUpdater"))]
    #[track_caller]
    pub fn partition_persist<S: State, U: Send + 'static>(
        self,
        name: &str,
        open: impl Fn(Partition) -> anyhow::Result<S> + Send + Sync + 'static,
        update: impl Fn(&mut S, Vec<T>, &mut Emitter<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> (CustomState<S>, Stream<U>) {
        let feeder = self.source.id;
        let node = self.node(Verb::PartitionPersist);
        node.batches_only();
        // In a stage of its own, so that what feeds it does not wait for the commit before.
        node.after(feeder);
        let partitions = Arc::new(Partitions { open: Box::new(open), by_worker: RwLock::default() });
        let id = node.add_state(name, Storage::Custom(partitions.clone()), None);
        let (stream, out) = node.output();
        let own = partitions.clone();
        let finish = move |cx: &Context, tuples: Box<dyn Tuples>| {
            let context = StateCommit::new(cx.txid(), cx.resources.epoch);
            let mut emitted = Vec::new();
            own.with(cx.site.worker, |state| {
                state.begin_commit(&context)?;
                update(state, unbox(tuples), &mut Emitter::new(&mut |made| emitted.push(made)))?;
                state.commit(&context)
            })?;
            emitted.into_iter().for_each(cx.output(out).outlet());
            Ok(())
        };
        node.run(Box::new(Collect { new_list: no_tuples::<T>, finish }));
        (CustomState { node, id, partitions }, stream)
    }
}

impl<S: State> BulkSource for CustomState<S> {
    type State = S;

    fn attach(&self, query: &Draft) {
        // The state has one version only, so a batch must read it before it writes it.
        if query.uses(&self.node, self.id) && query.flow() == self.node.flow() {
            self.node.after(query.id);
        }
    }

    fn reader(&self) -> Reader<S> {
        let partitions = self.partitions.clone();
        Arc::new(move |worker, read| {
            partitions.with(worker, |state| {
                read(state);
                Ok(())
            })
        })
    }
}

impl<S> Clone for CustomState<S> {
    fn clone(&self) -> Self {
        Self { node: self.node.clone(), id: self.id, partitions: self.partitions.clone() }
    }
}

impl<S> fmt::Debug for CustomState<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.describe(f, "CustomState(")
    }
}
