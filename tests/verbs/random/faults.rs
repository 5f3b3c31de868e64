//! Failures of functions and of the store, at chosen calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use harness::hooked::{Apply, Hooks, open_hooked};
use leister::store::{BackingMap, Capabilities, MapSpec, MemoryStore, Store, Write};

pub struct Faults {
    failing_calls: Vec<u32>,
    failing_writes: Vec<u32>,
    calls: AtomicU32,
    writes: AtomicU32,
}

impl Faults {
    pub fn new(calls: &[u32], writes: &[u32]) -> Self {
        Self {
            failing_calls: calls.to_vec(),
            failing_writes: writes.to_vec(),
            calls: 0.into(),
            writes: 0.into(),
        }
    }

    /// Lets every later write succeed.
    pub fn end(&self) {
        self.writes.store(u32::MAX / 2, Relaxed);
    }

    /// Even calls fail with an error, and odd ones with a panic.
    pub fn call(&self) -> anyhow::Result<()> {
        match self.calls.fetch_add(1, Relaxed) {
            call if !self.failing_calls.contains(&call) => Ok(()),
            call if call.is_multiple_of(2) => anyhow::bail!("call {call} fails"),
            call => std::panic::resume_unwind(Box::new(format!("call {call} panics"))),
        }
    }

    /// Even writes fail before they take effect, and odd ones after. Those of the start, before any tuple, succeed.
    fn write(&self, write: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        if self.calls.load(Relaxed) == 0 {
            return write();
        }
        let number = self.writes.fetch_add(1, Relaxed);
        let fails = self.failing_writes.contains(&number);
        anyhow::ensure!(!(fails && number.is_multiple_of(2)), "write {number} is lost");
        write()?;
        anyhow::ensure!(!fails, "the reply to write {number} is lost");
        Ok(())
    }
}

#[derive(Clone)]
pub struct FlakyStore(MemoryStore, Arc<Faults>);

impl FlakyStore {
    pub fn new(faults: Arc<Faults>) -> Self {
        Self(MemoryStore::new(), faults)
    }
}

impl Store for FlakyStore {
    fn location(&self) -> String {
        self.0.location()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = self.0.capabilities();
        // So that a cluster within one program accepts it.
        capabilities.shared = true;
        capabilities.durable = true;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        open_hooked(&self.0, map, self.clone())
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.0.delete(map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        self.1.write(|| self.0.transact(writes))
    }
}

impl Hooks for FlakyStore {
    fn write(&self, _: &MapSpec, _: &Write<'_>, apply: Apply<'_>) -> anyhow::Result<()> {
        self.1.write(apply)
    }
}
