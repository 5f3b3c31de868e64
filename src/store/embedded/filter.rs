//! A Bloom filter that sets three bits of one word per key.
//!
//! Words are in the order of hashes. So a filter can be written out as its run is, and halved in memory by
//! joining neighbouring words.

use super::blobs::Snapshot;
use super::error::Result;
use super::extent::Extent;

const BITS_PER_KEY: u64 = 10;

/// Halved more often than this, a filter lets nearly everything through.
pub const MOST_HALVINGS: u32 = 2;

pub fn words_for(keys: u64) -> u64 {
    (keys * BITS_PER_KEY).div_ceil(64).max(1)
}

pub fn word_of(hash: u64, words: u64) -> u64 {
    ((u128::from(hash) * u128::from(words)) >> 64) as u64
}

pub fn bits_of(hash: u64) -> u64 {
    1 << (hash & 63) | 1 << (hash >> 6 & 63) | 1 << (hash >> 12 & 63)
}

pub struct Filter {
    words: Vec<u64>,
    stored_words: u64,
    pub halvings: u32,
}

impl Filter {
    pub fn load(snapshot: &Snapshot, extent: &Extent, stored_words: u64, halvings: u32) -> Result<Self> {
        let mut words = vec![0; stored_words.div_ceil(1 << halvings) as usize];
        let mut bytes = Vec::new();
        let mut index = 0;
        for part in extent.parts.clone() {
            bytes.clear();
            snapshot.read(extent.object, part..part + 1, &mut bytes)?;
            for word in bytes.as_chunks().0 {
                words[index >> halvings] |= u64::from_le_bytes(*word);
                index += 1;
            }
        }
        Ok(Self { words, stored_words, halvings })
    }

    #[inline]
    pub fn may_hold(&self, hash: u64) -> bool {
        let word = self.words[(word_of(hash, self.stored_words) >> self.halvings) as usize];
        word & bits_of(hash) == bits_of(hash)
    }
}
