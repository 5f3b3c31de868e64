mod policy;
mod short_text;

use std::any::Any;
use std::fmt;

use policy::{FEW_KEYS, Policy};
use short_text::{ShortText, ShortTexts};

use super::key_ref::KeyRef;
use super::numbered::{Numbered, Target, Then};
use crate::encoding::{COMPARED, require_same_bytes};
use crate::keys::KeyIndex;
use crate::tuples::list_length;
use crate::{Error, Key, Text};

/// Of so many tuples, the first few have their keys compared byte for byte.
const COMPARED_AMONG: usize = 1024;

/// Where [`group_each`](crate::Stream::group_each) sends the keys and tuples that it makes.
//
// It replaces each key by its number in a dictionary that lasts from batch to batch. So the user's loop does at most one
// lookup and no call, and whatever follows works out a key's partial value and owner by index.
pub struct KeyedEmitter<K, T> {
    index: KeyIndex,
    /// Takes the place of `index` for keys that are short texts.
    short_texts: ShortTexts,
    /// The other rows that wait for their numbers, so that the cache misses of their lookups overlap.
    waiting: Vec<u32>,
    /// Their keys' hashes, and those keys unless the tuples hold them.
    hashes: Vec<u32>,
    waiting_keys: Vec<K>,
    list: Numbered<K, T>,
    policy: Policy,
    since_compared: usize,
    /// Whether the equal keys that were compared have had equal bytes.
    compared: Result<(), Error>,
    scratch: Vec<u8>,
    target: Box<dyn Target<K, T>>,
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
            waiting: Vec::new(),
            waiting_keys: Vec::new(),
            hashes: Vec::new(),
            list: Numbered::default(),
            policy: Policy::new(),
            since_compared: 0,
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
        let number = self.number_of_owned(key);
        self.push(number, tuple);
    }

    /// Sends a whole list on, without moving its tuples. The emitter must get no tuples in another way.
    #[inline(always)]
    pub(super) fn emit_list(&mut self, tuples: &mut Vec<T>, key: impl Fn(&T) -> K) {
        for tuple in &*tuples {
            let number = self.number_of_owned(key(tuple));
            self.list.numbers.push(number as u32);
        }
        std::mem::swap(&mut self.list.tuples, tuples);
        self.hand_over(Then::More);
    }

    #[inline(always)]
    fn number_of_owned(&mut self, key: K) -> usize {
        if self.list.unshared {
            self.add(key)
        } else if size_of::<K>() == 0 && !self.list.keys.is_empty() {
            0
        } else if let Some(short) = as_text(&key).and_then(ShortText::of) {
            self.number_later(short)
        } else if self.list.keys.len() > FEW_KEYS {
            self.hashes.push(self.index.hash(&key));
            self.waiting.push(self.list.numbers.len() as u32);
            self.waiting_keys.push(key);
            0
        } else {
            self.number_of(self.index.hash(&key), &key, self.list.numbers.len())
        }
    }

    #[inline(never)]
    fn number_of_borrowed<Q: KeyRef<Owned = K> + ?Sized>(&mut self, key: &Q) -> usize {
        if self.list.unshared {
            return self.add(key.to_key());
        }
        let found = self.index.find(self.index.hash(key), |number| key.matches(&self.list.keys[number]));
        found.unwrap_or_else(|| self.number_of_owned(key.to_key()))
    }

    #[inline(always)]
    fn number_of(&mut self, hash: u32, key: &K, row: usize) -> usize {
        match self.index.find(hash, |number| self.list.keys[number] == *key) {
            Some(number) if self.since_compared + row >= COMPARED => number,
            found => self.add_or_compare(hash, key, found),
        }
    }

    #[inline(never)]
    fn add_or_compare(&mut self, hash: u32, key: &K, found: Option<usize>) -> usize {
        let Some(number) = found else {
            self.index.insert(hash, self.list.keys.len());
            return self.add(key.clone());
        };
        if self.compared.is_ok() && as_text(key).is_none() {
            self.compared = require_same_bytes(&self.list.keys[number], key, &mut self.scratch);
        }
        number
    }

    /// Gives a stand-in for the next row's number.
    #[inline(always)]
    fn number_later(&mut self, short: ShortText) -> usize {
        self.short_texts.defer(short, self.list.numbers.len());
        0
    }

    #[inline]
    fn add(&mut self, key: K) -> usize {
        self.list.keys.push(key);
        self.list.keys.len() - 1
    }

    #[inline(always)]
    fn push(&mut self, number: usize, tuple: T) {
        self.list.numbers.push(number as u32);
        self.list.tuples.push(tuple);
        if self.list.tuples.len() >= list_length::<T>() {
            self.hand_over(Then::More);
        }
    }

    /// Numbers the rows that wait. `key` gives each one's key by its index among them, and by its row.
    #[inline(always)]
    fn number_waiting<'k>(&mut self, key: impl Fn(usize, usize) -> &'k K) {
        if self.list.keys.len() > FEW_KEYS {
            self.index.warm_keys(&self.hashes, |number| &self.list.keys[number]);
        }
        for index in 0..self.waiting.len() {
            let row = self.waiting[index] as usize;
            self.list.numbers[row] = self.number_of(self.hashes[index], key(index, row), row) as u32;
        }
        self.waiting.clear();
        self.hashes.clear();
    }

    fn number_deferred(&mut self) {
        let Numbered { keys, numbers, .. } = &mut self.list;
        let keys: &mut dyn Any = keys;
        if let Some(keys) = keys.downcast_mut::<Vec<Text>>() {
            self.short_texts.number_deferred(keys, |row, number| numbers[row] = number);
        } else if let Some(keys) = keys.downcast_mut::<Vec<String>>() {
            self.short_texts.number_deferred(keys, |row, number| numbers[row] = number);
        }
        let mut keys = std::mem::take(&mut self.waiting_keys);
        self.number_waiting(|index, _| &keys[index]);
        keys.clear();
        self.waiting_keys = keys;
    }

    #[inline(never)]
    fn hand_over(&mut self, then: Then) {
        self.number_deferred();
        let Numbered { keys, numbers, combined, .. } = &self.list;
        let forget = self.policy.learn(keys.len(), numbers, *combined);
        self.since_compared += numbers.len();
        if self.since_compared >= COMPARED_AMONG || then == Then::EndOfBatch {
            self.since_compared = 0;
        }
        self.list.then = if forget { Then::Forget } else { then };
        self.target.take(&mut self.list);
        if forget {
            self.list.keys.clear();
            if !self.list.unshared {
                self.index.clear();
                self.short_texts.clear();
            }
            self.list.unshared = self.policy.is_paused();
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

impl<K: Key, T> KeyedEmitter<K, (K, T)> {
    /// The same as [`emit_list`](Self::emit_list), for tuples that hold their keys.
    pub(super) fn emit_pairs(&mut self, pairs: &mut Vec<(K, T)>) {
        self.list.numbers.resize(pairs.len(), 0);
        if self.list.unshared {
            for (row, (key, _)) in pairs.iter().enumerate() {
                self.list.numbers[row] = self.add(key.clone()) as u32;
            }
        } else if pairs.first().is_some_and(|(key, _)| as_text(key).is_some()) {
            for (row, (key, _)) in pairs.iter().enumerate() {
                if let Some(short) = as_text(key).and_then(ShortText::of) {
                    self.short_texts.defer(short, row);
                } else {
                    self.hashes.push(self.index.hash(key));
                    self.waiting.push(row as u32);
                }
            }
        } else if size_of::<K>() > 0 || self.list.keys.is_empty() {
            self.hashes.extend(pairs.iter().map(|(key, _)| self.index.hash(key)));
            self.waiting.extend(0..pairs.len() as u32);
        }
        self.number_waiting(|_, row| &pairs[row].0);
        std::mem::swap(&mut self.list.tuples, pairs);
        self.hand_over(Then::More);
    }
}

impl<K, T> fmt::Debug for KeyedEmitter<K, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyedEmitter").field("keys", &self.list.keys.len()).finish_non_exhaustive()
    }
}
