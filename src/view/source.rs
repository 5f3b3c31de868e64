//! Where a view's rows come from: all of a state in an attempt's first batch, and then its changes.

use std::cell::RefCell;
use std::rc::Rc;

use leister_dsl::exec::{CHUNK, Env, Operator, Outlet, Step};
use leister_dsl::state::{Delta, Shard, shard};

use super::View;
use super::rows::Rows;
use crate::state::MapState;
use crate::{Error, Key, Value};

/// Gives [`MapState`] its [`view`](Self::view) method. It is in the prelude.
pub trait ToView<K: Key, V: Value>: sealed::Sealed {
    /// The state's keys and values, as each batch leaves them. Clone the view to use it twice: each call reads
    /// the whole state at every start.
    ///
    /// ```
    /// # use leister::{prelude::*, testing::collect};
    /// let rows = collect([[('a', 1_i64)], [('a', 2)]], |pairs| {
    ///     let sums = pairs.group_by_key().persistent_aggregate("sums", Opaque::memory(), Sum);
    ///     sums.view().materialize("copy").new_values_stream()
    /// })?;
    /// assert_eq!(rows, [('a', 1), ('a', 3)]);
    /// # anyhow::Ok(())
    /// ```
    #[track_caller]
    fn view(&self) -> View<K, V>;
}

mod sealed {
    pub trait Sealed {}
    impl<K, V> Sealed for super::MapState<K, V> {}
}

impl<K: Key, V: Value> ToView<K, V> for MapState<K, V> {
    fn view(&self) -> View<K, V> {
        let node = self.changes_stream().node("view");
        let state = self.id();
        node.edit(|node| node.uses = Some(state));
        node.build(move |wiring| {
            let shard = shard::<K, V>(wiring, state);
            let env = wiring.env();
            let out = wiring.output(0);
            // The state holds its shard while it tells of changes, so they wait here until it is done.
            let source = wiring.operator(Source { shard, env, restored: false, changes: Vec::new(), out });
            wiring.inlet(move |change| source.borrow_mut().changes.push(change));
        });
        View(Rows(node.output()))
    }
}

struct Source<K, V> {
    shard: Rc<RefCell<Shard<K, V>>>,
    env: Rc<Env>,
    restored: bool,
    changes: Vec<(K, Option<V>)>,
    out: Outlet<Delta<K, V>>,
}

impl<K: Key, V: Value> Operator for Source<K, V> {
    fn drain(&mut self) -> Result<Step, Error> {
        let shard = &mut *self.shard.borrow_mut();
        let before = self.env.read_txid();
        if !std::mem::replace(&mut self.restored, true) {
            shard.scan(before, &mut |key, value| {
                (self.out)(Delta { key: key.clone(), value: value.clone(), diff: 1, restored: true });
            })?;
        }
        if self.changes.is_empty() {
            return Ok(Step::Done);
        }
        let (keys, values): (Vec<_>, Vec<_>) =
            self.changes.drain(self.changes.len().saturating_sub(CHUNK)..).unzip();
        for ((key, old), new) in shard.get(keys, before)?.into_iter().zip(values) {
            if let Some(value) = old {
                (self.out)(Delta { key: key.clone(), value, diff: -1, restored: false });
            }
            if let Some(value) = new {
                (self.out)(Delta { key, value, diff: 1, restored: false });
            }
        }
        Ok(Step::More)
    }
}
