//! What can follow a [`KeyedEmitter`](super::KeyedEmitter).

use std::sync::Arc;

use super::emitter::Target;
use crate::aggregate::Combiner;
use crate::exec::{Outlet, Poster, Router, Wiring};
use crate::{Data, Key};

/// Puts the keys back, and stays on the worker.
pub(super) struct Rekey<K, T>(pub Outlet<(K, T)>);

impl<K: Key, T> Target<K, T> for Rekey<K, T> {
    fn take(&mut self, keys: &[K], rows: &mut Vec<(u32, T)>) {
        rows.drain(..).for_each(|(number, tuple)| self.0((keys[number as usize].clone(), tuple)));
    }

    fn release(&mut self, _: &[K], _: bool) {}

    fn flush(&mut self) {}
}

/// Posts every tuple to its key's owner, which it works out once per key.
pub(super) struct SendAll<K, T> {
    poster: Poster<(K, T)>,
    router: Router,
    owners: Vec<u32>,
}

impl<K: Key, T: Data> SendAll<K, T> {
    pub(super) fn new(wiring: &Wiring<'_>) -> Self {
        Self { poster: wiring.poster(), router: wiring.router(), owners: Vec::new() }
    }

    fn learn(&mut self, keys: &[K]) {
        let workers = self.poster.hosts().len();
        let new = &keys[self.owners.len()..];
        self.owners.extend(new.iter().map(|key| self.router.owner(key, workers) as u32));
    }

    #[inline]
    fn post(&mut self, keys: &[K], number: u32, tuple: T) {
        self.poster.post(self.owners[number as usize] as usize, (keys[number as usize].clone(), tuple));
    }
}

impl<K: Key, T: Data> Target<K, T> for SendAll<K, T> {
    fn take(&mut self, keys: &[K], rows: &mut Vec<(u32, T)>) {
        self.learn(keys);
        rows.drain(..).for_each(|(number, tuple)| self.post(keys, number, tuple));
    }

    fn release(&mut self, _: &[K], forget: bool) {
        if forget {
            self.owners.clear();
        }
    }

    fn flush(&mut self) {
        self.poster.flush();
    }
}

/// Keeps a partial value for each key, and posts those.
pub(super) struct PreCombine<K, T, C: Combiner<T>> {
    combiner: Arc<C>,
    partials: Vec<Option<C::Value>>,
    touched: Vec<u32>,
    sender: SendAll<K, C::Value>,
}

impl<K: Key, T, C: Combiner<T>> PreCombine<K, T, C> {
    pub(super) fn new(combiner: Arc<C>, wiring: &Wiring<'_>) -> Self {
        Self { combiner, partials: Vec::new(), touched: Vec::new(), sender: SendAll::new(wiring) }
    }
}

impl<K: Key, T, C: Combiner<T>> Target<K, T> for PreCombine<K, T, C> {
    fn take(&mut self, keys: &[K], rows: &mut Vec<(u32, T)>) {
        self.sender.learn(keys);
        self.partials.resize_with(keys.len(), || None);
        // Without a branch between them, the cache misses overlap.
        std::hint::black_box(rows.iter().filter(|row| self.partials[row.0 as usize].is_some()).count());
        for (number, tuple) in rows.drain(..) {
            let part = self.combiner.init(&tuple);
            match &mut self.partials[number as usize] {
                Some(partial) if self.combiner.check(partial, &part).is_ok() => {
                    self.combiner.combine(partial, part)
                }
                // Whether this is an overflow is for the key's owner to say, who knows the total.
                Some(partial) => self.sender.post(keys, number, std::mem::replace(partial, part)),
                untouched => {
                    *untouched = Some(part);
                    self.touched.push(number);
                }
            }
        }
    }

    fn release(&mut self, keys: &[K], forget: bool) {
        for number in self.touched.drain(..) {
            if let Some(partial) = self.partials[number as usize].take() {
                self.sender.post(keys, number, partial);
            }
        }
        self.sender.release(keys, forget);
    }

    fn flush(&mut self) {
        self.sender.flush();
    }
}
