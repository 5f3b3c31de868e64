//! A memory store whose every call goes through a [`Tap`].

use std::ops::ControlFlow;
use std::sync::Arc;

use leister::store::{
    BackingMap, Capabilities, Codec, Cursor, Fence, Lane, MapSpec, MemoryStore, Record, Scan, Store, Write,
};

use super::tap::{Change, OwnedWrite, Tap};

/// Small, so that most batches take several writes.
const WRITE_SIZE: usize = 2;
const LONGEST_KEY_OR_VALUE: usize = 4096;

#[derive(Clone)]
pub struct TappedStore {
    pub inner: MemoryStore,
    pub tap: Arc<Tap>,
}

struct TappedMap {
    store: TappedStore,
    spec: MapSpec,
    inner: Arc<dyn BackingMap>,
}

impl Store for TappedStore {
    fn location(&self) -> String {
        self.inner.location()
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        Ok(Arc::new(TappedMap { store: self.clone(), spec: map.clone(), inner: self.inner.open(map)? }))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.inner.delete(map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        let writes = writes.iter().map(|(map, write)| OwnedWrite::new(map, write)).collect();
        self.tap.change(&self.inner, Change::Writes(writes))
    }
}

impl BackingMap for TappedMap {
    fn codec(&self) -> Codec {
        self.inner.codec()
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.store.tap.read()?;
        self.inner.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        self.store.tap.read()?;
        self.inner.scan(scan, visit)
    }

    fn scan_page(
        &self,
        scan: &Scan,
        cursor: &mut Cursor,
        limit: usize,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.store.tap.read()?;
        self.inner.scan_page(scan, cursor, limit, visit)
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        self.inner.fence()
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        self.store.tap.change(&self.store.inner, Change::Fence(self.spec.clone(), fence))
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        self.inner.lanes()
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        self.store.transact(&[(&self.spec, *write)])
    }

    fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        anyhow::ensure!(key.len().max(value.len()) <= LONGEST_KEY_OR_VALUE, "it is too long for this store");
        Ok(())
    }

    fn preferred_write_size(&self) -> usize {
        WRITE_SIZE
    }
}
