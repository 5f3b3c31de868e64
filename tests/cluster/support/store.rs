use std::ops::ControlFlow;
use std::sync::Arc;

use leister::store::{
    BackingMap, Capabilities, Codec, Cursor, Fence, Lane, MapSpec, MemoryStore, Record, Scan, Store, Write,
};

type Hook = Arc<dyn Fn(&MapSpec, &Write<'_>) -> anyhow::Result<()> + Send + Sync>;

/// A store that calls itself shared and durable, and lets a test see each write before it happens.
#[derive(Clone)]
pub struct SharedStore {
    inner: Arc<dyn Store>,
    before_write: Hook,
}

struct Map {
    inner: Arc<dyn BackingMap>,
    spec: MapSpec,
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
        Ok(Arc::new(Map {
            inner: self.inner.open(map)?,
            spec: map.clone(),
            before_write: self.before_write.clone(),
        }))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.inner.delete(map)
    }
}

impl BackingMap for Map {
    fn codec(&self) -> Codec {
        self.inner.codec()
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.inner.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        self.inner.scan(scan, visit)
    }

    fn scan_page(
        &self,
        scan: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.inner.scan_page(scan, cursor, limit, visit)
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        self.inner.fence()
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        self.inner.raise_fence(fence)
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        self.inner.lanes()
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        (self.before_write)(&self.spec, write)?;
        self.inner.write(write)
    }

    fn preferred_write_size(&self) -> usize {
        self.inner.preferred_write_size()
    }
}
