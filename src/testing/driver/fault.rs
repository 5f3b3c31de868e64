//! Failures on demand, at the write that commits a batch.

use std::collections::VecDeque;
use std::ops::ControlFlow;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::commit::Head;
use crate::store::{
    BackingMap, Capabilities, Codec, Fence, Lane, MapSpec, MemoryStore, Record, Role, Scan, Store, Write,
};
use crate::{Error, ErrorKind};

/// A failure for [`Driver::inject`](super::Driver::inject). The driver recovers from it, as a running topology would.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// The batch is processed and staged, and states outside the log's transaction are written. Then the write that
    /// would commit it fails, so it is replayed.
    ErrorBeforeCommit,
    /// The batch commits, but the store reports an error. No sink or spout has been told of the commit.
    ErrorAfterCommit,
    /// Like `ErrorBeforeCommit`, and the topology is rebuilt as by [`restart`](super::Driver::restart).
    CrashBeforeCommit,
    /// Like `ErrorAfterCommit`, and the topology is rebuilt.
    CrashAfterCommit,
}

impl Fault {
    pub(super) fn is_crash(self) -> bool {
        matches!(self, Self::CrashBeforeCommit | Self::CrashAfterCommit)
    }
}

#[derive(Default)]
pub(super) struct FaultInjector {
    waiting: Mutex<VecDeque<Fault>>,
    fired: Mutex<Option<Fault>>,
}

impl FaultInjector {
    pub(super) fn set(&self, fault: Fault) {
        self.waiting.lock().push_back(fault);
    }

    pub(super) fn clear(&self) {
        self.waiting.lock().clear();
    }

    pub(super) fn take_fired(&self) -> Option<Fault> {
        self.fired.lock().take()
    }

    fn commit(&self, write: impl FnOnce() -> anyhow::Result<()>) -> anyhow::Result<()> {
        let Some(fault) = self.waiting.lock().pop_front() else { return write() };
        if matches!(fault, Fault::ErrorAfterCommit | Fault::CrashAfterCommit) {
            write()?;
        }
        *self.fired.lock() = Some(fault);
        Err(Error::new(ErrorKind::Unavailable, format_args!("the injected fault {fault:?}")).into())
    }
}

/// A store whose commits pass through an injector.
pub(super) struct FaultyStore {
    store: Arc<dyn Store>,
    capabilities: Capabilities,
    injector: Arc<FaultInjector>,
}

impl FaultyStore {
    pub(super) fn around(store: Arc<dyn Store>, injector: Arc<FaultInjector>) -> Self {
        Self { capabilities: store.capabilities(), store, injector }
    }

    /// It counts as durable, since it outlives every run.
    pub(super) fn in_memory(injector: Arc<FaultInjector>) -> Self {
        let mut store = Self::around(Arc::new(MemoryStore::new()), injector);
        store.capabilities.durable = true;
        store
    }
}

impl Store for FaultyStore {
    fn location(&self) -> String {
        self.store.location()
    }

    fn capabilities(&self) -> Capabilities {
        self.capabilities
    }

    fn open(&self, spec: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        let map = self.store.open(spec)?;
        Ok(if spec.role == Role::Log {
            Arc::new(FaultyLog { map, injector: self.injector.clone() })
        } else {
            map
        })
    }

    fn delete(&self, spec: &MapSpec) -> anyhow::Result<()> {
        self.store.delete(spec)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        self.injector.commit(|| self.store.transact(writes))
    }
}

struct FaultyLog {
    map: Arc<dyn BackingMap>,
    injector: Arc<FaultInjector>,
}

impl BackingMap for FaultyLog {
    fn codec(&self) -> Codec {
        self.map.codec()
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.map.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        self.map.scan(scan, visit)
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        self.map.fence()
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        self.map.raise_fence(fence)
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        self.map.lanes()
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        let txid = |head: Option<Head>| head.map_or(0, |head| head.committed.txid);
        let commits = txid(write.note.map(Head::decode).transpose()?) > txid(Head::read(&*self.map)?.0);
        if commits { self.injector.commit(|| self.map.write(write)) } else { self.map.write(write) }
    }
}
