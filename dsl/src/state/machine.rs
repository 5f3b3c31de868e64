//! The logic of a state that takes one tuple at a time.

use std::marker::PhantomData;
use std::vec::Drain;

use super::handle::MapState;
use super::logic::{KeyRejects, Logic, Places, Update};
use super::slot::Slot;
use crate::Error;
use crate::data::{Key, Value};
use crate::exec::{Context, Output};
use crate::plan::{Port, Verb};
use crate::shard::Shard;
use crate::state_spec::StateSpec;
use crate::stream::{Exchange, Stream};

/// Adds a stored state that only folds tuples into values. An error sets the tuple aside, and must leave the slot as
/// it was.
#[track_caller]
pub(crate) fn persist<K: Key, V: Value, T: Send + 'static>(
    verb: Verb,
    input: Exchange<(K, T)>,
    name: &str,
    spec: StateSpec,
    fold: impl Fn(&mut Slot<'_, K, V>, T) -> anyhow::Result<()> + Send + Sync + 'static,
) -> MapState<K, V> {
    let (state, _) =
        persist_each(verb, input, name, spec, move |slot, tuple, _: &mut Output<'_, ()>| fold(slot, tuple));
    state.handle.set_replayable(true);
    state
}

/// The same for a state machine, which emits.
#[track_caller]
pub(crate) fn persist_each<K: Key, V: Value, T: Send + 'static, U: Send + 'static>(
    verb: Verb,
    input: Exchange<(K, T)>,
    name: &str,
    spec: StateSpec,
    step: impl Fn(&mut Slot<'_, K, V>, T, &mut Output<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static,
) -> (MapState<K, V>, Stream<U>) {
    let (state, rejects) = MapState::stored(verb, input, name, spec);
    let (emitted, out) = state.node().output();
    state.keep_with(Machine { step, out, rejects, types: PhantomData });
    (state, emitted)
}

struct Machine<K, V, T, U, F> {
    step: F,
    out: Port<U>,
    rejects: KeyRejects<K>,
    types: PhantomData<fn(V, T)>,
}

impl<K: Key, V: Value, T: 'static, U: Send + 'static, F> Logic for Machine<K, V, T, U, F>
where
    F: Fn(&mut Slot<'_, K, V>, T, &mut Output<'_, U>) -> anyhow::Result<()> + Send + Sync + 'static,
{
    type Key = K;
    type Value = V;
    type Input = T;

    fn apply(
        &self,
        update: &mut Update<'_>,
        shard: &mut Shard<K, V>,
        tuples: Drain<'_, (K, T)>,
        mut places: Places<'_>,
    ) -> Result<(), Error> {
        let &mut Update { cx, txid, .. } = update;
        let mut out = cx.output(self.out);
        for (key, tuple) in tuples {
            let place = places.take();
            if !shard.skips(place, txid)
                && let Err(cause) = (self.step)(&mut Slot::new(shard, place, txid), tuple, &mut out)
            {
                self.rejects.emit(cx, &key, cause);
            }
        }
        Ok(())
    }

    fn refused(&self, cx: &Context, key: &K, cause: anyhow::Error) {
        self.rejects.emit(cx, key, cause);
    }

    fn rejected_port(&self) -> usize {
        self.rejects.port()
    }
}
