//! The data file: Leister's header, and behind it the bytes that redb sees.
//!
//! redb takes a damaged last commit for a torn one, and falls back to the commit before. The header tells the
//! two apart: it names the last commit whose sync returned. It is written after that sync, so it is never
//! ahead of the data, and it needs no sync of its own.

use std::io;
use std::sync::Arc;

use parking_lot::{Mutex, RwLock};
use redb::{BackendError, StorageBackend};
use xxhash_rust::xxh3::xxh3_64;

use super::error::{Result, damaged, disk_failed};
use super::page_sums::PageSums;
use crate::{Error, ErrorKind};

pub type Disk = Arc<dyn StorageBackend>;

pub const FORMAT: u64 = 1;
const MAGIC: [u8; 8] = *b"leister\n";
const HEADER: u64 = 4096;

#[derive(Clone, Debug)]
pub struct Volume {
    disk: Arc<RwLock<Option<Disk>>>,
    /// The offset and length of each write since the last sync.
    unsynced: Arc<Mutex<Vec<(u64, usize)>>>,
    sums: Arc<PageSums>,
}

pub fn header(format: u64, commit: u64) -> Vec<u8> {
    let mut header = [MAGIC, format.to_le_bytes(), commit.to_le_bytes()].concat();
    header.extend(xxh3_64(&header).to_le_bytes());
    header
}

impl Volume {
    pub fn new(disk: Disk) -> Self {
        Self { disk: Arc::new(RwLock::new(Some(disk))), unsynced: Arc::default(), sums: Arc::default() }
    }

    /// The last commit that is known to have been synced.
    pub fn acknowledged(&self) -> Result<u64> {
        if self.with(|disk| disk.len()).map_err(disk_failed)? <= HEADER {
            return Err(damaged("the data file is cut short"));
        }
        let mut words = [[0; 8]; 4];
        self.with(|disk| disk.read(0, words.as_flattened_mut())).map_err(disk_failed)?;
        let [_, format, commit, _] = words.map(u64::from_le_bytes);
        if words.as_flattened() != header(format, commit) {
            return Err(damaged("the data file does not start with a valid header"));
        }
        if format != FORMAT {
            let message = format!(
                "the data is in format {format}, and this version reads format {FORMAT}; use a newer Leister"
            );
            return Err(Error::new(ErrorKind::Config, message));
        }
        Ok(commit)
    }

    pub fn acknowledge(&self, commit: u64) -> Result<()> {
        self.with(|disk| disk.write(0, &header(FORMAT, commit))).map_err(disk_failed)
    }

    /// redb reports a failed read to one thread, and tells the others only that something went wrong.
    pub fn damage(&self) -> Option<Error> {
        self.sums.found_damage().then(|| damaged("a page fails its checksum"))
    }

    /// Ends all access, so that a database that has failed cannot disturb the one that replaces it.
    pub fn detach(&self) {
        self.disk.write().take();
    }

    fn with<T>(&self, access: impl FnOnce(&Disk) -> Result<T, BackendError>) -> Result<T, BackendError> {
        access(self.disk.read().as_ref().ok_or_else(|| io::Error::other("the data file is closed"))?)
    }
}

impl StorageBackend for Volume {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.with(|disk| disk.len())?.saturating_sub(HEADER))
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        self.with(|disk| disk.read(HEADER + offset, out))?;
        Ok(self.sums.check_read(offset, out)?)
    }

    fn set_len(&self, len: u64) -> Result<(), BackendError> {
        self.sums.resized(len);
        self.with(|disk| disk.set_len(HEADER + len))
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        self.sums.written(offset, data);
        self.unsynced.lock().push((HEADER + offset, data.len()));
        self.with(|disk| disk.write(HEADER + offset, data))
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        let unsynced = std::mem::take(&mut *self.unsynced.lock());
        self.with(|disk| {
            disk.sync_data().inspect_err(|_| {
                // After a failed sync, Linux still serves the written pages but never writes them out.
                // Recovery would build on them, so make them dirty again.
                for (offset, len) in unsynced {
                    let mut bytes = vec![0; len];
                    let _ = disk.read(offset, &mut bytes).and_then(|()| disk.write(offset, &bytes));
                }
            })
        })
    }
}
