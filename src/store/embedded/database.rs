//! One opening of the data file: its commits, the versions that readers see, and its failure.

use std::sync::Arc;

use parking_lot::{Condvar, FairMutex, Mutex};

use super::blobs::{Blobs, Snapshot, Writer};
use super::catalog::Catalog;
use super::disk::Disk;
use super::error::Result;
use super::policy::Policy;
use super::volume::Volume;
use crate::{Error, ErrorKind};

/// The bytes that shrinking moves in one commit, in steps of background work.
const STEPS_PER_MOVE: usize = 8;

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
    blobs: FairMutex<Blobs>,
    volume: Volume,
    pub folding: Mutex<()>,
    pub merging: Mutex<()>,
}

impl Database {
    pub fn create(disk: Disk, location: String, policy: Policy) -> Result<Self> {
        let volume = Volume::new(disk);
        let catalog = Catalog::default();
        let blobs = Blobs::create(volume.clone())
            .and_then(|mut blobs| blobs.write(|_| catalog.encode()).map(|()| blobs))
            .map_err(|error| error.at(&location))?;
        Ok(Self::new(blobs, catalog, volume, location, policy))
    }

    pub fn open(disk: Disk, location: String, policy: Policy, writable: bool) -> Result<Self> {
        let volume = Volume::new(disk);
        let (blobs, catalog) = Blobs::open(volume.clone(), writable)
            .and_then(|(blobs, root)| Ok((blobs, Catalog::decode(&root)?)))
            .map_err(|error| error.at(&location))?;
        Ok(Self::new(blobs, catalog, volume, location, policy))
    }

    fn new(blobs: Blobs, catalog: Catalog, volume: Volume, location: String, policy: Policy) -> Self {
        Self {
            location,
            policy,
            latest: Mutex::new(Ok(Arc::new(Version { catalog, snapshot: blobs.snapshot() }))),
            changed: Condvar::new(),
            blobs: FairMutex::new(blobs),
            volume,
            folding: Mutex::new(()),
            merging: Mutex::new(()),
        }
    }

    pub fn version(&self) -> Result<Arc<Version>> {
        self.latest.lock().clone()
    }

    /// Changes the catalog and the blobs atomically, with one sync.
    pub fn commit(&self, change: impl FnOnce(&mut Catalog, &mut Writer<'_>) -> Result<()>) -> Result<()> {
        let mut blobs = self.blobs.lock();
        // Held to the end, so that it is not freed under the lock that readers take.
        let old = self.version()?;
        let mut catalog = old.catalog.clone();
        catalog.commit += 1;
        let written = blobs.write(|writer| {
            change(&mut catalog, writer)?;
            catalog.sweep(writer);
            catalog.encode()
        });
        written.map_err(|error| self.fail(error))?;
        if let Ok(latest) = &mut *self.latest.lock() {
            *latest = Arc::new(Version { catalog, snapshot: blobs.snapshot() });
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
        let error = error.at(&self.location);
        tracing::warn!(%error, "the embedded store has failed");
        self.volume.detach();
        *latest = Err(error.clone());
        self.changed.notify_all();
        error
    }

    /// Moves the blobs towards the start of the file, and cuts off its end.
    pub fn shrink(&self) -> Result<()> {
        let step = |change: &mut dyn FnMut(&mut Writer<'_>) -> Result<()>| {
            self.blobs.lock().wait_for_readers();
            self.commit(|_, writer| change(writer))
        };
        // Records do not move, so a checkpoint takes them out of the way.
        let mut checkpoint = |writer: &mut Writer<'_>| {
            writer.checkpoint();
            Ok(())
        };
        step(&mut checkpoint)?;
        let mut pieces = self.blobs.lock().pieces();
        while !pieces.is_empty() {
            step(&mut |writer| writer.move_down(&mut pieces, STEPS_PER_MOVE * self.policy.step))?;
        }
        step(&mut checkpoint)?;
        step(&mut |writer| {
            writer.truncate();
            Ok(())
        })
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
        let _no_commit = self.blobs.lock();
        self.volume.detach();
    }
}

fn closed() -> Error {
    Error::new(ErrorKind::Stopped, "the embedded store is closed")
}
