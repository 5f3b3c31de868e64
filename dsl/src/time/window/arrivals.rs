//! What a batch brings to one worker's cells.

use std::collections::BTreeMap;

use super::assign::CellPart;
use crate::Key;
use crate::keys::Groups;

/// The parts of a batch by their cells' starts, with a number in place of each key.
pub(super) struct Arrivals<K, P> {
    pub keys: Groups<K, ()>,
    /// By the current sender's number for a key, this worker's. Each sender's chunks come in one run.
    numbers: Vec<u32>,
    pub parts: BTreeMap<i64, Vec<(u32, P)>>,
}

impl<K, P> Default for Arrivals<K, P> {
    fn default() -> Self {
        Self { keys: Groups::default(), numbers: Vec::new(), parts: BTreeMap::new() }
    }
}

impl<K: Key, P> Arrivals<K, P> {
    pub fn add(&mut self, parts: &mut Vec<CellPart<K, P>>) {
        let Some(mut current) = parts.first().map(|part| part.start) else { return };
        let mut list = self.parts.entry(current).or_default();
        for CellPart { number, key, start, part } in parts.drain(..) {
            let number = number as usize;
            if number >= self.numbers.len() {
                self.numbers.resize(number + 1, 0);
            }
            if let Some(key) = key {
                self.numbers[number] = self.keys.slot(key, || ()) as u32;
            }
            if start != current {
                current = start;
                list = self.parts.entry(start).or_default();
            }
            list.push((self.numbers[number], part));
        }
    }
}
