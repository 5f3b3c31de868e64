//! Setting aside what the store would refuse.
//!
//! A refused record goes back to what it was before the batch. That would undo the closing of a window or the firing
//! of a timer, which would then happen twice. So an operator checks a record before it emits from it, and then sets a
//! *savepoint*, beyond which the record is never taken back.
//!
//! All of this is needed only if the job goes on after a refusal, that is, if it reads the rejected stream.

use super::cache::AnyShard;
use super::table::{At, Due};
use crate::Txid;

impl AnyShard {
    /// Says that the job goes on after a refusal.
    pub(crate) fn expect_refusals(&mut self) {
        if self.binding.map.is_some() {
            self.savepoints.get_or_insert_default();
        }
    }

    #[inline]
    pub(crate) fn expects_refusals(&self) -> bool {
        self.savepoints.is_some()
    }

    /// Says why the store would refuse a record that batch `txid` has changed.
    fn verify(&mut self, place: usize, txid: Txid) -> anyhow::Result<()> {
        let is_unsettled = self.expects_refusals() && self.is_changed(place, txid);
        if is_unsettled && self.has_value(place) { self.encode_record(place, true).map(drop) } else { Ok(()) }
    }

    /// Takes the record back, and says why, if the store would refuse it.
    #[inline]
    pub(crate) fn check(&mut self, place: usize, txid: Txid) -> anyhow::Result<()> {
        if self.expects_refusals() {
            self.verify(place, txid).inspect_err(|_| self.take_back(place))
        } else {
            Ok(())
        }
    }

    /// Makes the record's value, with this due time, a savepoint.
    #[inline]
    pub(crate) fn save(&mut self, place: usize, due: Option<i64>) {
        if let Some(savepoints) = &mut self.savepoints {
            let next = savepoints.len();
            let (index, saved) = savepoints.entry(place).or_insert((next, Due::NEVER));
            *saved = Due::new(due);
            self.table.save(place, *index);
        }
    }

    /// Goes back to the savepoint, if there is one that the store takes. Returns whether it did.
    pub(super) fn restore_savepoint(&mut self, place: usize) -> bool {
        let Some(&(index, due)) = self.savepoints.as_ref().and_then(|saved| saved.get(&place)) else {
            return false;
        };
        self.replace(place, At::Saved(index), due);
        !self.has_value(place) || self.encode_record(place, true).is_ok()
    }

    #[cold]
    fn take_back(&mut self, place: usize) {
        if !self.restore_savepoint(place) {
            let newest = self.layers.len() - 1;
            let prior = self.table.version(place).prior as usize;
            self.replace(place, At::Replaced(newest, prior), self.layers[newest].replaced[prior].due);
        }
    }

    fn replace(&mut self, place: usize, value: At, due: Due) {
        self.table.restore(place, Some(value));
        let due = if self.has_value(place) { due } else { Due::NEVER };
        self.table.version_mut(place).due = due;
    }
}
