//! One blob as it is stored: its bytes, and then their checksum.

use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::store::embedded::error::{Result, damaged};

/// The size of a run's blocks.
pub const BLOCK: usize = 4056;
/// The size of the parts that long byte strings are cut into. A multiple of 8, and part of the format.
pub const PART: usize = 65496;
pub const CHECKSUM: usize = 8;

pub fn seal(object: u64, part: u64, bytes: &[u8], out: &mut Vec<u8>) {
    out.reserve(bytes.len() + CHECKSUM);
    out.extend_from_slice(bytes);
    out.extend(checksum(object, part, bytes));
}

pub fn unseal(object: u64, part: u64, sealed: Option<&[u8]>) -> Result<&[u8]> {
    match sealed.and_then(<[u8]>::split_last_chunk) {
        Some((bytes, sum)) if *sum == checksum(object, part, bytes) => Ok(bytes),
        Some(_) => Err(damaged(format_args!("blob {object}.{part} fails its checksum"))),
        None => Err(damaged(format_args!("blob {object}.{part} is missing"))),
    }
}

/// Covers the address too, so that a blob that is found under the wrong one fails.
fn checksum(object: u64, part: u64, bytes: &[u8]) -> [u8; CHECKSUM] {
    let address = xxh3_64_with_seed(&part.to_le_bytes(), object);
    (xxh3_64_with_seed(bytes, 0) ^ address).to_le_bytes()
}
