//! A store that can count what its states hold.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use leister::store::{BackingMap, Capabilities, MapSpec, MemoryStore, Role, Scan, Store, Write};

#[derive(Clone, Default)]
pub struct CountingStore {
    store: MemoryStore,
    states: Arc<Mutex<HashSet<MapSpec>>>,
}

impl CountingStore {
    /// A state's name for each of its records.
    pub fn records(&self) -> Vec<String> {
        let mut names = Vec::new();
        for state in self.states.lock().unwrap().iter() {
            let map = self.store.open(state).unwrap();
            map.scan(&Scan::all(), &mut |_, record| {
                names.extend((!record.value.is_empty()).then(|| state.name.clone()));
                Ok(ControlFlow::Continue(()))
            })
            .unwrap();
        }
        names.sort();
        names
    }
}

impl Store for CountingStore {
    fn location(&self) -> String {
        self.store.location()
    }

    fn capabilities(&self) -> Capabilities {
        self.store.capabilities()
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        self.states.lock().unwrap().extend((map.role != Role::Log).then(|| map.clone()));
        self.store.open(map)
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.store.delete(map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        self.store.transact(writes)
    }
}
