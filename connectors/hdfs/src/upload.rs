//! Writes a new file, durably. A file is never opened again, so a dead writer's lease holds nothing up.

use std::sync::Arc;

use hdfs_native::file::FileWriter;
use hdfs_native::{HdfsError, WriteOptions};
use leister_core::Error;
use leister_lake::Upload;

use crate::connection::Connection;

/// So much is sent in one call. By default no block may be smaller.
const BUFFER: usize = 1 << 20;

pub(crate) struct NewFile {
    connection: Arc<Connection>,
    key: String,
    writer: FileWriter,
    buffer: Vec<u8>,
    sent: u64,
    /// Asked for once it can matter.
    block_size: Option<u64>,
}

impl NewFile {
    pub fn create(connection: &Arc<Connection>, key: &str) -> Result<Self, Error> {
        let writer =
            connection.call(key, async |client, path| client.create(path, WriteOptions::default()).await)?;
        let (connection, key) = (connection.clone(), key.to_owned());
        Ok(Self { connection, key, writer, buffer: Vec::new(), sent: 0, block_size: None })
    }

    /// How much more the buffer takes. It ends where a block does.
    fn room(&self) -> usize {
        let in_block = self.block_size.map_or(u64::MAX, |size| size - self.sent % size);
        in_block.min(BUFFER as u64) as usize - self.buffer.len()
    }

    fn send(&mut self, is_last: bool) -> Result<(), Error> {
        let bytes = std::mem::take(&mut self.buffer);
        self.sent += bytes.len() as u64;
        self.connection.call(&self.key, async |client, path| {
            self.writer.write_bytes(bytes.into()).await?;
            if !is_last && self.block_size.is_none() {
                self.block_size = client.get_file_info(path).await?.blocksize.filter(|&size| size > 0);
            }
            // A sync reaches only the block that is being written.
            if is_last || self.block_size.is_some_and(|size| self.sent.is_multiple_of(size)) {
                match self.writer.hsync().await {
                    Err(HdfsError::OperationFailed(text)) if text.contains("erasure-coded") => {}
                    synced => synced?,
                }
            }
            if is_last { self.writer.close().await } else { Ok(()) }
        })
    }
}

impl Upload for NewFile {
    fn write(&mut self, mut bytes: &[u8]) -> Result<(), Error> {
        while !bytes.is_empty() {
            if self.room() == 0 {
                self.send(false)?;
            }
            let (now, later) = bytes.split_at(bytes.len().min(self.room()));
            self.buffer.extend(now);
            bytes = later;
        }
        Ok(())
    }

    fn seal(mut self: Box<Self>) -> Result<String, Error> {
        self.send(true).map(|()| self.key)
    }
}
