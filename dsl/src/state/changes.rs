//! From upserts and deletes to a state, and from a state to insertions and retractions.

use std::rc::Rc;

use super::handle::MapState;
use super::machine::persist;
use crate::encoding::Encode;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::StateId;
use crate::plan::{Port, Verb};
use crate::state_spec::StateSpec;
use crate::store::Codec;
use crate::tuples::{CHUNK, Tuples};
use crate::{Change, Error, Key, Stream, Value};

impl<K: Key, V: Value> Stream<(K, Option<V>)> {
    /// Keeps each key's latest value, and deletes a key at `None`.
    ///
    /// Cost: an exchange of every tuple. Each key that a batch changes is written once.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::*};
    /// let rows = collect([[('a', Some(1)), ('b', Some(2)), ('a', None)]], |writes| {
    ///     writes.persistent_upsert("table", Opaque::memory()).table_stream()
    /// })?;
    /// assert_eq!(rows, [('b', 2)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    pub fn persistent_upsert(self, name: &str, spec: StateSpec) -> MapState<K, V> {
        let groups = self.group_by_key();
        groups.node.lock().internal = true;
        let state = persist(Verb::PersistentUpsert, groups.exchange(), name, spec, |slot, value| {
            match value {
                Some(value) => slot.set(value),
                None => slot.remove(),
            };
            Ok(())
        });
        // A deleted key has no txid by which a replay could skip it.
        state.handle.set_replayable(false);
        state
    }
}

impl<K: Key, V: Value> MapState<K, V> {
    /// For each batch and each key that it changed, the retraction of the old value and then the insertion of the new
    /// one. A key that ends the batch as it began gives nothing, and neither does a seed.
    ///
    /// Cost: a copy of the old and the new value for each change, and both are serialized to compare them.
    ///
    /// ```
    /// # use leister::{Change::*, prelude::*, testing::*};
    /// let changes = collect([['a', 'a'], ['a', 'a']], |letters| {
    ///     let counts = letters.group_by(|letter| *letter).persistent_aggregate("counts", Opaque::memory(), Count);
    ///     counts.retract_stream()
    /// })?;
    /// assert_eq!(changes, [Insert(('a', 2)), Retract(('a', 2)), Insert(('a', 4))]);
    /// # anyhow::Ok(())
    /// ```
    #[doc(alias("changelog", "toRetractStream"))]
    #[track_caller]
    pub fn retract_stream(&self) -> Stream<Change<(K, V)>> {
        let node = self.changes_stream().node(Verb::RetractStream);
        node.uses(self.node(), self.handle.id);
        let (changes, out) = node.output();
        node.run(Box::new(OldAndNew { state: self.handle.id, out }));
        changes
    }
}

struct OldAndNew<K, V> {
    state: StateId,
    out: Port<Change<(K, V)>>,
}

impl<K: Key, V: Value> Operator for OldAndNew<K, V> {
    /// The state holds its shard while it tells of changes, so they wait here until it is done.
    fn push(&self, _: &Rc<Context>, local: &mut Local, changes: &mut dyn Tuples) -> Result<(), Error> {
        changes.move_to(local.get::<Vec<(K, Option<V>)>>());
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let changes = local.get::<Vec<(K, Option<V>)>>();
        let first = changes.len().saturating_sub(CHUNK);
        let key = &|index: usize| &changes[first + index].0;
        let old = cx.shard(self.state).typed::<K, V>().get(changes.len() - first, key, cx.read_txid())?;
        let mut out = cx.output(self.out);
        for ((key, new), old) in changes.drain(first..).zip(old) {
            if old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| is_same(old, new)) {
                continue;
            }
            if let Some(old) = old {
                out.emit(Change::Retract((key.clone(), old)));
            }
            if let Some(new) = new {
                out.emit(Change::Insert((key, new)));
            }
        }
        Ok(Step::done_if(first == 0))
    }
}

fn is_same(old: &dyn Encode, new: &dyn Encode) -> bool {
    matches!([old, new].map(|value| value.key_bytes(Codec::MessagePack)), [Ok(old), Ok(new)] if old == new)
}
