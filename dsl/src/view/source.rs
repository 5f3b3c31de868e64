//! Where a view's rows come from: all of a state in an attempt's first batch, and then its changes.

use std::rc::Rc;

use super::rows::Rows;
use super::table::View;
use crate::exec::{Context, Local, Operator, Step};
use crate::ids::StateId;
use crate::plan::{Port, Verb};
use crate::state::{Delta, MapState};
use crate::tuples::{CHUNK, Tuples};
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
        let node = self.changes_stream().node(Verb::View);
        node.uses(self.node(), self.handle.id);
        let (deltas, out) = node.output();
        node.run(Box::new(Source { state: self.handle.id, out }));
        View(Rows(deltas))
    }
}

struct Source<K, V> {
    state: StateId,
    out: Port<Delta<K, V>>,
}

/// Whether the state's rows have been read, and the batch's changes.
type Progress<K, V> = (bool, Vec<(K, Option<V>)>);

impl<K: Key, V: Value> Operator for Source<K, V> {
    fn push(&self, _: &Rc<Context>, local: &mut Local, changes: &mut dyn Tuples) -> Result<(), Error> {
        // The state holds its shard while it tells of changes, so they wait here until it is done.
        changes.move_to(&mut local.get::<Progress<K, V>>().1);
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let (restored, changes) = local.get::<Progress<K, V>>();
        let shard = cx.shard(self.state);
        let shard = &mut *shard.typed::<K, V>();
        let before = cx.read_txid();
        let mut out = cx.output(self.out);
        if !std::mem::replace(restored, true) {
            shard.scan(before, &mut |key, value| {
                out.emit(Delta { key: key.clone(), value: value.clone(), diff: 1, restored: true });
            })?;
        }
        let first = changes.len().saturating_sub(CHUNK);
        let mut old =
            shard.get(changes.len() - first, &|index| &changes[first + index].0, before)?.into_iter();
        for (key, new) in changes.drain(first..) {
            if let Some(Some(value)) = old.next() {
                out.emit(Delta { key: key.clone(), value, diff: -1, restored: false });
            }
            if let Some(value) = new {
                out.emit(Delta { key, value, diff: 1, restored: false });
            }
        }
        Ok(Step::done_if(first == 0))
    }
}
