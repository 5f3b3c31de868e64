use std::sync::Arc;

use harness::hooked::{Apply, Hooks, open_hooked};
use leister::store::{BackingMap, Capabilities, MapSpec, MemoryStore, Store, Write};

type Hook = Arc<dyn Fn(&MapSpec, &Write<'_>) -> anyhow::Result<()> + Send + Sync>;

/// A store that calls itself shared and durable, and lets a test see each write before it happens.
#[derive(Clone)]
pub struct SharedStore {
    inner: Arc<dyn Store>,
    before_write: Hook,
}

impl SharedStore {
    pub fn new() -> Self {
        Self::watching(MemoryStore::new(), |_, _| Ok(()))
    }

    pub fn watching(
        inner: impl Store,
        before_write: impl Fn(&MapSpec, &Write<'_>) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self { inner: Arc::new(inner), before_write: Arc::new(before_write) }
    }
}

impl Store for SharedStore {
    fn location(&self) -> String {
        self.inner.location()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.inner.capabilities();
        capabilities.shared = true;
        capabilities.durable = true;
        capabilities.transactions = false;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        open_hooked(&*self.inner, map, self.clone())
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.inner.delete(map)
    }
}

impl Hooks for SharedStore {
    fn write(&self, map: &MapSpec, write: &Write<'_>, apply: Apply<'_>) -> anyhow::Result<()> {
        (self.before_write)(map, write)?;
        apply()
    }
}
