//! A memory store whose every call goes through a [`Tap`].

use std::sync::Arc;

use harness::hooked::{Apply, Hooks, open_hooked};
use leister::store::{BackingMap, Capabilities, Fence, MapSpec, MemoryStore, Store, Write};

use super::tap::{Change, OwnedWrite, Tap};

/// Small, so that most batches take several writes.
const WRITE_SIZE: usize = 2;
const LONGEST_KEY_OR_VALUE: usize = 4096;

#[derive(Clone)]
pub struct TappedStore {
    pub inner: MemoryStore,
    pub tap: Arc<Tap>,
}

impl Store for TappedStore {
    fn location(&self) -> String {
        self.inner.location()
    }

    fn capabilities(&self) -> Capabilities {
        self.inner.capabilities()
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        open_hooked(&self.inner, map, self.clone())
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.inner.delete(map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        let writes = writes.iter().map(|(map, write)| OwnedWrite::new(map, write)).collect();
        self.tap.change(&self.inner, Change::Writes(writes))
    }
}

impl Hooks for TappedStore {
    fn before_read(&self, _: &[&[u8]]) -> anyhow::Result<()> {
        self.tap.read()
    }

    fn write(&self, map: &MapSpec, write: &Write<'_>, _: Apply<'_>) -> anyhow::Result<()> {
        self.transact(&[(map, *write)])
    }

    fn raise_fence(&self, map: &MapSpec, fence: Fence, _: Apply<'_>) -> anyhow::Result<()> {
        self.tap.change(&self.inner, Change::Fence(map.clone(), fence))
    }

    fn check(&self, key: &[u8], value: &[u8]) -> anyhow::Result<()> {
        anyhow::ensure!(key.len().max(value.len()) <= LONGEST_KEY_OR_VALUE, "it is too long for this store");
        Ok(())
    }

    fn write_size(&self) -> Option<usize> {
        Some(WRITE_SIZE)
    }
}
