use std::sync::Arc;

use harness::hooked::{Apply, Hooks, open_hooked};
use leister::store::{BackingMap, Capabilities, Fence, MapSpec, MemoryStore, Store, Write};

type OnGet = Arc<dyn Fn(&[u8]) + Send + Sync>;
type Hook = Arc<dyn Fn(Apply<'_>) -> anyhow::Result<()> + Send + Sync>;

/// A store whose every change goes through a hook, which may delay it, fail it, or lose its acknowledgement.
#[derive(Clone)]
pub struct Faulty(MemoryStore, Hook, OnGet);

impl Faulty {
    pub fn new(
        store: &MemoryStore,
        hook: impl Fn(Apply<'_>) -> anyhow::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(store.clone(), Arc::new(hook), Arc::new(|_| {}))
    }

    /// `look` sees each key that is read.
    pub fn on_get(self, look: impl Fn(&[u8]) + Send + Sync + 'static) -> Self {
        Self(self.0, self.1, Arc::new(look))
    }
}

impl Store for Faulty {
    fn location(&self) -> String {
        self.0.location()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        open_hooked(&self.0, map, self.clone())
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.1(&|| self.0.delete(map))
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        self.1(&|| self.0.transact(writes))
    }
}

impl Hooks for Faulty {
    fn before_read(&self, keys: &[&[u8]]) -> anyhow::Result<()> {
        keys.iter().for_each(|key| self.2(key));
        Ok(())
    }

    fn write(&self, _: &MapSpec, _: &Write<'_>, apply: Apply<'_>) -> anyhow::Result<()> {
        self.1(apply)
    }

    fn raise_fence(&self, _: &MapSpec, _: Fence, apply: Apply<'_>) -> anyhow::Result<()> {
        self.1(apply)
    }

    /// Small, so that a batch or a copy can be cut in the middle.
    fn write_size(&self) -> Option<usize> {
        Some(4)
    }
}
