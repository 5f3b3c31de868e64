//! What can follow a [`KeyedEmitter`](super::KeyedEmitter).

use std::rc::Rc;
use std::sync::Arc;

use super::emitter::Target;
use crate::Key;
use crate::aggregate::Combiner;
use crate::exec::{Context, KeyEncoder, Sender};
use crate::plan::Port;

/// Puts the keys back, and stays on the worker.
pub(super) struct Rekey<K, T> {
    pub cx: Rc<Context>,
    pub out: Port<(K, T)>,
}

impl<K: Key, T: Send + 'static> Target<K, T> for Rekey<K, T> {
    fn take(&mut self, keys: &[K], rows: &mut Vec<(u32, T)>) {
        let mut out = self.cx.output(self.out);
        for (number, tuple) in rows.drain(..) {
            out.emit((keys[number as usize].clone(), tuple));
        }
    }

    fn release(&mut self, _: &[K], _: bool) {}

    fn flush(&mut self) {}
}

/// Sends every tuple to its key's owner, which it works out once per key.
pub(super) struct SendAll<K, T> {
    sender: Sender<(K, T)>,
    routing_key: KeyEncoder<K>,
    owners: Vec<u32>,
}

impl<K: Key, T: Send + 'static> SendAll<K, T> {
    pub(super) fn new(cx: &Rc<Context>, routing_key: KeyEncoder<K>) -> Self {
        Self { sender: Sender::new(cx), routing_key, owners: Vec::new() }
    }

    fn learn(&mut self, keys: &[K]) {
        let workers = self.sender.cx.receivers().len();
        for key in &keys[self.owners.len()..] {
            self.owners.push(self.sender.owner((self.routing_key)(key), workers) as u32);
        }
    }

    #[inline]
    fn send(&mut self, keys: &[K], number: u32, tuple: T) {
        self.sender.send(self.owners[number as usize] as usize, (keys[number as usize].clone(), tuple));
    }
}

impl<K: Key, T: Send + 'static> Target<K, T> for SendAll<K, T> {
    fn take(&mut self, keys: &[K], rows: &mut Vec<(u32, T)>) {
        self.learn(keys);
        for (number, tuple) in rows.drain(..) {
            self.send(keys, number, tuple);
        }
    }

    fn release(&mut self, _: &[K], forget: bool) {
        if forget {
            self.owners.clear();
        }
    }

    fn flush(&mut self) {
        self.sender.flush();
    }
}

/// Keeps a partial value for each key, and sends those.
pub(super) struct PreCombine<K, T, C: Combiner<T>> {
    combiner: Arc<C>,
    partials: Vec<Option<C::Value>>,
    touched: Vec<u32>,
    sender: SendAll<K, C::Value>,
}

impl<K: Key, T, C: Combiner<T>> PreCombine<K, T, C> {
    pub(super) fn new(combiner: Arc<C>, sender: SendAll<K, C::Value>) -> Self {
        Self { combiner, partials: Vec::new(), touched: Vec::new(), sender }
    }
}

impl<K: Key, T, C: Combiner<T>> Target<K, T> for PreCombine<K, T, C> {
    fn take(&mut self, keys: &[K], rows: &mut Vec<(u32, T)>) {
        self.sender.learn(keys);
        while self.partials.len() < keys.len() {
            self.partials.push(None);
        }
        // Without a branch between them, the cache misses overlap.
        let mut present = 0;
        for (number, _) in &*rows {
            present += usize::from(self.partials[*number as usize].is_some());
        }
        std::hint::black_box(present);
        for (number, tuple) in rows.drain(..) {
            let part = self.combiner.init(&tuple);
            match &mut self.partials[number as usize] {
                Some(partial) if self.combiner.check(partial, &part).is_ok() => {
                    self.combiner.combine(partial, part)
                }
                // Whether this is an overflow is for the key's owner to say, who knows the total.
                Some(partial) => self.sender.send(keys, number, std::mem::replace(partial, part)),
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
                self.sender.send(keys, number, partial);
            }
        }
        self.sender.release(keys, forget);
    }

    fn flush(&mut self) {
        self.sender.flush();
    }
}
