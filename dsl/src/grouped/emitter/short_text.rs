//! Looking short strings up without a branch on their length, and without following a pointer to compare them.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;

use hashbrown::{DefaultHashBuilder, HashTable};

/// A string of 1 to 16 bytes, as three numbers that are equal exactly when the strings are.
#[derive(Clone, Copy, Eq)]
pub struct ShortText {
    front: u64,
    back: u64,
    /// The length, and the first, middle and last bytes: all of a string that is too short for the other two.
    summary: u32,
}

impl PartialEq for ShortText {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.front ^ other.front) | (self.back ^ other.back) | u64::from(self.summary ^ other.summary) == 0
    }
}

impl ShortText {
    #[inline]
    pub(super) fn of(text: &str) -> Option<Self> {
        let (bytes, length) = (text.as_bytes(), text.len());
        if !(1..=16).contains(&length) {
            return None;
        }
        let summary = u32::from_le_bytes([length as u8, bytes[0], bytes[length / 2], bytes[length - 1]]);
        // Four reads of four bytes, overlapping as need be, cover any length from 4 to 16.
        let bytes = select_unpredictable(length < 4, &[0; 4][..], bytes);
        let (last, step) = (bytes.len() - 4, (bytes.len() - 1) / 8 * 4);
        let read =
            |at: usize| u64::from(bytes[at..].first_chunk().map_or(0, |four| u32::from_le_bytes(*four)));
        Some(Self { front: read(0) | read(step) << 32, back: read(last - step) | read(last) << 32, summary })
    }
}

/// The number of each short string in a dictionary.
#[derive(Default)]
pub(super) struct ShortTexts {
    table: HashTable<Entry>,
    hasher: DefaultHashBuilder,
}

/// A [`ShortText`] and its number, in 24 bytes.
struct Entry(u64, u64, u32, u32);

impl Entry {
    #[inline]
    fn text(&self) -> ShortText {
        ShortText { front: self.0, back: self.1, summary: self.2 }
    }
}

impl ShortTexts {
    #[inline]
    pub(super) fn find(&self, text: ShortText) -> Option<usize> {
        self.table.find(hash(&self.hasher, text), |entry| entry.text() == text).map(|entry| entry.3 as usize)
    }

    #[inline(never)]
    pub(super) fn insert(&mut self, text: ShortText, number: usize) {
        let entry = Entry(text.front, text.back, text.summary, number as u32);
        self.table.insert_unique(hash(&self.hasher, text), entry, |entry| hash(&self.hasher, entry.text()));
    }

    pub(super) fn clear(&mut self) {
        self.table.clear();
    }
}

#[inline]
fn hash(hasher: &DefaultHashBuilder, text: ShortText) -> u64 {
    let mut hasher = hasher.build_hasher();
    hasher.write_u128(u128::from(text.front) << 64 | u128::from(text.back));
    hasher.write_u32(text.summary);
    hasher.finish()
}

#[cfg(test)]
mod tests {
    use super::ShortText;

    #[test]
    fn a_change_in_any_byte_or_in_the_length_gives_another_text() {
        let mut texts = Vec::new();
        for length in 1..=16 {
            texts.push("\0".repeat(length));
            texts.extend((0..length).map(|at| "\0".repeat(at) + "x" + &"\0".repeat(length - at - 1)));
        }
        for a in &texts {
            let same = texts.iter().filter(|b| ShortText::of(a) == ShortText::of(b));
            assert_eq!(same.collect::<Vec<_>>(), [a]);
        }
        assert!(ShortText::of("").is_none() && ShortText::of(&"x".repeat(17)).is_none());
    }
}
