use std::ops::ControlFlow;
use std::sync::Arc;

use leister::store::{
    BackingMap, Capabilities, Codec, Cursor, Fence, Lane, MapSpec, MemoryStore, Record, Scan, Store, Write,
};

type Apply<'a> = &'a dyn Fn() -> anyhow::Result<()>;
type OnGet = Arc<dyn Fn(&[u8]) + Send + Sync>;
type Hook = Arc<dyn Fn(Apply<'_>) -> anyhow::Result<()> + Send + Sync>;

/// A store whose every change goes through a hook, which may delay it, fail it, or lose its acknowledgement.
pub struct Faulty(MemoryStore, Hook, OnGet);

struct FaultyMap(Arc<dyn BackingMap>, Hook, OnGet);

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
        Ok(Arc::new(FaultyMap(self.0.open(map)?, self.1.clone(), self.2.clone())))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.1(&|| self.0.delete(map))
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        self.1(&|| self.0.transact(writes))
    }
}

impl BackingMap for FaultyMap {
    fn codec(&self) -> Codec {
        self.0.codec()
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        keys.iter().for_each(|key| self.2(key));
        self.0.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        self.0.scan(scan, visit)
    }

    fn scan_page(
        &self,
        scan: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.0.scan_page(scan, cursor, limit, visit)
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        self.0.fence()
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        self.1(&|| self.0.raise_fence(fence))
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        self.0.lanes()
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        self.1(&|| self.0.write(write))
    }

    /// Small, so that a batch or a copy can be cut in the middle.
    fn preferred_write_size(&self) -> usize {
        4
    }
}
