//! Looking short strings up without a branch on their length, and without following a pointer to compare them.

use std::hash::{BuildHasher, Hasher};
use std::hint::select_unpredictable;

use hashbrown::DefaultHashBuilder;

use crate::keys::table::{Cell, Table, spread};

const LONGEST: usize = 12;
/// The bits of an entry's tag that hold its number. The rest hold the text's length.
const NUMBER_BITS: u32 = 28;

/// A string of 1 to 12 bytes, as numbers that are equal exactly when the strings are.
#[derive(Clone, Copy, Eq)]
pub struct ShortText {
    front: u64,
    back: u32,
    length: u32,
}

impl PartialEq for ShortText {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        (self.front ^ other.front) | u64::from((self.back ^ other.back) | (self.length ^ other.length)) == 0
    }
}

impl ShortText {
    #[inline(always)]
    pub(super) fn of(text: &str) -> Option<Self> {
        let bytes = text.as_bytes();
        let length = text.len();
        if !(1..=LONGEST).contains(&length) {
            return None;
        }
        let tiny = u32::from_le_bytes([bytes[0], bytes[length / 2], bytes[length - 1], 0]);
        // Three reads of four bytes, overlapping as need be, cover any length from 4 to 12.
        let bytes = select_unpredictable(length < 4, &[0; 4][..], bytes);
        let last = bytes.len() - 4;
        let read = |at: usize| bytes[at..].first_chunk().map_or(0, |four| u32::from_le_bytes(*four));
        Some(Self {
            front: u64::from(read(0)) | u64::from(read(last / 2)) << 32,
            back: select_unpredictable(length < 4, tiny, read(last)),
            length: length as u32,
        })
    }

    fn to_text<S: for<'a> From<&'a str>>(self) -> S {
        let length = self.length as usize;
        let mut bytes = [0; LONGEST];
        if let Some(last) = length.checked_sub(4) {
            for (at, four) in
                [(0, self.front as u32), (last / 2, (self.front >> 32) as u32), (last, self.back)]
            {
                bytes[at..at + 4].copy_from_slice(&four.to_le_bytes());
            }
        } else {
            [bytes[0], bytes[length / 2], bytes[length - 1], _] = self.back.to_le_bytes();
        }
        str::from_utf8(&bytes[..length]).expect("it was made from a string").into()
    }

    #[inline]
    fn hash(self, hasher: &DefaultHashBuilder) -> u32 {
        let mut hasher = hasher.build_hasher();
        hasher
            .write_u128(u128::from(self.front) << 64 | u128::from(self.back) << 32 | u128::from(self.length));
        spread(hasher.finish())
    }
}

/// The number of each short string in a dictionary.
#[derive(Default)]
pub(super) struct ShortTexts {
    table: Table<Entry>,
    hasher: DefaultHashBuilder,
    /// The texts that wait for their numbers, each with its row.
    deferred: Vec<Entry>,
    hashes: Vec<u32>,
}

/// A [`ShortText`] and a number. Four fill a cache line.
#[derive(Clone, Copy, Default)]
struct Entry {
    front: u64,
    back: u32,
    tag: u32,
}

impl Entry {
    #[inline]
    fn new(text: ShortText, number: usize) -> Self {
        Self { front: text.front, back: text.back, tag: text.length << NUMBER_BITS | number as u32 }
    }

    #[inline]
    fn text(&self) -> ShortText {
        ShortText { front: self.front, back: self.back, length: self.tag >> NUMBER_BITS }
    }

    #[inline]
    fn number(&self) -> u32 {
        self.tag % (1 << NUMBER_BITS)
    }
}

impl Cell for Entry {
    #[inline]
    fn is_empty(&self) -> bool {
        self.tag == 0
    }
}

impl ShortTexts {
    /// Lookups wait for each other, so that their cache misses can overlap.
    #[inline]
    pub(super) fn defer(&mut self, text: ShortText, row: usize) {
        self.deferred.push(Entry::new(text, row));
    }

    /// Gives each deferred row its text's place in `keys`, and adds the texts that are new.
    #[inline]
    pub(super) fn number_deferred<S: for<'a> From<&'a str>>(
        &mut self,
        keys: &mut Vec<S>,
        mut set: impl FnMut(usize, u32),
    ) {
        let Self { table, hasher, deferred, hashes } = self;
        hashes.extend(deferred.iter().map(|waiting| waiting.text().hash(hasher)));
        table.warm(hashes);
        for (waiting, hash) in deferred.drain(..).zip(hashes.drain(..)) {
            let text = waiting.text();
            let found = table.find(hash, |entry| entry.text() == text).map(Entry::number);
            set(waiting.number() as usize, found.unwrap_or_else(|| add(table, hasher, text, keys)));
        }
    }

    pub(super) fn clear(&mut self) {
        self.table.clear();
    }
}

#[cold]
fn add<S: for<'a> From<&'a str>>(
    table: &mut Table<Entry>,
    hasher: &DefaultHashBuilder,
    text: ShortText,
    keys: &mut Vec<S>,
) -> u32 {
    table.insert(Entry::new(text, keys.len()), |entry| entry.text().hash(hasher));
    keys.push(text.to_text());
    keys.len() as u32 - 1
}

#[cfg(test)]
mod tests {
    use super::ShortText;

    #[test]
    fn a_change_in_any_byte_or_in_the_length_gives_another_text() {
        let mut texts = Vec::new();
        for length in 1..=12 {
            texts.push("\0".repeat(length));
            texts.extend((0..length).map(|at| "\0".repeat(at) + "x" + &"\0".repeat(length - at - 1)));
        }
        for a in &texts {
            let same = texts.iter().filter(|b| ShortText::of(a) == ShortText::of(b));
            assert_eq!(same.collect::<Vec<_>>(), [a]);
            assert_eq!(ShortText::of(a).unwrap().to_text::<String>(), a.as_str());
        }
        assert!(ShortText::of("").is_none() && ShortText::of(&"x".repeat(13)).is_none());
    }
}
