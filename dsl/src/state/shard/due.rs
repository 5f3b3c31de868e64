//! Finding the keys whose time has come, at a cost in proportion to their number.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

use super::{Due, Shard};
use crate::exec::{CHUNK, Step};
use crate::{Error, Key, Txid, Value};

/// Fewer stale entries than this are not worth a pass over the agenda.
const MIN_STALE: usize = 1024;

/// Holds every key that has a due time, under that time or an earlier one. So putting a time off costs nothing
/// until the earlier one comes.
pub(super) struct Agenda<K> {
    waiting: BinaryHeap<Appointment<K>>,
    /// Taken from `waiting`, latest first, and still to be looked at.
    ripe: Vec<K>,
    /// The keys that have stale entries in `waiting`, with the time of the entry that they need.
    superseded: hashbrown::HashMap<K, Option<i64>>,
    /// How many entries have gone stale since they were last dropped.
    stale: usize,
    /// The place of the ripe key that is being looked at. It is booked afterwards.
    visiting: Option<usize>,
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

impl<K: Key> Agenda<K> {
    fn new(waiting: BinaryHeap<Appointment<K>>, loaded: bool) -> Self {
        let superseded = hashbrown::HashMap::new();
        Self { waiting, ripe: Vec::new(), superseded, stale: 0, visiting: None, loaded }
    }

    fn book(&mut self, key: &K, due: Option<i64>) {
        self.waiting.extend(due.map(|due| Appointment(due, key.clone())));
        if let Some(needed) = self.superseded.get_mut(key) {
            *needed = due;
        }
    }

    /// Books a key whose entry is now too late, or not needed. Stale entries never outnumber the others for long.
    fn supersede(&mut self, key: &K, due: Option<i64>) {
        self.waiting.extend(due.map(|due| Appointment(due, key.clone())));
        self.superseded.insert(key.clone(), due);
        self.stale += 1;
        if self.stale > MIN_STALE.max(self.waiting.len() / 2) {
            self.waiting.retain(|appointment| !self.superseded.contains_key(&appointment.1));
            self.waiting
                .extend(self.superseded.drain().filter_map(|(key, due)| Some(Appointment(due?, key))));
            self.stale = 0;
        }
    }
}

impl<K: Key, V: Value> Shard<K, V> {
    /// Has the shard keep its keys' due times. Without this, stored ones are dropped.
    pub(crate) fn with_agenda(self) -> Self {
        Self { agenda: Some(Agenda::new(BinaryHeap::new(), false)), ..self }
    }

    /// Says that no key has a due time, so that the store need not be read for them.
    pub(crate) fn forgo_agenda(&mut self) {
        self.agenda = None;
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
        self.agenda = Some(Agenda::new(waiting, true));
        Ok(())
    }

    pub(crate) fn due(&self, place: usize) -> Option<i64> {
        self.entries[place].version.due.get()
    }

    /// Sets the due time of a key. One without a value has none.
    #[inline]
    pub(crate) fn set_due(&mut self, place: usize, txid: Txid, due: Option<i64>) {
        let old = self.entries[place].version.due;
        let new = Due::new(self.latest(place).and(due));
        if new != old {
            self.touch(place, txid).due = new;
            if new.0 < old.0 || new.get().is_none() {
                self.reschedule(place, old);
            }
        }
    }

    /// Makes a key due by `due` at the latest.
    #[inline]
    pub(crate) fn advance_due(&mut self, place: usize, txid: Txid, due: i64) {
        self.set_due(place, txid, Some(due.min(self.entries[place].version.due.0)));
    }

    /// Books a key anew, which was due at `old`.
    pub(super) fn reschedule(&mut self, place: usize, old: Due) {
        let Some(agenda) = self.agenda.as_mut().filter(|agenda| agenda.visiting != Some(place)) else {
            return;
        };
        let entry = &self.entries[place];
        match old.get() {
            Some(_) => agenda.supersede(&entry.key, entry.version.due.get()),
            None => agenda.book(&entry.key, entry.version.due.get()),
        }
    }

    /// No key is due before this.
    pub(crate) fn next_due(&self) -> Option<i64> {
        self.agenda.as_ref()?.waiting.peek().map(|appointment| appointment.0)
    }

    /// Shows `visit` some more of the keys that are due by `through`. It must set each one's next due time, which
    /// waits for the next round. That begins once this one is done.
    pub(crate) fn visit_due(
        &mut self,
        through: i64,
        mut visit: impl FnMut(&mut Self, usize) -> Result<(), Error>,
    ) -> Result<Step, Error> {
        self.visit_ripe(through, |shard, place| shard.due(place).map_or(Ok(()), |_| visit(shard, place)))
    }

    /// Removes some more of the keys that have expired by `now`.
    pub(crate) fn expire(&mut self, txid: Txid, now: i64) -> Result<Step, Error> {
        self.visit_ripe(now, |shard, place| {
            // A key that this batch has corrected, or that never had a time, gets one when the batch ends.
            let lives = shard.due(place).is_none() || shard.entries[place].version.txid == txid;
            shard.touch(place, txid).due = Due::new(None);
            if !lives {
                shard.remove(place, txid);
            }
            Ok(())
        })
    }

    /// Gives every key that batch `txid` has written this due time.
    pub(crate) fn renew(&mut self, txid: Txid, due: i64) {
        let Some(newest) = self.layers.len().checked_sub(1).filter(|_| self.open) else { return };
        for turn in 0..self.layers[newest].places.len() {
            let place = self.layers[newest].places[turn] as usize;
            self.set_due(place, txid, Some(due));
            if let Some((Some(_), saved)) = self.savepoints.as_mut().and_then(|saved| saved.get_mut(&place)) {
                *saved = Due::new(Some(due));
            }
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
        let keys = ripe.split_off(ripe.len().saturating_sub(CHUNK));
        let mut places = Vec::new();
        let step = if ripe.is_empty() { Step::Done } else { Step::More };
        self.locate(keys.into_iter(), &mut places)?;
        // A key whose time was brought forward is in the agenda twice.
        places.sort_unstable();
        places.dedup();
        for place in places.into_iter().map(|place| place as usize) {
            if self.latest(place).is_some() && self.due(place).is_none_or(|due| due <= through) {
                self.agenda.iter_mut().for_each(|agenda| agenda.visiting = Some(place));
                visit(self, place)?;
                self.agenda.iter_mut().for_each(|agenda| agenda.visiting = None);
            }
            self.reschedule(place, Due::new(None));
        }
        Ok(step)
    }
}
