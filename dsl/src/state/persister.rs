//! The one operator behind every stored state.

use std::cell::RefCell;
use std::rc::Rc;

use super::shard::Sealer;
use super::{Dues, MapState, Shard, StateSpec, StoredState};
use crate::clock::Now;
use crate::exec::{Env, Mailbox, Operator, Outlet, Step, Wiring};
use crate::plan::{Mail, NodeRole, StateDef, StateId, Storage};
use crate::verbs::rejects;
use crate::{Data, Error, Key, Rejected, Stream, Txid, Value};

/// What a state does with a batch on one worker.
pub(crate) trait Logic<K, V, T, U>: 'static {
    /// Applies one chunk.
    fn take(&mut self, turn: Turn<'_, K, V, U>, mail: Vec<(K, T)>) -> Result<(), Error>;

    /// Does a slice of what is due after the batch's last tuple.
    fn close(&mut self, turn: Turn<'_, K, V, U>) -> Result<Step, Error> {
        let _ = turn;
        Ok(Step::Done)
    }

    /// Hears of a key that the store refused at the end of the batch, and that is left without a value.
    fn refused(&mut self, key: &K) {
        let _ = key;
    }

    /// Adds to a cause which record it is about.
    fn blame(key: &K, cause: anyhow::Error) -> anyhow::Error
    where
        K: Key,
    {
        blame_key(key, cause)
    }

    /// The output for the keys whose update is set aside.
    const REJECTED: usize = 3;

    fn rejects(wiring: &mut Wiring<'_>) -> Outlet<Rejected<K>>
    where
        K: 'static,
    {
        rejects(wiring, Self::REJECTED, WAY_PAST)
    }
}

pub(crate) const WAY_PAST: &str =
    "read the state's rejected stream or, if it has none, filter the key out before it";

/// Adds the key to a cause, unless the state has but one.
pub(crate) fn blame_key<K: Key>(key: &K, cause: anyhow::Error) -> anyhow::Error {
    if size_of::<K>() == 0 {
        return cause;
    }
    cause.context(format!("key {:.200}", serde_json::to_string(key).unwrap_or_default()))
}

/// What a [`Logic`] works with for one slice. Places in the shard last no longer.
pub(crate) struct Turn<'a, K, V, U> {
    pub shard: &'a mut Shard<K, V>,
    pub env: &'a Env,
    pub txid: Txid,
    pub out: &'a mut dyn FnMut(U),
    pub reject: &'a mut dyn FnMut(&K, anyhow::Error),
}

/// Adds a stored state that a [`Logic`] keeps from the mail. Its node has four outputs; callers may add more.
#[track_caller]
pub(crate) fn persist_with<K: Key, V: Value, T: Data, U: Send + 'static, L: Logic<K, V, T, U>>(
    verb: &'static str,
    mail: Mail<(K, T)>,
    name: &str,
    spec: StateSpec,
    logic: impl Fn(&mut Wiring<'_>, StateId) -> L + Send + Sync + 'static,
) -> (MapState<K, V>, Stream<U>) {
    let node = mail.receiver(verb).role(NodeRole::State);
    node.batches_only();
    node.store_name(name, |plan| plan.states.iter().any(|state| state.name == name));
    let emitted = node.output();
    let changes = node.output();
    let table = node.output();
    let rejected = node.output();
    let storage = Storage::Engine(StoredState::new::<K, V>(spec, rejected.id));
    let state = node.topology.edit(|plan| {
        plan.states.push(StateDef { name: name.to_owned(), node: node.id, storage });
        plan.states.len() - 1
    });
    node.build(move |wiring| {
        let ttl = match wiring.plan.states[state].storage {
            Storage::Engine(StoredState { dues: Dues::Ttl(ttl), .. }) => Some((ttl, Now::new(wiring))),
            _ => None,
        };
        let shard = super::handle::shard(wiring, state);
        if wiring.outputs[L::REJECTED].is_some() {
            shard.borrow_mut().expect_refusals();
        }
        let persister = Persister {
            state,
            shard,
            env: wiring.env(),
            mailbox: wiring.mailbox(),
            logic: logic(wiring, state),
            ttl,
            phase: Phase::Expire,
            sealer: Sealer::default(),
            emitted: wiring.output::<U>(0),
            changes: wiring.output_if_read(1),
            table: wiring.output_if_read(2),
            rejected: L::rejects(wiring),
        };
        wiring.operator(persister);
    });
    (MapState::new(state, changes, table, rejected), emitted)
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    Expire,
    Apply,
    Seal,
}

struct Persister<K, V, T, U, L> {
    state: StateId,
    shard: Rc<RefCell<Shard<K, V>>>,
    env: Rc<Env>,
    mailbox: Mailbox<(K, T)>,
    logic: L,
    ttl: Option<(i64, Now)>,
    phase: Phase,
    sealer: Sealer,
    emitted: Outlet<U>,
    changes: Option<Outlet<(K, Option<V>)>>,
    table: Option<Outlet<(K, V)>>,
    rejected: Outlet<Rejected<K>>,
}

impl<K: Key, V: Value, T: Data, U, L: Logic<K, V, T, U>> Operator for Persister<K, V, T, U, L> {
    fn drain(&mut self) -> Result<Step, Error> {
        let shard = &mut *self.shard.borrow_mut();
        let env = &*self.env;
        let txid = env.txid();
        let mut reject = |key: &K, cause: anyhow::Error| {
            (self.rejected)(Rejected::new(key.clone(), Error::from(L::blame(key, cause))));
        };

        if self.phase == Phase::Expire {
            shard.load_agenda(txid, self.ttl.is_some())?;
            if let Some((_, now)) = &self.ttl
                && shard.expire(txid, now.read(env))? == Step::More
            {
                return Ok(Step::More);
            }
            self.phase = Phase::Apply;
        }

        if self.phase == Phase::Apply {
            let turn = Turn { shard, env, txid, out: &mut *self.emitted, reject: &mut reject };
            if let Some(mail) = self.mailbox.next()? {
                return self.logic.take(turn, mail).map(|()| Step::More);
            }
            if self.logic.close(turn)? == Step::More {
                return Ok(Step::More);
            }
            if let Some((ttl, now)) = &mut self.ttl {
                shard.renew(txid, now.save(env).saturating_add(*ttl));
                shard.next_due().into_iter().for_each(|due| env.report.borrow_mut().wake_at(due));
            }
            self.phase = Phase::Seal;
        }

        let changed = |key: &K, value: Option<&V>| {
            if let Some(changes) = &mut self.changes {
                changes((key.clone(), value.cloned()));
            }
        };
        let watched = env.header.borrow().watched.contains(&self.state);
        let refused = |key: &K, left: Option<&V>, cause| {
            if left.is_none() {
                self.logic.refused(key);
            }
            reject(key, cause);
        };
        let Some(report) = shard.seal(self.state, watched, &mut self.sealer, changed, refused)? else {
            return Ok(Step::More);
        };
        self.phase = Phase::Expire;
        env.report.borrow_mut().states.push(report);
        if let Some(table) = &mut self.table {
            shard.scan(txid, &mut |key, value| table((key.clone(), value.clone())))?;
        }
        Ok(Step::Done)
    }
}
