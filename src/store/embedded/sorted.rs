//! Encoded changes in memory, with the last change to each key indexed in the order of runs.

use std::cmp::Reverse;
use std::sync::Arc;

use super::error::{Result, damaged};
use super::merge::{Cursor, split_change};
use crate::store::key_hash;

const TOP: u64 = !0 << 32;

pub struct Sorted {
    bytes: Vec<u8>,
    /// The top half of a key's hash, and below it the offset of its change.
    entries: Vec<u64>,
    /// Where the entries of each equal slice of the hashes start.
    buckets: Vec<u32>,
}

impl Sorted {
    /// `bytes` must be shorter than 4 GiB.
    pub fn new(mut bytes: Vec<u8>) -> Result<Self> {
        bytes.shrink_to_fit();
        let mut entries = Vec::new();
        let mut offset = 0;
        while offset < bytes.len() {
            let (key, change) =
                split_change(&bytes[offset..]).ok_or_else(|| damaged("a change is cut short"))?;
            entries.push(key_hash(key) & TOP | offset as u64);
            offset += change.len();
        }
        entries.sort_unstable();
        let mut sorted = Self { bytes, entries: Vec::new(), buckets: Vec::new() };
        sorted.entries = sorted.last_changes(entries);
        sorted.fill_buckets();
        Ok(sorted)
    }

    /// Settles the order of entries that tie on half a hash, and drops those that a later one supersedes.
    fn last_changes(&self, mut entries: Vec<u64>) -> Vec<u64> {
        let mut next = 0;
        let mut kept = 0;
        let mut ties = Vec::new();
        while let Some(&first) = entries.get(next) {
            let tied = entries[next..].iter().take_while(|entry| *entry & TOP == first & TOP).count();
            if tied == 1 {
                entries[kept] = first;
                kept += 1;
            } else {
                ties.extend(entries[next..next + tied].iter().rev().map(|entry| (self.at(*entry).0, *entry)));
                ties.dedup_by_key(|(key, _)| *key);
                ties.sort_unstable_by_key(|&(key, entry)| (key_hash(key), key, Reverse(entry)));
                ties.dedup_by_key(|(key, _)| *key);
                for (_, entry) in ties.drain(..) {
                    entries[kept] = entry;
                    kept += 1;
                }
            }
            next += tied;
        }
        entries.truncate(kept);
        entries.shrink_to_fit();
        entries
    }

    fn fill_buckets(&mut self) {
        self.buckets = vec![0; self.entries.len() / 4 + 2];
        for index in 0..self.entries.len() {
            let bucket = self.bucket(self.entries[index]);
            self.buckets[bucket + 1] += 1;
        }
        for bucket in 1..self.buckets.len() {
            self.buckets[bucket] += self.buckets[bucket - 1];
        }
    }

    fn bucket(&self, hash: u64) -> usize {
        (((hash >> 32) * (self.buckets.len() as u64 - 1)) >> 32) as usize
    }

    /// The key and the encoded change of an entry.
    fn at(&self, entry: u64) -> (&[u8], &[u8]) {
        split_change(&self.bytes[(entry & !TOP) as usize..]).unwrap_or_default()
    }

    fn first_from(&self, hash: u64) -> usize {
        let start = self.buckets[self.bucket(hash)] as usize;
        start + self.entries[start..].iter().take_while(|entry| **entry < hash & TOP).count()
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn keys(&self) -> u64 {
        self.entries.len() as u64
    }

    /// The last change to a key, encoded.
    pub fn find(&self, hash: u64, key: &[u8]) -> Option<&[u8]> {
        let tied =
            self.entries[self.first_from(hash)..].iter().take_while(|entry| *entry & TOP == hash & TOP);
        tied.map(|entry| self.at(*entry)).find(|(found, _)| *found == key).map(|(_, change)| change)
    }

    /// The changes from about this hash on.
    pub fn cursor(self: Arc<Self>, from: u64) -> Cursor<'static> {
        let mut next = self.first_from(from);
        Cursor::new(move |out| {
            let entries = &self.entries[next..self.entries.len().min(next + 128)];
            // Touching them all first lets the cache misses overlap.
            let touched = entries.iter().fold(0, |sum, entry| sum ^ self.bytes[(entry & !TOP) as usize]);
            std::hint::black_box(touched);
            for entry in entries {
                if out.len() >= 1 << 16 {
                    break;
                }
                out.extend_from_slice(self.at(*entry).1);
                next += 1;
            }
            Ok(())
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;
    use crate::store::{Changes, Record};

    #[test]
    fn keys_that_tie_on_half_a_hash_stay_apart_and_in_order() {
        let mut seen = HashMap::new();
        let mut keys = (0_u64..).map(u64::to_le_bytes);
        let (a, b) = keys.find_map(|key| Some((seen.insert(key_hash(&key) & TOP, key)?, key))).unwrap();
        let mut changes = Changes::new();
        for (txid, key) in [(1, a), (2, b), (3, a), (4, b), (5, a)] {
            changes.push(&key, Some(Record::new(txid, b"")));
        }
        let sorted = Sorted::new(changes.as_bytes().to_vec()).unwrap();
        let txid = |key: &[u8]| Changes::read_one(&mut sorted.find(key_hash(key), key)?)?.1.map(|r| r.txid);
        assert_eq!((txid(&a), txid(&b), sorted.keys()), (Some(5), Some(4), 2));
        assert!(sorted.entries.is_sorted_by_key(|entry| key_hash(sorted.at(*entry).0)));
    }
}
