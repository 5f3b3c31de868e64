//! The rows of tuples that wait in a state. Their layout is part of the stored format.

use std::ops::Range;

use leister_core::time::Timestamp;
use smallvec::SmallVec;

use crate::encoding::Encode;
use crate::rows::{Tree, damaged, read_time, time_key};
use crate::state::show_packed;
use crate::store::Codec;
use crate::{Error, Key};

/// A part of a key's rows, in the order of time. Each row's key is this byte, a time, and perhaps more.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Timeline(pub u8);

pub(super) type RowKey = SmallVec<[u8; 24]>;

impl Timeline {
    /// Before the rows of this time, and after those of earlier ones.
    #[inline]
    pub fn key(self, time: i64) -> RowKey {
        let mut key = [self.0; 24];
        key[1..9].copy_from_slice(&time_key(time));
        RowKey::from_buf_and_len(key, 9)
    }

    /// Adds a row after all others of its time. The inner error says why it could never be stored.
    pub fn push(
        self,
        tree: &mut Tree<'_>,
        time: i64,
        value: anyhow::Result<&[u8]>,
    ) -> Result<anyhow::Result<()>, Error> {
        self.push_ordered(tree, time, &[], value)
    }

    /// The same, but rows of one time go by `order` first.
    pub fn push_ordered(
        self,
        tree: &mut Tree<'_>,
        time: i64,
        order: &[u8],
        value: anyhow::Result<&[u8]>,
    ) -> Result<anyhow::Result<()>, Error> {
        let mut key = self.key(time);
        if !order.is_empty() {
            key.extend_from_slice(order);
        }
        let value = match value.and_then(|value| tree.check(&key, value).map(|()| value)) {
            Ok(value) => value,
            Err(cause) => return Ok(Err(cause)),
        };
        let number = tree.next_number();
        let digits = &number.to_be_bytes()[number.leading_zeros() as usize / 8..];
        key.push(digits.len() as u8);
        digits.iter().for_each(|&digit| key.push(digit));
        tree.insert(&key, value).map(|_| Ok(()))
    }

    pub fn ranks(self, tree: &mut Tree<'_>, times: Range<i64>) -> Result<Range<u64>, Error> {
        tree.ranks(&self.key(times.start), &self.key(times.end))
    }

    /// The time of the first row from `from` on.
    pub fn first(self, tree: &mut Tree<'_>, from: i64) -> Result<Option<i64>, Error> {
        tree.first(&self.key(from), |key| read_time(key.strip_prefix(&[self.0])?))
    }
}

pub(super) fn time_of(key: &[u8]) -> Result<i64, Error> {
    key.get(1..).and_then(read_time).ok_or_else(damaged)
}

/// A row that holds nothing but a tuple, as text.
pub(super) fn show_waiting(key: &[u8], tuple: &[u8]) -> String {
    format!("at {}: {}", Timestamp::from_millis(time_of(key).unwrap_or_default()), show_packed(tuple))
}

/// Cuts some ranks down to a budget, and takes them from it. Returns whether any had to go.
pub(super) fn within_budget(ranks: &mut Range<u64>, budget: &mut usize) -> bool {
    let wanted = ranks.end - ranks.start;
    let granted = wanted.min(*budget as u64);
    *budget -= granted as usize;
    ranks.end = ranks.start + granted;
    granted < wanted
}

/// A stored key's MessagePack.
pub(super) fn repack_key<K: Key>(codec: Codec, key: &[u8]) -> anyhow::Result<Vec<u8>> {
    (&codec.decode::<K>(key)? as &dyn Encode).key_bytes(Codec::MessagePack)
}
