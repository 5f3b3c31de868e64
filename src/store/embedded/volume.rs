//! One opening's access to the data file, which can be ended.

use std::io;
use std::sync::Arc;

use parking_lot::RwLock;

use super::disk::Disk;
use super::error::{Result, cut_short, disk_failed};

#[derive(Clone)]
pub struct Volume(Arc<RwLock<Option<Disk>>>);

impl Volume {
    pub fn new(disk: Disk) -> Self {
        Self(Arc::new(RwLock::new(Some(disk))))
    }

    pub fn len(&self) -> Result<u64> {
        self.with(|disk| disk.len())
    }

    pub fn set_len(&self, len: u64) -> Result<()> {
        self.with(|disk| disk.set_len(len))
    }

    pub fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        self.with(|disk| disk.read(offset, out))
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.with(|disk| disk.write(offset, bytes))
    }

    pub fn sync(&self) -> Result<()> {
        self.with(|disk| disk.sync())
    }

    /// Ends all access, so that a database that has failed cannot disturb the one that replaces it.
    pub fn detach(&self) {
        self.0.write().take();
    }

    fn with<T>(&self, access: impl FnOnce(&Disk) -> io::Result<T>) -> Result<T> {
        let disk = self.0.read();
        access(disk.as_ref().ok_or_else(|| disk_failed("the data file is closed"))?).map_err(|cause| {
            if cause.kind() == io::ErrorKind::UnexpectedEof { cut_short() } else { disk_failed(cause) }
        })
    }
}
