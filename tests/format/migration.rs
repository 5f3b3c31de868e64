//! Each write of the migration from format 1 fails in turn, and the next start finishes it.

use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use leister::store::{
    BackingMap, Capabilities, Codec, EmbeddedStore, Fence, Lane, MapSpec, Record, Scan, Store, Write,
};
use leister::{Config, Error, ErrorKind};
use store_suite::stopped;

/// How many more changes the disk has room for.
#[derive(Clone)]
struct Room(Arc<AtomicI64>);

impl Room {
    fn take(&self) -> Result<(), Error> {
        match self.0.fetch_sub(1, SeqCst) {
            1.. => Ok(()),
            _ => Err(Error::new(ErrorKind::Config, "the disk is full")),
        }
    }
}

struct Filling<T>(T, Room);

impl Store for Filling<EmbeddedStore> {
    fn location(&self) -> String {
        self.0.location()
    }

    fn capabilities(&self) -> Capabilities {
        self.0.capabilities()
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        Ok(Arc::new(Filling(self.0.open(map)?, self.1.clone())))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.1.take()?;
        self.0.delete(map)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        self.1.take()?;
        self.0.transact(writes)
    }
}

/// It has only the methods that format 1 knew, as a user's store may.
impl BackingMap for Filling<Arc<dyn BackingMap>> {
    fn codec(&self) -> Codec {
        self.0.codec()
    }

    fn get(
        &self,
        keys: &[&[u8]],
        found: &mut dyn FnMut(usize, Record<'_>) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        self.0.get(keys, found)
    }

    fn scan(
        &self,
        scan: &Scan,
        visit: &mut dyn FnMut(&[u8], Record<'_>) -> anyhow::Result<ControlFlow<()>>,
    ) -> anyhow::Result<()> {
        self.0.scan(scan, visit)
    }

    fn fence(&self) -> anyhow::Result<Fence> {
        self.0.fence()
    }

    fn raise_fence(&self, fence: Fence) -> anyhow::Result<()> {
        self.1.take()?;
        self.0.raise_fence(fence)
    }

    fn lanes(&self) -> anyhow::Result<Vec<Lane>> {
        self.0.lanes()
    }

    fn write(&self, write: &Write<'_>) -> anyhow::Result<()> {
        self.1.take()?;
        self.0.write(write)
    }
}

#[test]
fn a_migration_that_stops_at_any_write_loses_nothing() {
    let expected = stopped::uninterrupted();
    for writes in 0.. {
        let folder = harness::fixtures::unpacked("tests/format/v1/embedded.tar.gz");
        let (folder, data) = (&folder.path(""), folder.path("data"));
        let store = Filling(EmbeddedStore::open(&data).unwrap(), Room(Arc::new(writes.into())));
        let ran = stopped::try_to_finish(folder, Config::new().store(store));
        assert_eq!(stopped::finish(folder, Config::new().data_dir(&data)), expected, "after {writes} writes");
        match ran {
            Ok(()) => return assert!(writes > 20, "there were only {writes} writes"),
            Err(error) => assert!(error.to_string().contains("the disk is full"), "{error}"),
        }
    }
}
