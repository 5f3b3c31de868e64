//! What the clones of a store and its maps have in common.

use std::sync::Arc;

use parking_lot::{Mutex, RwLock};

use super::compaction::Compactor;
use super::database::Database;
use super::disk::Disk;
use super::error::Result;
use super::folder::Folder;
use crate::{Error, ErrorKind};

pub struct Shared {
    /// Replaced when the database is reopened after a failure.
    compactor: RwLock<Compactor>,
    /// Held by a backup or a compaction.
    pub maintenance: Mutex<()>,
    disk: Disk,
    read_only: bool,
    /// Last, so that the lock is released after the database has closed.
    _folder: Option<Folder>,
}

impl Shared {
    pub fn start(database: Database, disk: Disk, folder: Option<Folder>, read_only: bool) -> Result<Self> {
        let compactor = RwLock::new(Compactor::start(database)?);
        Ok(Self { compactor, maintenance: Mutex::new(()), disk, read_only, _folder: folder })
    }

    pub fn database(&self) -> Arc<Database> {
        self.compactor.read().database.clone()
    }

    /// The database, reopened if its disk has failed. Not after damage, which opening may not come across.
    pub fn healthy(&self) -> Result<Arc<Database>> {
        let failure = self.database().version().err();
        if let Some(error) = failure {
            if error.kind() == ErrorKind::Corrupt {
                return Err(error);
            }
            let mut compactor = self.compactor.write();
            let old = compactor.database.clone();
            if old.version().is_err() {
                let new =
                    Database::open(self.disk.clone(), old.location.clone(), old.policy, !self.read_only)?;
                *compactor = Compactor::start(new)?;
            }
        }
        Ok(self.database())
    }

    pub fn check_writable(&self, map_is_read_only: bool) -> Result<()> {
        if self.read_only || map_is_read_only {
            let message = format!("{} was opened to be read only", self.database().location);
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(())
    }
}
