//! The start of the data file, which is the same in every format.
//!
//! A damaged last commit looks like a torn one. The header tells the two apart: it names the last commit whose
//! sync returned. It is written after that sync, so it is never ahead of the data, and needs no sync of its own.

use xxhash_rust::xxh3::xxh3_64;

use super::error::{Result, cut_short, damaged};
use super::volume::Volume;

pub const FORMAT: u64 = 2;
/// Where the data starts.
pub const HEADER: u64 = 4096;
const MAGIC: [u8; 8] = *b"leister\n";

pub struct Header {
    pub format: u64,
    pub acknowledged: u64,
}

impl Header {
    pub fn read(volume: &Volume) -> Result<Self> {
        if volume.len()? <= HEADER {
            return Err(cut_short());
        }
        let mut words = [[0; 8]; 4];
        volume.read(0, words.as_flattened_mut())?;
        let [_, format, acknowledged, _] = words.map(u64::from_le_bytes);
        let header = Self { format, acknowledged };
        if words.as_flattened() != header.encode() {
            return Err(damaged("the data file does not start with a valid header"));
        }
        Ok(header)
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [MAGIC, self.format.to_le_bytes(), self.acknowledged.to_le_bytes()].concat();
        bytes.extend(xxh3_64(&bytes).to_le_bytes());
        bytes
    }
}

pub fn acknowledge(volume: &Volume, commit: u64) -> Result<()> {
    volume.write(0, &Header { format: FORMAT, acknowledged: commit }.encode())
}
