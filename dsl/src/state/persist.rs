//! The verbs that write a [`MapState`], and the one operator behind them.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::Arc;

use super::shard::Sealer;
use super::{MapState, Shard, Slot, StateSpec, StoredState};
use crate::aggregate::PersistentAggregation;
use crate::exec::{Env, Mailbox, Operator, Outlet, Step};
use crate::plan::{Keeper, Mail, NodeRole, StateDef, StateId};
use crate::verbs::rejects;
use crate::{Data, Emitter, Error, GroupedStream, Key, Rejected, Stream, Value};

impl<K: Key, T: Send + 'static> GroupedStream<K, T> {
    /// Keeps a value for each key over all batches, with a combiner or a reducer. `name` ties the state to its
    /// stored data.
    #[doc(alias = "persistentAggregate")]
    #[track_caller]
    pub fn persistent_aggregate<A, Kind>(
        self,
        name: &str,
        spec: StateSpec,
        aggregation: A,
    ) -> MapState<K, A::Output>
    where
        A: PersistentAggregation<T, Kind>,
    {
        aggregation.persist_groups(self, name, spec)
    }

    /// A state machine for each key. `step` gets each tuple, in order, with the key's [`Slot`]. Returns the state
    /// and the stream of what `step` emits.
    #[track_caller]
    pub fn persistent_each<V: Value, U: Send + 'static>(
        self,
        name: &str,
        spec: StateSpec,
        step: impl Fn(&K, &mut Slot<'_, K, V>, T, &mut Emitter<'_, U>) + Send + Sync + 'static,
    ) -> (MapState<K, V>, Stream<U>)
    where
        T: Data,
    {
        let machine = move |slot: &mut Slot<'_, K, V>, tuple: T, out: &mut Emitter<'_, U>| {
            step(&slot.key().clone(), slot, tuple, out);
            Ok(())
        };
        persist("persistent_each", self.post(), name, spec, machine)
    }
}

impl<T: Send + 'static> Stream<T> {
    /// Keeps one value over all batches, with a combiner or a reducer, under the key `()`. Query it with
    /// [`SnapshotGet`](super::SnapshotGet).
    #[doc(alias = "persistentAggregate")]
    #[track_caller]
    pub fn persistent_aggregate<A, Kind>(
        self,
        name: &str,
        spec: StateSpec,
        aggregation: A,
    ) -> MapState<(), A::Output>
    where
        A: PersistentAggregation<T, Kind>,
    {
        aggregation.persist_batch(self, name, spec)
    }
}

/// Applies one tuple to its key. An error sets the tuple aside, and must leave the slot as it was.
pub trait Machine<K, V, T, U>:
    Fn(&mut Slot<'_, K, V>, T, &mut Emitter<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static
{
}

impl<K, V, T, U, F> Machine<K, V, T, U> for F where
    F: Fn(&mut Slot<'_, K, V>, T, &mut Emitter<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static
{
}

/// Adds a stored state that `machine` keeps from the mail.
#[track_caller]
pub fn persist<K: Key, V: Value, T: Data, U: Send + 'static>(
    verb: &'static str,
    mail: Mail<(K, T)>,
    name: &str,
    spec: StateSpec,
    machine: impl Machine<K, V, T, U>,
) -> (MapState<K, V>, Stream<U>) {
    let node = mail.receiver(verb).role(NodeRole::State);
    node.batches_only();
    node.store_name(name, |plan| plan.states.iter().any(|state| state.name == name));
    let (emitted, changes, table, rejected) = (node.output(), node.output(), node.output(), node.output());
    let keeper = Keeper::Store(StoredState::new::<K, V>(spec, rejected.id));
    let state = node.topology.edit(|plan| {
        plan.states.push(StateDef { name: name.to_owned(), node: node.id, keeper });
        plan.states.len() - 1
    });
    let machine = Arc::new(machine);
    node.build(move |wiring| {
        let persister = Persister {
            state,
            shard: super::handle::shard(wiring, state),
            env: wiring.env(),
            mailbox: wiring.mailbox(),
            machine: machine.clone(),
            places: Vec::new(),
            sealer: Sealer::default(),
            emitted: wiring.output::<U>(0),
            changes: wiring.output_if_read(1),
            table: wiring.output_if_read(2),
            rejected: rejects(wiring, 3, "the state"),
        };
        wiring.operator(persister);
    });
    (MapState::new(state, changes, table, rejected), emitted)
}

struct Persister<K, V, T, U, M> {
    state: StateId,
    shard: Rc<RefCell<Shard<K, V>>>,
    env: Rc<Env>,
    mailbox: Mailbox<(K, T)>,
    machine: Arc<M>,
    places: Vec<u32>,
    sealer: Sealer,
    emitted: Outlet<U>,
    changes: Option<Outlet<(K, Option<V>)>>,
    table: Option<Outlet<(K, V)>>,
    rejected: Outlet<Rejected<K>>,
}

impl<K: Key, V: Value, T: Data, U, M: Machine<K, V, T, U>> Operator for Persister<K, V, T, U, M> {
    fn drain(&mut self) -> Result<Step, Error> {
        let (shard, txid) = (&mut *self.shard.borrow_mut(), self.env.txid());
        let mut reject = |key: &K, cause: anyhow::Error| {
            let shown = serde_json::to_string(key).unwrap_or_default();
            (self.rejected)(Rejected::new(key.clone(), format_args!("key {shown:.200}: {cause:#}")));
        };

        if let Some(mail) = self.mailbox.next()? {
            let mut tuples = Vec::with_capacity(mail.len());
            let keys = mail.into_iter().map(|(key, tuple)| {
                tuples.push(tuple);
                key
            });
            shard.locate(keys, &mut self.places)?;
            for (place, tuple) in self.places.iter().map(|&place| place as usize).zip(tuples) {
                if !shard.skips(place, txid) {
                    let out = &mut Emitter::new(&mut *self.emitted);
                    let applied = (self.machine)(&mut Slot::new(shard, place, txid), tuple, out);
                    applied.unwrap_or_else(|cause| reject(shard.key(place), cause));
                }
            }
            return Ok(Step::More);
        }

        let changed = |key: &K, value: Option<&V>| {
            if let Some(changes) = &mut self.changes {
                changes((key.clone(), value.cloned()));
            }
        };
        let watched = self.env.header.borrow().watched.contains(&self.state);
        let Some(report) = shard.seal(self.state, watched, &mut self.sealer, changed, reject)? else {
            return Ok(Step::More);
        };
        self.env.report.borrow_mut().states.push(report);
        if let Some(table) = &mut self.table {
            shard.scan(txid, &mut |key, value| table((key.clone(), value.clone())))?;
        }
        Ok(Step::Done)
    }
}
