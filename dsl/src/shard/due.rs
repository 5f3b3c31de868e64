//! The due times of a shard's keys, and what their changes mean for the time index.

use super::cache::AnyShard;
use super::table::Due;
use crate::Txid;
use crate::store::Codec;

/// Rows for the time index to gain or lose. Each is a time and then a key's MessagePack.
#[derive(Default)]
pub(crate) struct DueEdits {
    keys: Vec<u8>,
    edits: Vec<Edit>,
}

struct Edit {
    time: i64,
    /// The first bytes of the key, which settle most comparisons.
    head: u128,
    key: std::ops::Range<usize>,
    adds: bool,
}

impl DueEdits {
    pub fn push(&mut self, time: i64, key: &[u8], adds: bool) {
        let mut head = [0; 16];
        let length = key.len().min(head.len());
        head[..length].copy_from_slice(&key[..length]);
        let range = self.keys.len()..self.keys.len() + key.len();
        self.edits.push(Edit { time, head: u128::from_be_bytes(head), key: range, adds });
        self.keys.extend_from_slice(key);
    }

    /// Edits of one row keep their order.
    pub fn sort(&mut self) {
        let rest = |edit: &Edit| (&self.keys[edit.key.clone()], edit.key.start);
        self.edits.sort_unstable_by(|a, b| {
            (a.time, a.head).cmp(&(b.time, b.head)).then_with(|| rest(a).cmp(&rest(b)))
        });
    }

    /// The time, the key, and whether the row is added.
    #[inline]
    pub fn get(&self, index: usize) -> Option<(i64, &[u8], bool)> {
        self.edits.get(index).map(|edit| (edit.time, &self.keys[edit.key.clone()], edit.adds))
    }
}

impl AnyShard {
    pub(crate) fn keep_due_times(&mut self) {
        self.keeps_due_times = true;
    }

    pub(crate) fn due_time(&self, place: usize) -> Option<i64> {
        self.table.version(place).due.get()
    }

    /// Sets the due time of a key. One without a value has none.
    pub(crate) fn set_due(&mut self, place: usize, txid: Txid, due: Option<i64>) {
        let new = Due::new(due.filter(|_| self.has_value(place)));
        if new != self.table.version(place).due {
            self.touch(place, txid);
            self.table.version_mut(place).due = new;
        }
    }

    /// Has a key that was taken out of the index go back in, under the due time that the batch leaves it with.
    pub(crate) fn index_again(&mut self, place: usize, txid: Txid, edits: &mut DueEdits) {
        if self.is_changed(place, txid) {
            self.table.version_mut(place).unindexed = true;
        } else {
            self.edit_index(place, self.due_time(place), true, edits);
        }
    }

    /// The index holds each key under its due time or an earlier one, so putting a time off costs nothing until the
    /// earlier one comes.
    pub(super) fn note_due_change(&mut self, place: usize, old: Due, unindexed: bool, edits: &mut DueEdits) {
        let new = self.table.version(place).due;
        if !unindexed && (new < old || new == Due::NEVER) {
            self.edit_index(place, old.get(), false, edits);
        }
        if unindexed || new < old {
            self.edit_index(place, new.get(), true, edits);
        }
    }

    fn edit_index(&mut self, place: usize, time: Option<i64>, adds: bool, edits: &mut DueEdits) {
        let Some(time) = time else { return };
        self.scratch.clear();
        // A key that cannot be encoded is refused, and keeps no due time.
        if self.table.key(place).encode_as_key(Codec::MessagePack, &mut self.scratch).is_ok() {
            edits.push(time, &self.scratch, adds);
        }
    }

    /// Removes a key whose life has ended by `now`, unless this batch has written it.
    pub(crate) fn expire(&mut self, place: usize, txid: Txid, now: i64) {
        if self.due_time(place).is_some_and(|due| due <= now) && !self.is_changed(place, txid) {
            self.touch(place, txid);
            self.table.version_mut(place).due = Due::NEVER;
            self.table.restore(place, None);
            self.save(place, None);
        }
    }

    /// Gives every key that batch `txid` has written this due time.
    pub(crate) fn renew(&mut self, txid: Txid, due: i64) {
        for index in 0..self.changed().len() {
            let place = self.changed()[index] as usize;
            self.set_due(place, txid, Some(due));
            if let Some((_, saved)) = self.savepoints.as_mut().and_then(|saved| saved.get_mut(&place)) {
                *saved = Due::new(Some(due));
            }
        }
    }
}
