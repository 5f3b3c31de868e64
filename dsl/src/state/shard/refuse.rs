//! Setting aside what the store would refuse.
//!
//! A refused record goes back to what it was before the batch. That would undo the closing of a window or the firing
//! of a timer, which would then happen twice. So an operator [checks](Shard::check) a record before it emits from it,
//! and then sets a *savepoint*, beyond which the record is never taken back.
//!
//! All of this is needed only if the job goes on after a refusal, that is, if it reads the rejected stream.

use super::{Due, NO_PRIOR, Shard};
use crate::{Key, Txid, Value};

/// By place, for the open batch.
pub(super) type Savepoints<V> = hashbrown::HashMap<usize, (Option<V>, Due)>;

impl<K: Key, V: Value> Shard<K, V> {
    /// Says that the job goes on after a refusal.
    pub(crate) fn expect_refusals(&mut self) {
        if self.binding.map.is_some() {
            self.savepoints.get_or_insert_default();
        }
    }

    /// Whether a record that batch `txid` has changed may yet be taken back.
    #[inline]
    fn is_unsettled(&self, place: usize, txid: Txid) -> bool {
        let version = &self.entries[place].version;
        self.savepoints.is_some() && version.txid == txid && version.prior != NO_PRIOR
    }

    /// Takes the record back, and says why, if the store would refuse it.
    #[inline]
    pub(crate) fn check(&mut self, place: usize, txid: Txid) -> anyhow::Result<()> {
        if !self.is_unsettled(place, txid) {
            return Ok(());
        }
        self.try_encode(place).inspect_err(|_| self.take_back(place))
    }

    /// Like [`check`](Self::check) for a list, but takes back only the items that are at fault. Each gives way to the
    /// items from before the batch that it `replaces`.
    pub(crate) fn check_items<T: Clone>(
        &mut self,
        place: usize,
        txid: Txid,
        replaces: impl Fn(&T, &T) -> bool,
    ) -> anyhow::Result<()>
    where
        V: AsRef<[T]> + From<Vec<T>>,
    {
        if !self.is_unsettled(place, txid) {
            return Ok(());
        }
        let Err(cause) = self.try_encode(place) else { return Ok(()) };
        let items = self.entries[place].version.value.take();
        let mut kept = Vec::new();
        self.take_back(place);
        let before = self.entries[place].version.value.take();
        for item in items.iter().flat_map(V::as_ref) {
            self.entries[place].version.value = Some(vec![item.clone()].into());
            if self.try_encode(place).is_ok() {
                kept.push(item.clone());
            } else {
                kept.extend(before.iter().flat_map(V::as_ref).filter(|old| replaces(item, old)).cloned());
            }
        }
        self.entries[place].version.value = Some(kept.into());
        if self.try_encode(place).is_err() {
            self.entries[place].version.value = before;
        }
        Err(cause)
    }

    /// Makes the record as it is now a savepoint.
    #[inline]
    pub(crate) fn save(&mut self, place: usize) {
        self.save_as(place, |value, due| (value.cloned(), due));
    }

    /// Sets a savepoint that is made from the record's value and due time.
    #[inline]
    pub(crate) fn save_as(
        &mut self,
        place: usize,
        make: impl FnOnce(Option<&V>, Option<i64>) -> (Option<V>, Option<i64>),
    ) {
        if let Some(savepoints) = &mut self.savepoints {
            let version = &self.entries[place].version;
            let (value, due) = make(version.value.as_ref(), version.due.get());
            let due = Due::new(value.as_ref().and(due));
            savepoints.insert(place, (value, due));
        }
    }

    /// Goes back to the savepoint, if there is one that the store takes. Returns whether it did.
    pub(super) fn restore_savepoint(&mut self, place: usize) -> bool {
        let Some((value, due)) = self.savepoints.as_ref().and_then(|saved| saved.get(&place)).cloned() else {
            return false;
        };
        self.replace(place, value, due);
        self.try_encode(place).is_ok()
    }

    #[cold]
    fn take_back(&mut self, place: usize) {
        if !self.restore_savepoint(place) {
            let prior = self.entries[place].version.prior as usize;
            let before = self.layers[self.layers.len() - 1].replaced[prior].clone();
            self.replace(place, before.value, before.due);
        }
    }

    fn replace(&mut self, place: usize, value: Option<V>, due: Due) {
        let version = &mut self.entries[place].version;
        version.value = value;
        let old = std::mem::replace(&mut version.due, due);
        self.reschedule(place, old);
    }

    fn try_encode(&mut self, place: usize) -> anyhow::Result<()> {
        if self.latest(place).is_none() { Ok(()) } else { self.encode_record(place, true).map(drop) }
    }
}
