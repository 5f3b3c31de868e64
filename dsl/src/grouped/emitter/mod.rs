mod short_text;

use std::any::Any;
use std::fmt;

use short_text::{ShortText, ShortTexts};

use super::key_ref::KeyRef;
use super::numbered::{Numbered, Target, Then};
use crate::encoding::{COMPARED, require_same_bytes};
use crate::keys::KeyIndex;
use crate::{Error, Key, Text};

/// How many tuples are numbered before the target sees them.
pub(super) const ROWS: usize = 512;
/// The most keys that are remembered.
const MAX_KEYS: usize = 1 << 18;
/// So many keys fit the processor's cache.
const FEW_KEYS: usize = 8192;
/// For how many tuples keys go unremembered, once that has turned out not to pay.
const FIRST_PAUSE: usize = 16 * MAX_KEYS;

/// Where [`group_each`](crate::Stream::group_each) sends the keys and tuples that it makes.
//
// It replaces each key by its number in a dictionary that lasts from batch to batch. So the user's loop does at most one
// lookup and no call, and whatever follows works out a key's partial value and owner by index.
pub struct KeyedEmitter<K, T> {
    index: KeyIndex,
    /// Takes the place of `index` for keys that are short texts.
    short_texts: ShortTexts,
    /// Other keys that wait for their numbers, each with its row, so that the cache misses of their lookups overlap.
    deferred: Vec<(u32, K)>,
    hashes: Vec<u32>,
    list: Numbered<K, T>,
    policy: Policy,
    /// Whether the equal keys that were compared have had equal bytes.
    compared: Result<(), Error>,
    scratch: Vec<u8>,
    target: Box<dyn Target<K, T>>,
}

/// Decides when keys are forgotten, and when they are not looked up at all.
struct Policy {
    /// Tuples since the dictionary was last emptied.
    seen: usize,
    /// The number of keys at which to think again.
    review_at: usize,
    /// Tuples for which lookups stay off.
    paused: usize,
    next_pause: usize,
}

impl Policy {
    /// Hears of some rows, of which `old` counts those with a number below a bound. Returns whether to forget the keys.
    fn learn(&mut self, keys: usize, rows: usize, combined: bool, old: &dyn Fn(u32) -> usize) -> bool {
        if self.paused > 0 {
            self.paused = self.paused.saturating_sub(rows);
            return true;
        }
        self.seen += rows;
        if keys < self.review_at {
            return false;
        }
        let repeat = self.seen >= 2 * keys;
        // Keys that come for a while and then never again, such as sessions, would only crowd the cache.
        let drift = repeat && 32 * old(keys as u32 / 2) < rows;
        if !drift && combined && keys < MAX_KEYS {
            self.review_at *= 2;
            return false;
        }
        // Where little is combined, a lookup among many keys costs more than it saves.
        if drift || repeat && combined {
            self.next_pause = FIRST_PAUSE;
        } else {
            self.paused = self.next_pause;
            self.next_pause = (2 * self.next_pause).min(16 * FIRST_PAUSE);
        }
        self.seen = 0;
        self.review_at = FEW_KEYS;
        true
    }
}

/// The compiler settles this for each type of key.
#[inline(always)]
fn as_text<K: 'static>(key: &K) -> Option<&str> {
    let key: &dyn Any = key;
    match key.downcast_ref::<Text>() {
        Some(text) => Some(text),
        None => key.downcast_ref::<String>().map(String::as_str),
    }
}

impl<K: Key, T> KeyedEmitter<K, T> {
    pub(super) fn new(target: Box<dyn Target<K, T>>) -> Self {
        Self {
            index: KeyIndex::default(),
            short_texts: ShortTexts::default(),
            deferred: Vec::new(),
            hashes: Vec::new(),
            list: Numbered::default(),
            policy: Policy { seen: 0, review_at: FEW_KEYS, paused: 0, next_pause: FIRST_PAUSE },
            compared: Ok(()),
            scratch: Vec::new(),
            target,
        }
    }

    /// Sends a tuple on under a borrowed key, such as a `&str` for a [`Text`](crate::Text).
    #[inline(always)]
    pub fn emit<Q: KeyRef<Owned = K> + ?Sized>(&mut self, key: &Q, tuple: T) {
        let number = match key.as_text().and_then(ShortText::of) {
            Some(short) if !self.list.unshared => self.number_later(short),
            _ => self.number_of_borrowed(key),
        };
        self.push(number, tuple);
    }

    /// Sends a tuple on under a key that is already made.
    #[inline(always)]
    pub fn emit_owned(&mut self, key: K, tuple: T) {
        let number = if self.list.unshared {
            self.add(key)
        } else if size_of::<K>() == 0 && !self.list.keys.is_empty() {
            0
        } else if let Some(short) = as_text(&key).and_then(ShortText::of) {
            self.number_later(short)
        } else if self.list.keys.len() > FEW_KEYS {
            self.hashes.push(self.index.hash(&key));
            self.deferred.push((self.list.rows.len() as u32, key));
            0
        } else {
            self.number_of(self.index.hash(&key), key, self.list.rows.len())
        };
        self.push(number, tuple);
    }

    #[inline(never)]
    fn number_of_borrowed<Q: KeyRef<Owned = K> + ?Sized>(&mut self, key: &Q) -> usize {
        if self.list.unshared {
            return self.add(key.to_key());
        }
        let found = self.index.find(self.index.hash(key), |number| key.matches(&self.list.keys[number]));
        found.unwrap_or_else(|| {
            let key = key.to_key();
            self.number_of(self.index.hash(&key), key, self.list.rows.len())
        })
    }

    #[inline(always)]
    fn number_of(&mut self, hash: u32, key: K, row: usize) -> usize {
        match self.index.find(hash, |number| self.list.keys[number] == key) {
            Some(number) if row >= COMPARED => number,
            found => self.add_or_compare(hash, key, found),
        }
    }

    #[inline(never)]
    fn add_or_compare(&mut self, hash: u32, key: K, found: Option<usize>) -> usize {
        let Some(number) = found else {
            self.index.insert(hash, self.list.keys.len());
            return self.add(key);
        };
        if self.compared.is_ok() && as_text(&key).is_none() {
            self.compared = require_same_bytes(&self.list.keys[number], &key, &mut self.scratch);
        }
        number
    }

    /// Gives a stand-in for the next row's number.
    #[inline(always)]
    fn number_later(&mut self, short: ShortText) -> usize {
        self.short_texts.defer(short, self.list.rows.len());
        0
    }

    #[inline]
    fn add(&mut self, key: K) -> usize {
        self.list.keys.push(key);
        self.list.keys.len() - 1
    }

    #[inline(always)]
    fn push(&mut self, number: usize, tuple: T) {
        self.list.rows.push((number as u32, tuple));
        if self.list.rows.len() == ROWS {
            self.hand_over(Then::More);
        }
    }

    fn number_deferred(&mut self) {
        let Numbered { keys, rows, .. } = &mut self.list;
        let keys: &mut dyn Any = keys;
        if let Some(keys) = keys.downcast_mut::<Vec<Text>>() {
            self.short_texts.number_deferred(keys, |row, number| rows[row].0 = number);
        } else if let Some(keys) = keys.downcast_mut::<Vec<String>>() {
            self.short_texts.number_deferred(keys, |row, number| rows[row].0 = number);
        }
        self.index.warm_keys(&self.hashes, |number| &self.list.keys[number]);
        let mut deferred = std::mem::take(&mut self.deferred);
        let mut index = 0;
        for (row, key) in deferred.drain(..) {
            self.list.rows[row as usize].0 = self.number_of(self.hashes[index], key, row as usize) as u32;
            index += 1;
        }
        self.deferred = deferred;
        self.hashes.clear();
    }

    #[inline(never)]
    fn hand_over(&mut self, then: Then) {
        self.number_deferred();
        let Numbered { keys, rows, combined, .. } = &self.list;
        let old = &|bound| rows.iter().filter(|row| row.0 < bound).count();
        let forget = if rows.len() == ROWS {
            self.policy.learn(keys.len(), ROWS, *combined, old)
        } else {
            self.list.unshared
        };
        self.list.then = if forget { Then::Forget } else { then };
        self.target.take(&mut self.list);
        if forget {
            self.list.keys.clear();
            if !self.list.unshared {
                self.index.clear();
                self.short_texts.clear();
            }
            self.list.unshared = self.policy.paused > 0;
            if then == Then::EndOfBatch {
                self.list.then = then;
                self.target.take(&mut self.list);
            }
        }
    }

    /// Ends the batch.
    pub(super) fn finish(&mut self) -> Result<(), Error> {
        self.hand_over(Then::EndOfBatch);
        std::mem::replace(&mut self.compared, Ok(()))
    }
}

impl<K, T> fmt::Debug for KeyedEmitter<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedEmitter").field("keys", &self.list.keys.len()).finish_non_exhaustive()
    }
}
