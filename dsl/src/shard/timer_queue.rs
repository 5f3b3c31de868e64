//! The keys that wait for a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use smallvec::SmallVec;

use crate::tuples::CHUNK;

/// Fewer stale timers than this are not worth a pass over the queue.
const MIN_STALE: usize = 1024;

/// A key's MessagePack.
pub(super) type PackedKey = SmallVec<[u8; 22]>;

/// Holds every key that has a due time, under that time or an earlier one. So putting a time off costs nothing
/// until the earlier one comes.
#[derive(Default)]
pub(super) struct TimerQueue {
    waiting: BinaryHeap<Timer>,
    /// Taken from `waiting`, latest first, and still to be looked at.
    ripe: Vec<PackedKey>,
    /// The keys that have stale timers in `waiting`, with the time of the one that they need.
    superseded: hashbrown::HashMap<PackedKey, Option<i64>>,
    /// How many timers have gone stale since they were last dropped.
    stale: usize,
    /// The place of the ripe key that is being looked at. It is added again afterwards.
    pub visiting: Option<usize>,
    /// It has the due times that are in the store.
    pub loaded: bool,
}

struct Timer(Reverse<i64>, PackedKey);

impl Ord for Timer {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.cmp(&other.0)
    }
}

impl PartialOrd for Timer {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Timer {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for Timer {}

impl TimerQueue {
    pub fn add(&mut self, key: &[u8], due: Option<i64>) {
        self.waiting.extend(due.map(|due| Timer(Reverse(due), key.into())));
        if let Some(needed) = self.superseded.get_mut(key) {
            *needed = due;
        }
    }

    /// Adds a key whose timer is now too late, or not needed. Stale timers never outnumber the others for long.
    pub fn supersede(&mut self, key: &[u8], due: Option<i64>) {
        self.waiting.extend(due.map(|due| Timer(Reverse(due), key.into())));
        self.superseded.insert(key.into(), due);
        self.stale += 1;
        if self.stale > MIN_STALE.max(self.waiting.len() / 2) {
            self.waiting.retain(|timer| !self.superseded.contains_key(&timer.1));
            self.waiting
                .extend(self.superseded.drain().filter_map(|(key, due)| Some(Timer(Reverse(due?), key))));
            self.stale = 0;
        }
    }

    /// No key is due before this.
    pub fn next_due(&self) -> Option<i64> {
        self.waiting.peek().map(|timer| timer.0.0)
    }

    /// Some more of the keys that were due by `through` when this round began, and whether they are its last.
    pub fn take_ripe(&mut self, through: i64) -> (Vec<PackedKey>, bool) {
        if self.ripe.is_empty() {
            while self.next_due().is_some_and(|due| due <= through) {
                self.ripe.extend(self.waiting.pop().map(|timer| timer.1));
            }
            self.ripe.reverse();
        }
        let keys = self.ripe.split_off(self.ripe.len().saturating_sub(CHUNK));
        (keys, self.ripe.is_empty())
    }
}

#[cfg(test)]
mod tests {
    use super::{MIN_STALE, TimerQueue};

    #[test]
    fn cancelled_timers_leave_the_queue_and_the_others_stay() {
        let mut queue = TimerQueue::default();
        queue.add(b"kept", Some(5));
        for number in 0..100_000_u32 {
            queue.add(&number.to_be_bytes(), Some(1000));
            queue.supersede(&number.to_be_bytes(), None);
            assert!(queue.waiting.len() + queue.superseded.len() < 3 * MIN_STALE);
        }
        assert_eq!(queue.take_ripe(5), (vec![b"kept"[..].into()], true));
    }
}
