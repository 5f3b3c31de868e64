//! Finding the keys whose time has come, at a cost in proportion to their number.

use super::cache::AnyShard;
use super::table::Due;
use super::timer_queue::TimerQueue;
use crate::store::Codec;
use crate::{Error, Txid};

impl AnyShard {
    /// Has the shard keep its keys' due times. Without this, stored ones are dropped.
    pub(crate) fn keep_due_times(&mut self) {
        self.timers = Some(TimerQueue::default());
    }

    /// Reads the due times from the store, once. With `undated`, a key that has none is due at once.
    pub(crate) fn load_due_times(&mut self, txid: Txid, undated: bool) -> Result<(), Error> {
        if self.timers.as_ref().is_none_or(|timers| timers.loaded) {
            return Ok(());
        }
        let mut timers = TimerQueue::default();
        let mut key = Vec::new();
        self.scan_table(txid, &mut |table, place, _, due| {
            key.clear();
            if table.key(place).encode_as_key(Codec::MessagePack, &mut key).is_ok() {
                timers.add(&key, due.or(undated.then_some(i64::MIN)));
            }
        })?;
        timers.loaded = true;
        self.timers = Some(timers);
        Ok(())
    }

    /// Sets the due time of a key. One without a value has none.
    pub(crate) fn set_due(&mut self, place: usize, txid: Txid, due: Option<i64>) {
        let old = self.table.version(place).due;
        let new = Due::new(due.filter(|_| self.has_value(place)));
        if new != old {
            self.touch(place, txid);
            self.table.version_mut(place).due = new;
            if new < old || new == Due::NEVER {
                self.reschedule(place, old);
            }
        }
    }

    /// Queues a key anew, which was due at `old`.
    pub(super) fn reschedule(&mut self, place: usize, old: Due) {
        let Some(timers) = self.timers.as_mut().filter(|timers| timers.visiting != Some(place)) else {
            return;
        };
        let due = self.table.version(place).due.get();
        self.scratch.clear();
        // A key that cannot be encoded is refused at the end of the batch.
        if due.or(old.get()).is_none()
            || self.table.key(place).encode_as_key(Codec::MessagePack, &mut self.scratch).is_err()
        {
            return;
        }
        match old.get() {
            Some(_) => timers.supersede(&self.scratch, due),
            None => timers.add(&self.scratch, due),
        }
    }

    /// No key is due before this.
    pub(crate) fn next_due(&self) -> Option<i64> {
        self.timers.as_ref()?.next_due()
    }

    /// The places of some more keys that may be due by `through`, and whether they are the last of this round. Each must
    /// go through [`begin_visit`](Self::begin_visit).
    pub(crate) fn ripe(&mut self, through: i64) -> Result<(Vec<u32>, bool), Error> {
        let Some(timers) = &mut self.timers else { return Ok((Vec::new(), true)) };
        let (keys, last) = timers.take_ripe(through);
        let mut places = self.locate_packed(&mut keys.iter().map(|key| &key[..]))?;
        // A key whose time was brought forward is in the queue twice.
        places.sort_unstable();
        places.dedup();
        Ok((places, last))
    }

    /// Whether a ripe key is really due. If so, the caller sets its next due time and calls
    /// [`end_visit`](Self::end_visit); that time waits for the next round.
    pub(crate) fn begin_visit(&mut self, place: usize, through: i64) -> bool {
        let is_due = self.table.version(place).due.get().is_some_and(|due| due <= through);
        match &mut self.timers {
            Some(timers) if is_due => timers.visiting = Some(place),
            _ => self.reschedule(place, Due::NEVER),
        }
        is_due
    }

    pub(crate) fn end_visit(&mut self, place: usize) {
        self.timers.iter_mut().for_each(|timers| timers.visiting = None);
        self.reschedule(place, Due::NEVER);
    }

    /// Removes some more of the keys that have expired by `now`. Returns whether that was all of them.
    pub(crate) fn expire(&mut self, txid: Txid, now: i64) -> Result<bool, Error> {
        let (places, last) = self.ripe(now)?;
        for place in places.into_iter().map(|place| place as usize) {
            let version = *self.table.version(place);
            // A key that never had a time, or that this batch has corrected, gets one when the batch ends.
            if version.due == Due::NEVER && self.has_value(place) {
                self.touch(place, txid);
            } else if self.begin_visit(place, now) {
                self.touch(place, txid);
                self.table.version_mut(place).due = Due::NEVER;
                if version.txid != txid {
                    self.table.restore(place, None);
                    self.save(place, None);
                }
                self.end_visit(place);
            }
        }
        Ok(last)
    }

    /// Gives every key that batch `txid` has written this due time.
    pub(crate) fn renew(&mut self, txid: Txid, due: i64) {
        let Some(newest) = self.layers.len().checked_sub(1).filter(|_| self.open) else { return };
        for index in 0..self.layers[newest].places.len() {
            let place = self.layers[newest].places[index] as usize;
            self.set_due(place, txid, Some(due));
            if let Some((_, saved)) = self.savepoints.as_mut().and_then(|saved| saved.get_mut(&place)) {
                *saved = Due::new(Some(due));
            }
        }
    }
}
