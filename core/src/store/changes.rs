//! A list of changes in one buffer, so that a batch costs no allocation per key.
//!
//! The layout is part of the stored format. A change is a flag byte and the key, and then for a put the txid,
//! the value, and the previous value and due time if flagged. Numbers are LEB128, the due time after a cast
//! to `u64`; byte strings follow their length.

use crate::leb128::{put_number, take_number};
use crate::{Error, ErrorKind, Txid};

const PUT: u8 = 1;
const PREVIOUS: u8 = 2;
const DUE: u8 = 4;

/// What a map holds under a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Record<'a> {
    /// The batch that wrote it. A non-transactional state need not keep it, and then gives back 0.
    pub txid: Txid,
    /// The encoded value.
    pub value: &'a [u8],
    /// The value before that batch, for other readers of an opaque state. The engine never reads it back,
    /// and leaves it out on the fast path, where a failed attempt leaves nothing behind.
    pub previous: Option<&'a [u8]>,
    /// When the key expires or its timer fires, in milliseconds since 1970. A map must keep it.
    pub due: Option<i64>,
}

impl<'a> Record<'a> {
    /// A record with no previous value and no due time.
    pub fn new(txid: Txid, value: &'a [u8]) -> Self {
        Self { txid, value, previous: None, due: None }
    }

    /// Sets the previous value.
    #[must_use]
    pub fn with_previous(self, previous: Option<&'a [u8]>) -> Self {
        Self { previous, ..self }
    }

    /// Sets the due time.
    #[must_use]
    pub fn with_due(self, due: Option<i64>) -> Self {
        Self { due, ..self }
    }
}

/// Puts and removals of keys, in order.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Changes {
    bytes: Vec<u8>,
    len: usize,
}

impl Changes {
    /// An empty list.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a change; a record of `None` removes the key.
    #[inline]
    pub fn push(&mut self, key: &[u8], record: Option<Record<'_>>) {
        let flags = record.map_or(0, |record| {
            PUT | record.previous.map_or(0, |_| PREVIOUS) | record.due.map_or(0, |_| DUE)
        });
        self.len += 1;
        self.bytes.push(flags);
        self.put_bytes(key);
        let Some(record) = record else { return };
        self.put_number(record.txid);
        self.put_bytes(record.value);
        if let Some(previous) = record.previous {
            self.put_bytes(previous);
        }
        if let Some(due) = record.due {
            self.put_number(due as u64);
        }
    }

    /// The changes in order.
    pub fn iter(&self) -> impl Iterator<Item = (&[u8], Option<Record<'_>>)> {
        let mut rest = &self.bytes[..];
        std::iter::from_fn(move || Self::read_one(&mut rest))
    }

    /// How many changes there are.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Empties the list and keeps its buffer.
    pub fn clear(&mut self) {
        self.bytes.clear();
        self.len = 0;
    }

    /// The list in a stable encoding that a store may keep. Joining two encodings joins the lists.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Reads back what [`as_bytes`](Self::as_bytes) gave.
    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, Error> {
        let mut rest = &bytes[..];
        let mut len = 0;
        while !rest.is_empty() {
            Self::read_one(&mut rest)
                .ok_or_else(|| Error::new(ErrorKind::Corrupt, "a stored list of changes is damaged"))?;
            len += 1;
        }
        Ok(Self { bytes, len })
    }

    /// Reads the first change of an encoded list in place, and moves `rest` past it. `None` if `rest` is
    /// empty or does not start with a whole change.
    #[inline]
    pub fn read_one<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], Option<Record<'a>>)> {
        let flags = *rest.split_off_first().filter(|&&flags| flags <= PUT | PREVIOUS | DUE)?;
        let key = take_bytes(rest)?;
        if flags & PUT == 0 {
            return Some((key, None));
        }
        let txid = take_number(rest)?;
        let value = take_bytes(rest)?;
        let previous = if flags & PREVIOUS == 0 { None } else { Some(take_bytes(rest)?) };
        let due = if flags & DUE == 0 { None } else { Some(take_number(rest)? as i64) };
        Some((key, Some(Record { txid, value, previous, due })))
    }

    #[inline]
    fn put_number(&mut self, number: u64) {
        put_number(number, |byte| self.bytes.push(byte));
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.put_number(bytes.len() as u64);
        self.bytes.extend_from_slice(bytes);
    }
}

#[inline]
fn take_bytes<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(take_number(rest)?).ok()?;
    rest.split_off(..len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_layout_is_pinned_and_a_cut_list_is_refused() {
        let record = Record::new(300, b"v").with_previous(Some(b"p")).with_due(Some(5));
        let mut changes = Changes::new();
        changes.push(b"a", Some(record));
        changes.push(b"b", None);
        assert_eq!(changes.as_bytes(), [7, 1, b'a', 0xac, 2, 1, b'v', 1, b'p', 5, 0, 1, b'b']);

        let read = Changes::from_bytes(changes.as_bytes().to_vec()).unwrap();
        assert_eq!(read.iter().collect::<Vec<_>>(), [(&b"a"[..], Some(record)), (&b"b"[..], None)]);
        let cut = Changes::from_bytes(changes.as_bytes()[..6].to_vec());
        assert_eq!(cut.unwrap_err().kind(), ErrorKind::Corrupt);
    }
}
