//! Reading several sequences of changes, each ordered by hash and then key, as one.

use std::ops::{ControlFlow, Range, RangeInclusive};

use super::error::{Result, damaged};
use crate::store::{Changes, key_hash};

/// The key of the first change in `bytes`, and all of that change.
#[inline]
pub fn split_change(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = bytes;
    let (key, _) = Changes::read_one(&mut rest)?;
    Some((key, &bytes[..bytes.len() - rest.len()]))
}

/// Appends the next few encoded changes, or none at the end.
type Refill<'a> = Box<dyn FnMut(&mut Vec<u8>) -> Result<()> + 'a>;

pub struct Cursor<'a> {
    refill: Refill<'a>,
    buffer: Vec<u8>,
    current: Range<usize>,
    hash: u64,
    removes: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(refill: impl FnMut(&mut Vec<u8>) -> Result<()> + 'a) -> Self {
        Self { refill: Box::new(refill), buffer: Vec::new(), current: 0..0, hash: 0, removes: false }
    }

    /// Moves to the next change, if there is one.
    #[inline]
    fn advance(&mut self) -> Result<bool> {
        if self.current.end == self.buffer.len() {
            self.buffer.clear();
            self.current = 0..0;
            (self.refill)(&mut self.buffer)?;
            if self.buffer.is_empty() {
                return Ok(false);
            }
        }
        let mut rest = &self.buffer[self.current.end..];
        let (key, record) = Changes::read_one(&mut rest).ok_or_else(|| damaged("a change is cut short"))?;
        self.hash = key_hash(key);
        self.removes = record.is_none();
        self.current = self.current.end..self.buffer.len() - rest.len();
        Ok(true)
    }

    fn change(&self) -> &[u8] {
        &self.buffer[self.current.clone()]
    }

    fn key(&self) -> &[u8] {
        split_change(self.change()).unwrap_or_default().0
    }
}

/// Visits the newest change to each key whose hash is in range, in order. The cursors come newest first.
pub fn merge<'a>(
    cursors: impl Iterator<Item = Cursor<'a>>,
    hashes: RangeInclusive<u64>,
    with_removals: bool,
    mut visit: impl FnMut(u64, &[u8]) -> Result<ControlFlow<()>>,
) -> Result<()> {
    let mut live = Vec::new();
    for mut cursor in cursors {
        if cursor.advance()? {
            live.push(cursor);
        }
    }
    let mut tied = Vec::new();
    while let Some(hash) = live.iter().map(|cursor| cursor.hash).min().filter(|hash| hash <= hashes.end()) {
        tied.clear();
        tied.extend((0..live.len()).filter(|index| live[*index].hash == hash));
        if tied.len() > 1 {
            let key = tied.iter().map(|index| live[*index].key()).min();
            tied.retain(|index| Some(live[*index].key()) == key);
        }
        let newest = &live[tied[0]];
        if hash >= *hashes.start()
            && (with_removals || !newest.removes)
            && visit(hash, newest.change())?.is_break()
        {
            break;
        }
        for &index in tied.iter().rev() {
            if !live[index].advance()? {
                live.remove(index);
            }
        }
    }
    Ok(())
}
