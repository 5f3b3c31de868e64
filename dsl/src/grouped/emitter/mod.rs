mod short_text;

use std::any::Any;
use std::fmt;

use short_text::{ShortText, ShortTexts};

use super::key_ref::KeyRef;
use crate::encoding::{COMPARED, require_same_bytes};
use crate::keys::KeyIndex;
use crate::{Error, Key, Text};

/// How many tuples are numbered before the target sees them.
const ROWS: usize = 512;
/// The most keys that are remembered.
const MAX_KEYS: usize = 1 << 18;
/// Fewer keys than this are not worth forgetting early.
const MIN_FORGOTTEN: usize = 4096;
/// For how many tuples keys go unremembered, after most have turned out to be new.
const FIRST_PAUSE: usize = 16 * MAX_KEYS;

/// Where [`group_each`](crate::Stream::group_each) sends the keys and tuples that it makes.
//
// It replaces each key by its number in a dictionary that lasts from batch to batch. So the user's loop does at most one
// lookup and no call, and whatever follows works out a key's partial value and owner by index.
pub struct KeyedEmitter<K, T> {
    index: KeyIndex,
    /// Takes the place of `index` for keys that are short texts.
    short_texts: ShortTexts,
    keys: Vec<K>,
    rows: Vec<(u32, T)>,
    /// Tuples since the dictionary was last emptied.
    seen: usize,
    /// Tuples for which lookups stay off.
    paused: usize,
    next_pause: usize,
    generation: i64,
    /// Whether the equal keys that were compared have had equal bytes.
    compared: Result<(), Error>,
    scratch: Vec<u8>,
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
        let index = KeyIndex::default();
        let keys = Vec::new();
        let rows = Vec::new();
        Self {
            index,
            short_texts: ShortTexts::default(),
            keys,
            rows,
            seen: 0,
            paused: 0,
            next_pause: FIRST_PAUSE,
            generation: i64::MIN,
            compared: Ok(()),
            scratch: Vec::new(),
            target,
        }
    }

    /// Sends a tuple on under a borrowed key, such as a `&str` for a [`Text`](crate::Text).
    #[inline]
    pub fn emit<Q: KeyRef<Owned = K> + ?Sized>(&mut self, key: &Q, tuple: T) {
        let number = match key.as_text() {
            _ if self.paused > 0 => self.add(key.to_key()),
            Some(text) if let Some(short) = ShortText::of(text) => self.number_later(short),
            _ => {
                let found = self.index.find(self.index.hash(key), |number| key.matches(&self.keys[number]));
                found.unwrap_or_else(|| self.number_of(key.to_key()))
            }
        };
        self.push(number, tuple);
    }

    /// Sends a tuple on under a key that is already made.
    #[inline]
    pub fn emit_owned(&mut self, key: K, tuple: T) {
        let number = if self.paused > 0 { self.add(key) } else { self.number_of(key) };
        self.push(number, tuple);
    }

    #[inline]
    fn number_of(&mut self, key: K) -> usize {
        // The compiler settles this test for each type of key.
        if let Some(short) = (&key as &dyn Any).downcast_ref::<Text>().and_then(|text| ShortText::of(text)) {
            return self.number_later(short);
        }
        let hash = self.index.hash(&key);
        let Some(number) = self.index.find(hash, |number| self.keys[number] == key) else {
            self.index.insert(hash, self.keys.len());
            return self.add(key);
        };
        if self.rows.len() < COMPARED && self.compared.is_ok() {
            self.compared = require_same_bytes(&self.keys[number], &key, &mut self.scratch);
        }
        number
    }

    /// Gives a stand-in for the next row's number.
    #[inline]
    fn number_later(&mut self, short: ShortText) -> usize {
        self.short_texts.defer(short, self.rows.len());
        0
    }

    #[inline]
    fn add(&mut self, key: K) -> usize {
        self.keys.push(key);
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
        if let Some(keys) = (&mut self.keys as &mut dyn Any).downcast_mut::<Vec<Text>>() {
            self.short_texts.number_deferred(keys, |row, number| self.rows[row].0 = number);
        }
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
            self.forget();
        }
    }

    fn forget(&mut self) {
        if self.seen > 0 {
            self.index.clear();
            self.short_texts.clear();
        }
        self.target.release(&self.keys, true);
        self.keys.clear();
        self.seen = 0;
    }
}

impl<K: Key, T> KeyedEmitter<K, T> {
    /// Says that keys of this generation are coming. Those of earlier ones will get few more tuples, and without them
    /// the dictionary stays in the processor's cache.
    pub(crate) fn enter_generation(&mut self, generation: i64) {
        if generation > self.generation {
            self.generation = generation;
            if self.keys.len() >= MIN_FORGOTTEN {
                self.hand_over();
                self.forget();
            }
        }
    }

    /// Ends the batch.
    pub(super) fn finish(&mut self) -> Result<(), Error> {
        self.hand_over();
        self.target.release(&self.keys, false);
        self.target.flush();
        std::mem::replace(&mut self.compared, Ok(()))
    }
}

impl<K, T> fmt::Debug for KeyedEmitter<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedEmitter").field("keys", &self.keys.len()).finish_non_exhaustive()
    }
}
