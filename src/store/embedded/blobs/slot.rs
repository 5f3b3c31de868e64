//! The two places in the header that point at a record. Commits use them in turn, so that a torn commit leaves
//! the one before it whole.

use xxhash_rust::xxh3::xxh3_64;

use super::record::Link;
use crate::store::embedded::error::Result;
use crate::store::embedded::volume::Volume;

/// Each has a sector to itself.
const OFFSETS: [u64; 2] = [512, 1024];

type Words = [[u8; 8]; 6];

#[derive(Clone, Copy)]
pub struct Slot {
    pub commit: u64,
    pub file_length: u64,
    pub record: Link,
}

fn offset_of(commit: u64) -> u64 {
    OFFSETS[(commit % 2) as usize]
}

impl Slot {
    /// The slots that are intact, newest first.
    pub fn read_all(volume: &Volume) -> Result<Vec<Self>> {
        let mut slots = Vec::new();
        for place in OFFSETS {
            let mut words = Words::default();
            volume.read(place, words.as_flattened_mut())?;
            let [commit, file_length, offset, size, hash, _] = words.map(u64::from_le_bytes);
            let slot = Self { commit, file_length, record: Link { offset, size, hash } };
            if slot.encode() == words {
                slots.push(slot);
            }
        }
        slots.sort_by_key(|slot| std::cmp::Reverse(slot.commit));
        Ok(slots)
    }

    pub fn write(&self, volume: &Volume) -> Result<()> {
        volume.write(offset_of(self.commit), self.encode().as_flattened())
    }

    pub fn erase_other(&self, volume: &Volume) -> Result<()> {
        volume.write(offset_of(self.commit ^ 1), Words::default().as_flattened())
    }

    fn encode(&self) -> Words {
        let Link { offset, size, hash } = self.record;
        let mut words = [self.commit, self.file_length, offset, size, hash, 0].map(u64::to_le_bytes);
        words[5] = xxh3_64(words[..5].as_flattened()).to_le_bytes();
        words
    }
}
