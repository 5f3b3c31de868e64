//! Adding a stored state to the plan.

use std::sync::Arc;

use super::handle::{MapState, StateHandle};
use super::logic::{AnyLogic, KeyRejects, Logic};
use super::persister::Persister;
use crate::Rejected;
use crate::data::{Key, Value};
use crate::draft::Draft;
use crate::ids::StreamId;
use crate::plan::{Dues, Storage, StoredState, Verb};
use crate::rows::{Page, PageKey, Upgrade, page_type};
use crate::state_spec::StateSpec;
use crate::stream::{Exchange, Stream};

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
        (Self::new(&node, name, in_store(&node, spec, rejected.id), rejected).readable(), rejects)
    }

    /// The same for a state that users do not see, and whose records belong to their keys of type `R`.
    #[track_caller]
    pub(crate) fn stored_for<T: Send + 'static, R: Key>(
        verb: Verb,
        input: Exchange<T>,
        name: &str,
        spec: StateSpec,
    ) -> (Self, Stream<Rejected<R>>, KeyRejects<R>) {
        let node = input.receiver(verb);
        let (rejected, rejects) = KeyRejects::new(&node);
        (Self::new(&node, name, in_store(&node, spec, rejected.id), node.output().0), rejected, rejects)
    }

    pub(crate) fn keep_with(&self, logic: impl Logic<Key = K, Value = V>) {
        self.handle.keep_with(Box::new(logic));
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
        has_rows: false,
        upgrade: None,
        view: None,
    })
}

impl StateHandle {
    /// Makes `node` the owner of a state with rows. [`keep_with`](Self::keep_with) completes it.
    #[track_caller]
    pub(crate) fn with_rows(node: &Draft, name: &str, spec: StateSpec, rejected: StreamId) -> Self {
        let changes = node.output::<(PageKey, Option<Page>)>().1;
        let table = node.output::<(PageKey, Page)>().1;
        let storage = in_store(node, spec, rejected);
        let handle = Self::new(node, name, storage, Box::new(page_type()), [changes.index, table.index]);
        handle.edit_stored("rows", &mut |stored| stored.has_rows = true);
        handle
    }

    pub(crate) fn upgraded_by(&self, upgrade: Box<dyn Upgrade>) {
        let upgrade = Arc::<dyn Upgrade>::from(upgrade);
        self.edit_stored("rows", &mut |stored| stored.upgrade = Some(upgrade.clone()));
    }

    pub(crate) fn keep_with(&self, logic: Box<dyn AnyLogic>) {
        let ports = [self.changes_port, self.table_port];
        self.node.run(Box::new(Persister { state: self.id, ports, logic }));
    }
}
