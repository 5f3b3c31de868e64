//! Finding the keys whose time has come, at a cost in proportion to their number.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::{Due, Shard};
use crate::exec::{CHUNK, Step};
use crate::{Error, Key, Txid, Value};

/// Holds every key that has a due time, under that time or an earlier one. So putting a time off costs nothing
/// until the earlier one comes.
pub(super) struct Agenda<K> {
    waiting: BinaryHeap<Appointment<K>>,
    /// Taken from `waiting`, latest first, and still to be looked at.
    ripe: Vec<K>,
    loaded: bool,
}

struct Appointment<K>(i64, K);

impl<K> Ord for Appointment<K> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.0.cmp(&self.0)
    }
}

impl<K> PartialOrd for Appointment<K> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<K> PartialEq for Appointment<K> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl<K> Eq for Appointment<K> {}

impl<K: Key, V: Value> Shard<K, V> {
    /// Has the shard keep its keys' due times. Without this, stored ones are dropped.
    pub(crate) fn with_agenda(self) -> Self {
        Self { agenda: Some(Agenda { waiting: BinaryHeap::new(), ripe: Vec::new(), loaded: false }), ..self }
    }

    /// Reads the due times from the store, once. With `undated`, a key that has none is due at once.
    pub(crate) fn load_agenda(&mut self, txid: Txid, undated: bool) -> Result<(), Error> {
        if self.agenda.as_ref().is_none_or(|agenda| agenda.loaded) {
            return Ok(());
        }
        let mut waiting = BinaryHeap::new();
        self.scan_dated(txid, &mut |key, _, due| {
            waiting.extend(due.or(undated.then_some(i64::MIN)).map(|due| Appointment(due, key.clone())));
        })?;
        self.agenda = Some(Agenda { waiting, ripe: Vec::new(), loaded: true });
        Ok(())
    }

    pub(crate) fn due(&self, place: usize) -> Option<i64> {
        self.entries[place].version.due.get()
    }

    /// Sets the due time of a key. One without a value has none.
    #[inline]
    pub(crate) fn set_due(&mut self, place: usize, txid: Txid, due: Option<i64>) {
        let (old, new) = (self.entries[place].version.due, Due::new(self.latest(place).and(due)));
        if new != old {
            self.touch(place, txid).due = new;
            if new.0 < old.0 {
                self.book(place);
            }
        }
    }

    pub(super) fn book(&mut self, place: usize) {
        let entry = &self.entries[place];
        if let (Some(agenda), Some(due)) = (&mut self.agenda, entry.version.due.get()) {
            agenda.waiting.push(Appointment(due, entry.key.clone()));
        }
    }

    /// No key is due before this.
    pub(crate) fn next_due(&self) -> Option<i64> {
        self.agenda.as_ref()?.waiting.peek().map(|appointment| appointment.0)
    }

    /// Shows `visit` some more of the keys that are due by `through`, each with its time, which is cleared. A time
    /// that `visit` sets waits for the next round, which begins once this one is done.
    pub(crate) fn visit_due(
        &mut self,
        txid: Txid,
        through: i64,
        mut visit: impl FnMut(&mut Self, usize, i64) -> Result<(), Error>,
    ) -> Result<Step, Error> {
        self.visit_ripe(through, |shard, place| {
            let Some(due) = shard.due(place) else { return Ok(()) };
            shard.set_due(place, txid, None);
            visit(shard, place, due)
        })
    }

    /// Removes some more of the keys that have expired by `now`.
    pub(crate) fn expire(&mut self, txid: Txid, now: i64) -> Result<Step, Error> {
        self.visit_ripe(now, |shard, place| {
            // A key that this batch has corrected, or that never had a time, gets one when the batch ends.
            let lives = shard.due(place).is_none() || shard.entries[place].version.txid == txid;
            let version = shard.touch(place, txid);
            version.due = Due::new(None);
            version.value.take_if(|_| !lives);
            Ok(())
        })
    }

    /// Gives every key that batch `txid` has written this due time.
    pub(crate) fn renew(&mut self, txid: Txid, due: i64) {
        let Some(newest) = self.layers.len().checked_sub(1).filter(|_| self.open) else { return };
        for turn in 0..self.layers[newest].places.len() {
            self.set_due(self.layers[newest].places[turn] as usize, txid, Some(due));
        }
    }

    fn visit_ripe(
        &mut self,
        through: i64,
        mut visit: impl FnMut(&mut Self, usize) -> Result<(), Error>,
    ) -> Result<Step, Error> {
        let Some(Agenda { waiting, ripe, .. }) = &mut self.agenda else { return Ok(Step::Done) };
        if ripe.is_empty() {
            while waiting.peek().is_some_and(|appointment| appointment.0 <= through) {
                ripe.extend(waiting.pop().map(|appointment| appointment.1));
            }
            ripe.reverse();
        }
        let (keys, mut places) = (ripe.split_off(ripe.len().saturating_sub(CHUNK)), Vec::new());
        let step = if ripe.is_empty() { Step::Done } else { Step::More };
        self.locate(keys.into_iter(), &mut places)?;
        // A key whose time was brought forward is in the agenda twice.
        places.sort_unstable();
        places.dedup();
        for place in places.into_iter().map(|place| place as usize) {
            if self.due(place).is_some_and(|due| due > through) {
                self.book(place);
            } else if self.latest(place).is_some() {
                visit(self, place)?;
            }
        }
        Ok(step)
    }
}
