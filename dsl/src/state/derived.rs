//! A state that lives in the workers' memory, and is worked out anew from other states in every attempt.

use std::cell::RefCell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::shard::Sealer;
use super::{MapState, Shard, Slot, shard};
use crate::exec::{CHUNK, Env, Groups, Mailbox, Operator, Outlet, Step};
use crate::plan::{Flow, NodeRole, Plan, StateDef, StateId, Storage};
use crate::{Error, ErrorKind, Key, Stream, Value};

/// Rows that come or go.
#[doc(hidden)]
#[derive(Clone, Serialize, Deserialize)]
pub struct Delta<K, V> {
    pub key: K,
    pub value: V,
    /// How many copies come, or go if it is negative.
    pub diff: isize,
    /// The row was there before this batch, which is the first of its attempt.
    pub restored: bool,
}

impl Plan {
    /// Whether the state is complete, even as of the batch before, only once an attempt's first batch has filled it.
    pub fn is_derived(&self, state: StateId) -> bool {
        let state = &self.states[state];
        matches!(state.storage, Storage::Memory) && self.nodes[state.node].flow == Flow::Batches
    }

    /// Whether every attempt needs a batch before it answers queries.
    pub fn rebuilds(&self) -> bool {
        (0..self.states.len()).any(|state| self.is_derived(state))
    }
}

/// Adds a state that holds the rows. In one batch, a key may lose the row that it has and gain at most one.
#[track_caller]
pub fn derive<K: Key, V: Value + PartialEq>(
    verb: &'static str,
    deltas: Stream<Delta<K, V>>,
    name: &str,
) -> MapState<K, V> {
    let node = deltas.post_by_key(verb, |delta| delta.key.clone()).receiver(verb).role(NodeRole::State);
    node.store_name(name, |plan| plan.states.iter().any(|state| state.name == name));
    let changes = node.output();
    let table = node.output();
    let never_rejected = node.output();
    let state = node.topology.edit(|plan| {
        plan.states.push(StateDef { name: name.to_owned(), node: node.id, storage: Storage::Memory });
        plan.states.len() - 1
    });
    node.build(move |wiring| {
        let deriver = Deriver::<K, V> {
            state,
            shard: shard(wiring, state),
            env: wiring.env(),
            mailbox: wiring.mailbox(),
            phase: Phase::Read,
            edits: Groups::default(),
            sealer: Sealer::default(),
            keys_restored: 0,
            changes: wiring.output_if_read(0),
            table: wiring.output_if_read(1),
        };
        wiring.operator(deriver);
    });
    MapState::new(state, changes, table, never_rejected)
}

struct Deriver<K, V> {
    state: StateId,
    shard: Rc<RefCell<Shard<K, V>>>,
    env: Rc<Env>,
    mailbox: Mailbox<Delta<K, V>>,
    phase: Phase<K, V>,
    edits: Groups<K, Edit<V>>,
    sealer: Sealer,
    keys_restored: i64,
    changes: Option<Outlet<(K, Option<V>)>>,
    table: Option<Outlet<(K, V)>>,
}

enum Phase<K, V> {
    Read,
    Apply(std::vec::IntoIter<(K, Edit<V>)>),
    Seal,
}

/// What a batch does to one key.
struct Edit<V> {
    value: Option<V>,
    diff: isize,
}

impl<K: Key, V: Value + PartialEq> Operator for Deriver<K, V> {
    fn drain(&mut self) -> Result<Step, Error> {
        match &mut self.phase {
            Phase::Read => self.read()?,
            Phase::Apply(edits) if edits.len() == 0 => self.phase = Phase::Seal,
            Phase::Apply(edits) => {
                let edits = edits.take(CHUNK).collect();
                self.apply(edits, self.env.txid())?;
            }
            Phase::Seal => return self.seal(),
        }
        Ok(Step::More)
    }
}

impl<K: Key, V: Value + PartialEq> Deriver<K, V> {
    fn read(&mut self) -> Result<(), Error> {
        let Some(deltas) = self.mailbox.next()? else {
            // What was restored is no change, so neither the streams nor a subscriber hear of it.
            let shard = &mut *self.shard.borrow_mut();
            if let Some(report) = shard.seal(self.state, false, &mut self.sealer, |_, _| {}, |_, _, _| {})? {
                self.keys_restored = report.keys_added;
                self.phase = Phase::Apply(self.edits.take().into_iter());
            }
            return Ok(());
        };
        let mut earlier = Vec::new();
        for Delta { key, value, diff, restored } in deltas {
            if restored {
                earlier.push((key, Edit { value: Some(value), diff }));
                continue;
            }
            let (_, edit) = self.edits.entry(key, || Edit { value: None, diff: 0 });
            edit.diff += diff;
            if diff > 0 {
                edit.value = Some(value);
            }
        }
        self.apply(earlier, self.env.read_txid())
    }

    fn apply(&self, edits: Vec<(K, Edit<V>)>, txid: u64) -> Result<(), Error> {
        let shard = &mut *self.shard.borrow_mut();
        let mut places = Vec::new();
        let (keys, edits): (Vec<K>, Vec<Edit<V>>) = edits.into_iter().unzip();
        shard.locate(keys.into_iter(), &mut places)?;
        for (place, Edit { value, diff }) in places.into_iter().zip(edits) {
            let mut slot = Slot::new(shard, place as usize, txid);
            if isize::from(slot.get().is_some()) + diff != isize::from(value.is_some()) {
                let message = "a function under this view gave two results for one row; \
                               make it depend on its arguments alone";
                return Err(Error::new(ErrorKind::Topology, message));
            }
            if slot.get() != value.as_ref() {
                *slot.value_mut() = value;
            }
        }
        Ok(())
    }

    fn seal(&mut self) -> Result<Step, Error> {
        let shard = &mut *self.shard.borrow_mut();
        let changed = |key: &K, value: Option<&V>| {
            if let Some(changes) = &mut self.changes {
                changes((key.clone(), value.cloned()));
            }
        };
        let watched = self.env.header.borrow().watched.contains(&self.state);
        let Some(mut report) = shard.seal(self.state, watched, &mut self.sealer, changed, |_, _, _| {})?
        else {
            return Ok(Step::More);
        };
        report.keys_added += self.keys_restored;
        self.env.report.borrow_mut().states.push(report);
        if let Some(table) = &mut self.table {
            shard.scan(self.env.txid(), &mut |key, value| table((key.clone(), value.clone())))?;
        }
        self.phase = Phase::Read;
        Ok(Step::Done)
    }
}
