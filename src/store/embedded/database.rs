//! One opening of the data file: its commits, the versions that readers see, and its failure.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::{Condvar, FairMutex, Mutex};
use redb::StorageBackend;

use super::blobs::{Blobs, Snapshot, Writer};
use super::catalog::Catalog;
use super::error::{Result, damaged, disk_failed};
use super::policy::Policy;
use super::volume::{Disk, Volume};
use crate::{Error, ErrorKind};

/// The store as of one commit. Hold it only briefly (see [`Snapshot`]), and make no call on the [`Database`]
/// meanwhile, since that may be waiting for it in order to shrink.
pub struct Version {
    pub catalog: Catalog,
    pub snapshot: Snapshot,
}

pub struct Database {
    pub location: String,
    pub policy: Policy,
    /// The latest version, or why there will be no more.
    latest: Mutex<Result<Arc<Version>>>,
    changed: Condvar,
    /// Fair, so that a commit waits for one step of background work at most.
    blobs: FairMutex<Option<Blobs>>,
    volume: Volume,
    pub folding: Mutex<()>,
    pub merging: Mutex<()>,
}

impl Database {
    pub fn create(disk: Disk, location: String, policy: Policy) -> Result<Self> {
        let volume = Volume::new(disk);
        let blobs = Blobs::open(volume.clone(), policy.page_cache).and_then(|blobs| {
            volume.acknowledge(0)?;
            blobs.write(|writer| Catalog::default().write(writer))?;
            Ok((blobs, 0))
        });
        Self::load(blobs, volume, location, policy)
    }

    pub fn open(disk: Disk, location: String, policy: Policy) -> Result<Self> {
        let volume = Volume::new(disk);
        let blobs = volume.acknowledged().and_then(|acknowledged| {
            // What a killed run wrote last may not be on the disk yet, and recovery is about to build on it.
            volume.sync_data().map_err(disk_failed)?;
            Ok((Blobs::open(volume.clone(), policy.page_cache)?, acknowledged))
        });
        Self::load(blobs, volume, location, policy)
    }

    fn load(blobs: Result<(Blobs, u64)>, volume: Volume, location: String, policy: Policy) -> Result<Self> {
        let (blobs, acknowledged) = blobs.map_err(|error| error.at(&location))?;
        let version = blobs.snapshot().and_then(|snapshot| {
            let catalog = Catalog::read(&snapshot)?;
            if catalog.commit < acknowledged {
                return Err(damaged(format_args!("commit {acknowledged} was synced, but cannot be read")));
            }
            volume.acknowledge(catalog.commit)?;
            Ok(Arc::new(Version { catalog, snapshot }))
        });
        let version = version.inspect_err(|_| volume.detach()).map_err(|error| error.at(&location))?;
        Ok(Self {
            location,
            policy,
            latest: Mutex::new(Ok(version)),
            changed: Condvar::new(),
            blobs: FairMutex::new(Some(blobs)),
            volume,
            folding: Mutex::new(()),
            merging: Mutex::new(()),
        })
    }

    pub fn version(&self) -> Result<Arc<Version>> {
        self.latest.lock().clone()
    }

    /// Changes the catalog and the blobs atomically, with one sync.
    pub fn commit(&self, change: impl FnOnce(&mut Catalog, &mut Writer<'_>) -> Result<()>) -> Result<()> {
        let blobs = self.blobs.lock();
        let mut catalog = self.version()?.catalog.clone();
        let blobs = blobs.as_ref().ok_or_else(closed)?;
        catalog.commit += 1;
        let snapshot = blobs
            .write(|writer| change(&mut catalog, writer).and_then(|()| catalog.write(writer)))
            .and_then(|()| self.volume.acknowledge(catalog.commit))
            .and_then(|()| blobs.snapshot())
            .map_err(|error| self.fail(error))?;
        if let Ok(latest) = &mut *self.latest.lock() {
            *latest = Arc::new(Version { catalog, snapshot });
        }
        Ok(())
    }

    /// Waits until `ready` finds something in the latest catalog. It looks again after each [`Self::wake`].
    pub fn wait_for<T>(&self, ready: impl Fn(&Catalog) -> Option<T>) -> Result<T> {
        let mut latest = self.latest.lock();
        loop {
            if let Some(found) = ready(&latest.as_ref().map_err(Error::clone)?.catalog) {
                return Ok(found);
            }
            self.changed.wait(&mut latest);
        }
    }

    pub fn wake(&self) {
        // Under the lock, so that no waiter misses it between its check and its wait.
        let _latest = self.latest.lock();
        self.changed.notify_all();
    }

    /// Says where an error happened. Damage or a failing disk also ends this opening of the file, and every
    /// later call gets the first such error.
    pub fn fail(&self, error: Error) -> Error {
        if !matches!(error.kind(), ErrorKind::Corrupt | ErrorKind::Unavailable) {
            return error;
        }
        let mut latest = self.latest.lock();
        if let Err(first) = &*latest {
            return first.clone();
        }
        let error = self.volume.damage().unwrap_or(error).at(&self.location);
        tracing::warn!(%error, "the embedded store has failed");
        self.volume.detach();
        *latest = Err(error.clone());
        self.changed.notify_all();
        error
    }

    /// Gives free space back to the file system, while readers and writers wait.
    pub fn shrink(&self) -> Result<()> {
        let mut blobs = self.blobs.lock();
        let blobs = blobs.as_mut().ok_or_else(closed)?;
        let mut latest = self.latest.lock();
        let old = latest.clone()?;
        *latest = Err(closed());
        // Whoever holds a version lets go of it before asking for another, so this ends.
        while Arc::strong_count(&old) > 1 {
            std::thread::sleep(Duration::from_millis(1));
        }
        let catalog = old.catalog.clone();
        drop(old);
        let version =
            blobs.shrink().and_then(|()| blobs.snapshot()).map(|snapshot| Version { catalog, snapshot });
        *latest =
            version.map(Arc::new).inspect_err(|_| self.volume.detach()).map_err(|e| e.at(&self.location));
        self.changed.notify_all();
        latest.clone().map(drop)
    }

    /// Makes all further work fail, which ends the background threads at their next step.
    pub fn stop(&self) {
        let mut latest = self.latest.lock();
        if latest.is_ok() {
            *latest = Err(closed());
        }
        self.changed.notify_all();
    }

    pub fn close(&self) {
        self.stop();
        self.blobs.lock().take();
        self.volume.detach();
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Stopped, "the embedded store is closed")
}
