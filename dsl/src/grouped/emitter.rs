use std::fmt;

use super::KeyRef;
use crate::exec::{KeyIndex, Operator, Step};
use crate::{Error, Key};

/// How many tuples are numbered before the target sees them.
const ROWS: usize = 512;
/// The most keys that are remembered.
const MAX_KEYS: usize = 1 << 18;
/// For how many tuples keys go unremembered, after most have turned out to be new.
const FIRST_PAUSE: usize = 16 * MAX_KEYS;

/// Where [`group_each`](crate::Stream::group_each) sends the keys and tuples that it makes.
//
// It replaces each key by its number in a dictionary that lasts from batch to batch. So the user's loop does one
// lookup and no call, and whatever follows works out a key's partial value and owner by index.
pub struct KeyedEmitter<K, T> {
    index: KeyIndex,
    keys: Vec<K>,
    rows: Vec<(u32, T)>,
    /// Tuples since the dictionary was last emptied.
    seen: usize,
    /// Tuples for which lookups stay off.
    paused: usize,
    next_pause: usize,
    target: Box<dyn Target<K, T>>,
}

/// Takes tuples whose keys are given as numbers.
pub(super) trait Target<K, T> {
    /// Empties `rows`.
    fn take(&mut self, keys: &[K], rows: &mut Vec<(u32, T)>);

    /// Passes on what it holds for the keys. With `forget`, their numbers are about to be used for others.
    fn release(&mut self, keys: &[K], forget: bool);

    /// The batch is over.
    fn flush(&mut self);
}

impl<K: Key, T> KeyedEmitter<K, T> {
    pub(super) fn new(target: Box<dyn Target<K, T>>) -> Self {
        let (index, keys, rows) = (KeyIndex::default(), Vec::new(), Vec::new());
        Self { index, keys, rows, seen: 0, paused: 0, next_pause: FIRST_PAUSE, target }
    }

    /// Sends a tuple on under a borrowed key, such as a `&str` for a [`Text`](crate::Text).
    #[inline]
    pub fn emit<Q: KeyRef<Owned = K> + ?Sized>(&mut self, key: &Q, tuple: T) {
        let number = self.number_of(
            key,
            |key, known| key.matches(known),
            |key| key.to_key(),
            |index, key| index.hash(*key),
        );
        self.push(number, tuple);
    }

    /// Sends a tuple on under a key that is already made.
    #[inline]
    pub fn emit_owned(&mut self, key: K, tuple: T) {
        let number = self.number_of(key, K::eq, |key| key, |index, key| index.hash(key));
        self.push(number, tuple);
    }

    #[inline]
    fn number_of<Q>(
        &mut self,
        key: Q,
        matches: impl Fn(&Q, &K) -> bool,
        own: impl FnOnce(Q) -> K,
        hash: impl FnOnce(&KeyIndex, &Q) -> u32,
    ) -> usize {
        if self.paused == 0 {
            let hash = hash(&self.index, &key);
            if let Some(number) = self.index.find(hash, |number| matches(&key, &self.keys[number])) {
                return number;
            }
            self.index.insert(hash, self.keys.len());
        }
        self.keys.push(own(key));
        self.keys.len() - 1
    }

    #[inline]
    fn push(&mut self, number: usize, tuple: T) {
        self.rows.push((number as u32, tuple));
        if self.rows.len() == ROWS {
            self.hand_over();
        }
    }

    #[inline(never)]
    fn hand_over(&mut self) {
        let rows = self.rows.len();
        self.target.take(&self.keys, &mut self.rows);
        if self.paused > 0 {
            self.paused = self.paused.saturating_sub(rows);
            return self.forget();
        }
        self.seen += rows;
        if self.keys.len() >= MAX_KEYS {
            // Where most keys are new, looking them up costs more than combining saves.
            if self.seen < 2 * MAX_KEYS {
                self.paused = self.next_pause;
                self.next_pause = (2 * self.next_pause).min(16 * FIRST_PAUSE);
            } else {
                self.next_pause = FIRST_PAUSE;
            }
            self.index.clear();
            self.forget();
        }
    }

    fn forget(&mut self) {
        self.target.release(&self.keys, true);
        self.keys.clear();
        self.seen = 0;
    }
}

impl<K: Key, T> Operator for KeyedEmitter<K, T> {
    fn drain(&mut self) -> Result<Step, Error> {
        self.hand_over();
        self.target.release(&self.keys, false);
        self.target.flush();
        Ok(Step::Done)
    }
}

impl<K, T> fmt::Debug for KeyedEmitter<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedEmitter").field("keys", &self.keys.len()).finish_non_exhaustive()
    }
}
