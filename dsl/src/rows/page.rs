//! One page of a tree. Its stored form is part of the format.

use std::cmp::Ordering;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use leister_core::leb128::{put_number, take_number};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use smallvec::SmallVec;

use crate::shard::ValueFormat;
use crate::store::Codec;

/// A page splits beyond this many bytes. Each change of a row rewrites its page.
pub(super) const PAGE_BYTES: usize = 2048;

/// Entries in the order of their keys: rows in a leaf, and [`Child`]ren in a branch.
#[derive(Default)]
pub struct Page {
    /// 0 for a leaf.
    pub(super) level: u8,
    /// In a root: the last number that was given to a page or a row.
    pub(super) counter: u64,
    pub(super) notes: Option<Box<Notes>>,
    /// For each entry: the lengths of its key and value, and then both. Most keys have a row or two, which take no
    /// allocation.
    bytes: SmallVec<[u8; 48]>,
    starts: SmallVec<[u32; 4]>,
}

/// A derived one would copy a byte at a time.
impl Clone for Page {
    fn clone(&self) -> Self {
        let (bytes, starts) = (SmallVec::from_slice(&self.bytes), SmallVec::from_slice(&self.starts));
        Self { notes: self.notes.clone(), bytes, starts, ..*self }
    }
}

/// What few roots have.
#[derive(Clone, Default)]
pub(super) struct Notes {
    /// The user's key, where the page's own has only a digest of it.
    pub key: Vec<u8>,
    /// The last row that the end of the input has dealt with.
    pub swept: Vec<u8>,
}

/// The value of a branch's entry. Its key is at most the child's least, and is ignored in the first entry.
#[derive(Clone, Copy)]
pub(super) struct Child {
    pub page: u64,
    pub rows: u64,
}

impl Child {
    pub fn to_bytes(self) -> [u8; 16] {
        (u128::from(self.rows) << 64 | u128::from(self.page)).to_le_bytes()
    }
}

#[inline]
fn take_entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
    let key = take_number(rest)? as usize;
    let value = take_number(rest)? as usize;
    Some((rest.split_off(..key)?, rest.split_off(..value)?))
}

/// As `a.cmp(b)`, but without a call where the first eight bytes decide.
#[inline]
fn compare(a: &[u8], b: &[u8]) -> Ordering {
    match (a.first_chunk(), b.first_chunk()) {
        (Some(a), Some(b)) if a != b => u64::from_be_bytes(*a).cmp(&u64::from_be_bytes(*b)),
        _ => a.first().cmp(&b.first()).then_with(|| a.cmp(b)),
    }
}

impl Page {
    #[inline]
    pub(super) fn len(&self) -> usize {
        self.starts.len()
    }

    #[inline(always)]
    pub(super) fn entry(&self, index: usize) -> (&[u8], &[u8]) {
        take_entry(&mut &self.bytes[self.starts[index] as usize..]).unwrap_or_default()
    }

    #[inline]
    pub(super) fn child(&self, index: usize) -> Child {
        let both =
            self.bytes[..self.offset(index + 1)].last_chunk().map_or(0, |bytes| u128::from_le_bytes(*bytes));
        Child { page: both as u64, rows: (both >> 64) as u64 }
    }

    pub(super) fn set_child(&mut self, index: usize, child: Child) {
        let end = self.offset(index + 1);
        self.bytes[end - 16..end].copy_from_slice(&child.to_bytes());
    }

    /// The rows under the entries before this one.
    pub(super) fn rows_before(&self, index: usize) -> u64 {
        if self.level == 0 { index as u64 } else { (0..index).map(|index| self.child(index).rows).sum() }
    }

    pub(super) fn rows(&self) -> u64 {
        self.rows_before(self.len())
    }

    /// The index of a key, or where it would go. A branch's first entry is before every key.
    pub(super) fn search(&self, key: &[u8]) -> Result<usize, usize> {
        let mut low = usize::from(self.level > 0);
        let mut high = self.len();
        // Most rows come in order, so the last entry is tried first.
        let mut middle = high.saturating_sub(1);
        while low < high {
            match compare(self.entry(middle).0, key) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
            middle = low.midpoint(high);
        }
        Err(low)
    }

    /// The index of the child that a key belongs under.
    pub(super) fn child_for(&self, key: &[u8]) -> usize {
        self.search(key).unwrap_or_else(|after| after - 1)
    }

    pub(super) fn insert(&mut self, index: usize, key: &[u8], value: &[u8]) {
        let at = self.offset(index);
        let mut lengths = [0; 20];
        let mut used = 0;
        for length in [key.len(), value.len()] {
            put_number(length as u64, |byte| {
                lengths[used] = byte;
                used += 1;
            });
        }
        let added = used + key.len() + value.len();
        let old = self.bytes.len();
        if old + added > self.bytes.capacity() {
            // Doubling would leave a full page half empty.
            self.bytes.grow((2 * (old + added)).min((old + added).max(PAGE_BYTES + PAGE_BYTES / 8)));
        }
        let parts = [&lengths[..used], key, value];
        parts.iter().for_each(|part| self.bytes.extend_from_slice(part));
        if at < old {
            self.bytes.copy_within(at..old, at + added);
            let mut gap = &mut self.bytes[at..];
            for part in parts {
                gap.split_off_mut(..part.len()).unwrap_or_default().copy_from_slice(part);
            }
            self.starts[index..].iter_mut().for_each(|start| *start += added as u32);
        }
        self.starts.insert(index, at as u32);
    }

    /// Gives an entry, which has this key, another value.
    pub(super) fn replace(&mut self, index: usize, key: &[u8], value: &[u8]) {
        if self.entry(index).1.len() == value.len() {
            let end = self.offset(index + 1);
            self.bytes[end - value.len()..end].copy_from_slice(value);
        } else {
            self.remove(index..index + 1);
            self.insert(index, key, value);
        }
    }

    /// Whether a row without a value goes after all others, and leaves the page within its size.
    pub(super) fn takes_at_end(&self, key: &[u8]) -> bool {
        self.bytes.len() + key.len() + 3 <= PAGE_BYTES
            && self.len().checked_sub(1).is_some_and(|last| compare(self.entry(last).0, key).is_lt())
    }

    pub(super) fn remove(&mut self, indexes: Range<usize>) {
        let (from, to) = (self.offset(indexes.start), self.offset(indexes.end));
        self.bytes.copy_within(to.., from);
        self.bytes.truncate(self.bytes.len() - (to - from));
        self.starts[indexes.end..].iter_mut().for_each(|start| *start -= (to - from) as u32);
        self.starts.copy_within(indexes.end.., indexes.start);
        self.starts.truncate(self.len() - indexes.len());
    }

    /// Splits an overgrown page, whose entry at `changed` is new. Gives the second part, and the key for its parent.
    pub(super) fn split(&mut self, changed: usize) -> Option<(Vec<u8>, Page)> {
        let least = if self.level == 0 { 1 } else { 2 };
        if self.bytes.len() <= PAGE_BYTES || self.len() < 2 * least {
            return None;
        }
        // Rows that come in order leave full pages behind.
        let half = self.starts.partition_point(|&start| (start as usize) < self.bytes.len() / 2);
        let first = if changed + 1 == self.len() { changed } else { half }.clamp(least, self.len() - least);
        let mut separator = self.entry(first).0;
        if self.level == 0 {
            let shared = separator.iter().zip(self.entry(first - 1).0).take_while(|(a, b)| a == b).count();
            separator = &separator[..separator.len().min(shared + 1)];
        }
        let separator = separator.to_vec();
        let at = self.starts[first];
        let starts = self.starts.drain(first..).map(|start| start - at).collect();
        let bytes = SmallVec::from_slice(&self.bytes[at as usize..]);
        let second = Page { level: self.level, bytes, starts, ..Page::default() };
        self.bytes.truncate(at as usize);
        if self.bytes.capacity() > self.bytes.len() + PAGE_BYTES / 4 {
            self.bytes.shrink_to_fit();
        }
        Some((separator, second))
    }

    /// Exchanges all but what only a root has.
    pub(super) fn swap_entries(&mut self, other: &mut Page) {
        std::mem::swap(&mut self.level, &mut other.level);
        std::mem::swap(&mut self.bytes, &mut other.bytes);
        std::mem::swap(&mut self.starts, &mut other.starts);
    }

    #[inline]
    fn offset(&self, index: usize) -> usize {
        self.starts.get(index).map_or(self.bytes.len(), |&start| start as usize)
    }

    /// All but the entries.
    fn head(&self) -> SmallVec<[u8; 16]> {
        let mut head = SmallVec::from_slice(&[self.level]);
        put_number(self.counter, |byte| head.push(byte));
        let notes = self.notes.as_deref().map_or([&[][..]; 2], |notes| [&notes.key, &notes.swept]);
        notes.iter().for_each(|note| put_number(note.len() as u64, |byte| head.push(byte)));
        notes.iter().for_each(|note| head.extend_from_slice(note));
        head
    }

    fn to_bytes(&self) -> Vec<u8> {
        [&self.head()[..], &self.bytes[..]].concat()
    }

    fn from_bytes(mut rest: &[u8]) -> Option<Self> {
        let level = *rest.split_off_first()?;
        let counter = take_number(&mut rest)?;
        let (key, swept) = take_entry(&mut rest)?;
        let has_notes = !key.is_empty() || !swept.is_empty();
        let notes = has_notes.then(|| Box::new(Notes { key: key.to_vec(), swept: swept.to_vec() }));
        let mut page =
            Self { level, counter, notes, bytes: SmallVec::from_slice(rest), starts: SmallVec::new() };
        while !rest.is_empty() {
            page.starts.push(u32::try_from(page.bytes.len() - rest.len()).ok()?);
            take_entry(&mut rest).filter(|(_, value)| level == 0 || value.len() == 16)?;
        }
        (page.len() > 0).then_some(page)
    }
}

const DAMAGED: &str = "it is not a page of rows";

/// A page is MessagePack's binary, or Base64 in a JSON string.
pub(super) struct PageFormat;

impl ValueFormat<Page> for PageFormat {
    fn encode(&self, codec: Codec, page: &Page, out: &mut Vec<u8>) -> anyhow::Result<()> {
        if codec == Codec::Json {
            return codec.encode(&STANDARD_NO_PAD.encode(page.to_bytes()), out);
        }
        let head = page.head();
        rmp::encode::write_bin_len(out, u32::try_from(head.len() + page.bytes.len())?)?;
        out.extend_from_slice(&head);
        out.extend_from_slice(&page.bytes);
        Ok(())
    }

    fn decode(&self, codec: Codec, mut bytes: &[u8]) -> anyhow::Result<Page> {
        let page = if codec == Codec::Json {
            Page::from_bytes(&STANDARD_NO_PAD.decode(codec.decode::<String>(bytes)?)?)
        } else {
            let length = rmp::decode::read_bin_len(&mut bytes)?;
            Page::from_bytes(bytes).filter(|_| length as usize == bytes.len())
        };
        page.ok_or_else(|| anyhow::anyhow!(DAMAGED))
    }
}

impl Serialize for Page {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_bytes(&self.to_bytes())
    }
}

impl<'de> Deserialize<'de> for Page {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::from_bytes(&serde_bytes::ByteBuf::deserialize(from)?)
            .ok_or_else(|| serde::de::Error::custom(DAMAGED))
    }
}
