//! The durable store that needs no server: a small log-structured merge tree inside one file.
//!
//! A commit appends its changes to each map's `journal`. In the background, `compaction` folds journals into
//! sorted `run`s and merges those. The `catalog` says which `blobs` make up each map. `docs/format.md`
//! describes the stored layout.

mod backup;
mod blobs;
mod catalog;
mod compaction;
mod database;
mod disk;
mod error;
mod extent;
#[cfg(test)]
pub(crate) mod fake_disk;
#[cfg(test)]
mod faults;
mod filter;
mod folder;
mod format_1;
mod header;
mod journal;
mod map;
mod merge;
mod policy;
mod rewrite;
mod run;
mod run_cursor;
mod run_writer;
mod shared;
mod sorted;
mod view;
mod volume;

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use leister_core::store::{BackingMap, Capabilities, MapSpec, Store, Write};

use self::database::Database;
use self::disk::Disk;
use self::error::Result;
use self::folder::Folder;
pub(crate) use self::folder::holds_data;
use self::map::EmbeddedMap;
use self::policy::Policy;
use self::shared::Shared;
use crate::Error;

const DEFAULT_CACHE: usize = 256 << 20;

/// A durable store in one folder, which holds the batch log of one topology and its states.
///
/// Every write that returns has been synced to disk, and everything read is checked against a checksum.
/// Clones share the store. The folder stays locked until the last clone, and the last map opened from one,
/// is dropped.
///
/// ```
/// use leister::store::{EmbeddedStore, Fence, MapSpec, Store};
///
/// let dir = tempfile::tempdir()?;
/// EmbeddedStore::open(&dir)?.open(&MapSpec::log("words"))?.raise_fence(Fence::new(1, 7))?;
///
/// let store = EmbeddedStore::open_read_only(&dir)?;
/// assert_eq!(store.open(&MapSpec::log("words").read_only())?.fence()?.epoch, 1);
/// # anyhow::Ok(())
/// ```
#[derive(Clone)]
pub struct EmbeddedStore(Arc<Shared>);

impl EmbeddedStore {
    /// Opens the store in `dir` with a cache of 256 MiB, creating both if need be.
    ///
    /// Fails with [`Config`](crate::ErrorKind::Config) if the folder is in use or cannot be written, and with
    /// [`Corrupt`](crate::ErrorKind::Corrupt) if it finds damage. It reads little of the file, so most damage
    /// shows only when that data is read. A folder in format 1 is converted first, which copies its data.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_with_cache(dir, DEFAULT_CACHE)
    }

    /// Like [`open`](Self::open), using about `bytes` of memory. Less than 4 MiB counts as 4 MiB.
    pub fn open_with_cache(dir: impl AsRef<Path>, bytes: usize) -> Result<Self, Error> {
        let folder = Folder::lock(dir.as_ref())?;
        let policy = Policy::for_cache(bytes);
        let (disk, database) = if folder.has_data()? {
            let mut disk = folder.data(true)?;
            if format_1::holds(&disk) {
                disk = folder.create(folder::NEW, |new| format_1::convert(disk, new, &folder.location()))?.0;
            }
            (disk.clone(), Database::open(disk, folder.location(), policy, true).map_err(folder::at_start)?)
        } else {
            folder.create(folder::NEW, |disk| Database::create(disk, folder.location(), policy))?
        };
        Self::start(database, disk, Some(folder), false)
    }

    /// Opens an existing store without changing any of its files, even if its last run crashed.
    ///
    /// Readers can share a folder with each other, but not with a writer. A folder in format 1 is converted
    /// into a temporary file.
    pub fn open_read_only(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = Folder::lock_shared(dir.as_ref())?;
        let mut disk = folder.data(false)?;
        if format_1::holds(&disk) {
            let new = folder::temporary()?;
            format_1::convert(disk, new.clone(), &folder.location()).map_err(folder::at_start)?;
            disk = new;
        }
        let policy = Policy { in_background: false, ..Policy::for_cache(DEFAULT_CACHE) };
        let database =
            Database::open(disk.clone(), folder.location(), policy, false).map_err(folder::at_start)?;
        Self::start(database, disk, Some(folder), true)
    }

    /// Copies the store, as of one commit, to a new or empty folder. Writes go on meanwhile.
    ///
    /// The copy is a data folder like any other: to restore it, open it.
    pub fn backup(&self, dest_dir: impl AsRef<Path>) -> Result<(), Error> {
        let _alone = self.0.maintenance.lock();
        backup::copy(&*self.0.healthy()?, dest_dir.as_ref())
    }

    /// Drops every superseded record and shrinks the file. The store stays in bounds without this.
    ///
    /// Writes may have to wait for it.
    pub fn compact(&self) -> Result<(), Error> {
        self.0.check_writable(false)?;
        let _alone = self.0.maintenance.lock();
        let database = self.0.healthy()?;
        compaction::compact(&database).map_err(|error| database.fail(error))
    }

    fn start(database: Database, disk: Disk, folder: Option<Folder>, read_only: bool) -> Result<Self> {
        Ok(Self(Arc::new(Shared::start(database, disk, folder, read_only)?)))
    }
}

impl Store for EmbeddedStore {
    fn location(&self) -> String {
        self.0.database().location.clone()
    }

    fn capabilities(&self) -> Capabilities {
        let mut capabilities = Capabilities::default();
        capabilities.durable = true;
        capabilities.fencing = true;
        capabilities.transactions = true;
        capabilities
    }

    fn open(&self, map: &MapSpec) -> anyhow::Result<Arc<dyn BackingMap>> {
        self.0.healthy()?;
        Ok(Arc::new(EmbeddedMap { shared: self.0.clone(), spec: map.clone() }))
    }

    fn delete(&self, map: &MapSpec) -> anyhow::Result<()> {
        self.0.check_writable(map.read_only)?;
        Ok(map::delete(&*self.0.healthy()?, map)?)
    }

    fn transact(&self, writes: &[(&MapSpec, Write<'_>)]) -> anyhow::Result<()> {
        self.0.check_writable(writes.iter().any(|(map, _)| map.read_only))?;
        Ok(map::transact(&self.0.database(), writes)?)
    }
}

impl fmt::Debug for EmbeddedStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EmbeddedStore").field(&self.location()).finish()
    }
}
