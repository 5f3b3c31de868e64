//! The one operator behind every stored state.

use std::rc::Rc;

use super::handle::MapState;
use crate::clock::Now;
use crate::data::{Key, Value};
use crate::draft::Draft;
use crate::encoding::Encode;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::{StateId, StreamId};
use crate::plan::{Dues, Storage, StoredState, Verb};
use crate::shard::{At, Sealer, Shard, SharedShard, Table};
use crate::state_spec::StateSpec;
use crate::stream::{Exchange, Stream};
use crate::tuples::Tuples;
use crate::verbs::Rejects;
use crate::{Error, Rejected, Txid};

/// What a state does with a batch on one worker.
pub(crate) trait Logic: Send + Sync + 'static {
    type Key: Key;
    type Value: Value;
    type Input: 'static;

    /// Runs before a batch's first tuple is looked up.
    fn begin(&self, _: &mut Update<'_>, _: &mut Shard<Self::Key, Self::Value>) -> Result<(), Error> {
        Ok(())
    }

    /// Applies one chunk.
    fn apply(
        &self,
        update: &mut Update<'_>,
        shard: &mut Shard<Self::Key, Self::Value>,
        tuples: std::vec::Drain<'_, (Self::Key, Self::Input)>,
        places: Places<'_>,
    ) -> Result<(), Error>;

    /// Does a slice of what is due after the batch's last tuple.
    fn close(&self, _: &mut Update<'_>, _: &mut Shard<Self::Key, Self::Value>) -> Result<Step, Error> {
        Ok(Step::Done)
    }

    /// Hears of a record that the store refused at the end of the batch, and whether it is left without a value.
    fn refused(&self, cx: &Context, key: &Self::Key, absent: bool, cause: anyhow::Error);

    /// The output that [`refused`](Self::refused) tells.
    fn rejected_port(&self) -> usize;
}

/// One batch's work on a state. A key keeps its place for one call or, once it has changed, for the batch.
pub(crate) struct Update<'a> {
    pub cx: &'a Context,
    pub txid: Txid,
    pub local: &'a mut Local,
}

/// The places of a chunk's keys, in the order of its tuples.
pub(crate) struct Places<'a>(std::slice::Iter<'a, u32>);

impl Places<'_> {
    #[inline]
    pub(crate) fn take(&mut self) -> usize {
        *self.0.next().expect("each tuple has a place") as usize
    }
}

/// A state's stream of the keys whose update is set aside.
pub(crate) struct KeyRejects<K>(Rejects<K>);

impl<K: Key> KeyRejects<K> {
    pub(crate) fn new(node: &Draft) -> (Stream<Rejected<K>>, Self) {
        let remedy = "read the state's rejected stream or, if it has none, filter the key out before it";
        let (stream, rejects) = Rejects::new(node, remedy);
        (stream, Self(rejects))
    }

    #[cold]
    pub(crate) fn emit(&self, cx: &Context, key: &K, cause: anyhow::Error) {
        self.0.emit(cx, Rejected::new(key.clone(), explain(key, cause)));
    }

    pub(crate) fn port(&self) -> usize {
        self.0.port.index
    }
}

fn explain(key: &dyn Encode, cause: anyhow::Error) -> String {
    Error::from(key.blame(cause)).to_string()
}

impl<K: Key, V: Value> MapState<K, V> {
    /// Adds a stored state at the end of an exchange. [`keep_with`](Self::keep_with) completes it.
    #[track_caller]
    pub(crate) fn stored<T: Send + 'static>(
        verb: Verb,
        input: Exchange<(K, T)>,
        name: &str,
        spec: StateSpec,
    ) -> (Self, KeyRejects<K>) {
        let node = input.receiver(verb);
        let (rejected, rejects) = KeyRejects::new(&node);
        (Self::new(&node, name, in_store(&node, spec, rejected.id), rejected), rejects)
    }

    /// The same for a state that users do not see, and whose records belong to their keys of type `R`.
    #[track_caller]
    pub(crate) fn stored_for<T: Send + 'static, R: Key>(
        verb: Verb,
        input: Exchange<(K, T)>,
        name: &str,
        spec: StateSpec,
    ) -> (Self, Stream<Rejected<R>>, KeyRejects<R>) {
        let node = input.receiver(verb);
        let (rejected, rejects) = KeyRejects::new(&node);
        (Self::new(&node, name, in_store(&node, spec, rejected.id), node.output().0), rejected, rejects)
    }

    pub(crate) fn keep_with(&self, logic: impl Logic<Key = K, Value = V>) {
        let handle = &self.handle;
        let persister = Persister {
            state: handle.id,
            changes: handle.changes_port,
            table: handle.table_port,
            logic: Box::new(logic),
        };
        handle.node.run(persister.into_operator());
    }
}

fn in_store(node: &Draft, StateSpec { kind, placement }: StateSpec, rejected: StreamId) -> Storage {
    node.batches_only();
    Storage::Engine(StoredState {
        kind,
        placement,
        replayable: false,
        rejected,
        dues: Dues::Unused,
        seed: None,
    })
}

/// A [`Logic`] without its types.
trait AnyLogic: Send + Sync {
    fn prepare(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<(), Error>;
    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error>;
    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error>;
    fn reject(&self, cx: &Context, table: &dyn Table, place: usize, cause: anyhow::Error);
    fn port(&self) -> usize;
}

impl<L: Logic> AnyLogic for L {
    fn prepare(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<(), Error> {
        self.begin(update, &mut shard.typed())
    }

    fn push(
        &self,
        update: &mut Update<'_>,
        shard: &SharedShard,
        tuples: &mut dyn Tuples,
    ) -> Result<(), Error> {
        let shard = &mut *shard.typed();
        let tuples = tuples.typed();
        let places = shard.locate(tuples)?;
        self.apply(update, shard, tuples.drain(..), Places(places.iter()))
    }

    fn finish(&self, update: &mut Update<'_>, shard: &SharedShard) -> Result<Step, Error> {
        self.close(update, &mut shard.typed())
    }

    fn reject(&self, cx: &Context, table: &dyn Table, place: usize, cause: anyhow::Error) {
        let absent = !table.has_value(At::Entry(place));
        self.refused(cx, Shard::<L::Key, L::Value>::key_in(table, place), absent, cause);
    }

    fn port(&self) -> usize {
        self.rejected_port()
    }
}

struct Persister {
    state: StateId,
    changes: usize,
    table: usize,
    logic: Box<dyn AnyLogic>,
}

#[derive(Default)]
struct Progress {
    now: Now,
    /// Once the logic has closed the batch.
    sealer: Option<Sealer>,
    logic: Local,
}

impl Persister {
    fn into_operator(self) -> Box<dyn Operator> {
        Box::new(self)
    }

    fn ttl(&self, cx: &Context) -> Option<i64> {
        match cx.plan.states[self.state].storage {
            Storage::Engine(StoredState { dues: Dues::Ttl(ttl), .. }) => Some(ttl),
            _ => None,
        }
    }
}

impl Operator for Persister {
    fn prepare(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let shard = cx.shard(self.state);
        self.logic.prepare(
            &mut Update { cx, txid: cx.txid(), local: &mut local.get::<Progress>().logic },
            &shard,
        )?;
        let mut shard = shard.erased();
        if cx.is_read(self.logic.port()) {
            shard.expect_refusals();
        }
        let expires = self.ttl(cx).is_some();
        shard.load_due_times(cx.txid(), expires)?;
        Ok(Step::done_if(!expires || shard.expire(cx.txid(), local.get::<Progress>().now.read(cx)?)?))
    }

    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let mut update = Update { cx, txid: cx.txid(), local: &mut local.get::<Progress>().logic };
        self.logic.push(&mut update, &cx.shard(self.state), tuples)
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let txid = cx.txid();
        let shard = cx.shard(self.state);
        let progress = local.get::<Progress>();
        if progress.sealer.is_none() {
            if self.logic.finish(&mut Update { cx, txid, local: &mut progress.logic }, &shard)? == Step::More
            {
                return Ok(Step::More);
            }
            if let Some(ttl) = self.ttl(cx) {
                shard.erased().renew(txid, progress.now.save(cx)?.saturating_add(ttl));
                shard.erased().next_due().into_iter().for_each(|due| cx.report.borrow_mut().wake_at(due));
            }
        }

        let sealer = progress.sealer.get_or_insert_default();
        let refused = &mut |table: &dyn Table, place, cause| self.logic.reject(cx, table, place, cause);
        let step = seal(cx, self.state, [self.changes, self.table], sealer, refused)?;
        progress.sealer.take_if(|_| step == Step::Done);
        Ok(step)
    }
}

/// Does a slice of the end of a map's batch: it reports the changes, and fills the ports for them and for the table.
pub(super) fn seal(
    cx: &Context,
    state: StateId,
    [changes, table]: [usize; 2],
    sealer: &mut Sealer,
    refused: &mut dyn FnMut(&dyn Table, usize, anyhow::Error),
) -> Result<Step, Error> {
    let shard = cx.shard(state);
    let mut shard = shard.erased();
    let is_read = cx.is_read(changes);
    let changed = &mut |entries: &dyn Table, place| {
        if is_read {
            cx.fill(changes, &mut |out| entries.push_change(place, out));
        }
    };
    let watched = cx.header.borrow().watched.contains(&state);
    let Some(report) = shard.seal(state, watched, sealer, changed, refused)? else { return Ok(Step::More) };
    cx.report.borrow_mut().states.push(report);
    if cx.is_read(table) {
        shard.scan_table(cx.txid(), &mut |entries, place, at, _| {
            cx.fill(table, &mut |out| entries.push_row(place, at, out))
        })?;
    }
    Ok(Step::Done)
}
