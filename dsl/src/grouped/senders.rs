//! What can end a grouped stream.

use std::rc::Rc;
use std::sync::Arc;

use super::numbered::{Numbered, Numbers, Target, Then};
use crate::Key;
use crate::aggregate::Combiner;
use crate::exec::{Context, Sender};
use crate::plan::Port;

/// Puts the keys back, and stays on the worker.
pub(super) struct Rekey<K, T> {
    pub cx: Rc<Context>,
    pub out: Port<(K, T)>,
}

impl<K: Key, T: Send + 'static> Target<K, T> for Rekey<K, T> {
    fn take(&mut self, list: &mut Numbered<K, T>) {
        let mut out = self.cx.output(self.out);
        let mut numbers = Numbers::of(&mut list.numbers);
        for tuple in list.tuples.drain(..) {
            out.emit((list.keys[numbers.take() as usize].clone(), tuple));
        }
    }
}

/// Sends messages to their keys' owners, which it works out once for each key.
pub(crate) struct KeyedSender<M> {
    pub sender: Sender<M>,
    workers: usize,
    owners: Vec<u32>,
}

impl<M: Send + 'static> KeyedSender<M> {
    pub fn new(cx: &Rc<Context>) -> Self {
        Self { sender: Sender::new(cx), workers: cx.receivers().len(), owners: Vec::new() }
    }

    pub fn learn<K: Key>(&mut self, keys: &[K]) {
        for key in &keys[self.owners.len()..] {
            self.owners.push(self.sender.owner(key, self.workers) as u32);
        }
    }

    #[inline]
    pub fn send(&mut self, number: u32, message: M) {
        self.sender.send(self.owners[number as usize] as usize, message);
    }

    pub fn end_list(&mut self, then: Then) {
        match then {
            Then::More => {}
            Then::Forget => self.owners.clear(),
            Then::EndOfBatch => self.sender.flush(),
        }
    }
}

impl<K: Key, V: Send + 'static> KeyedSender<(K, V)> {
    /// Sends what `value` makes of each tuple, for a list whose keys are not shared.
    #[inline]
    fn send_unshared<T>(&mut self, list: &mut Numbered<K, T>, value: impl Fn(T) -> V) {
        let mut keys = list.keys.drain(..);
        list.numbers.clear();
        for tuple in list.tuples.drain(..) {
            let Some(key) = keys.next() else { break };
            let owner = self.sender.owner(&key, self.workers);
            self.sender.send(owner, (key, value(tuple)));
        }
    }
}

/// Sends every tuple.
impl<K: Key, T: Send + 'static> Target<K, T> for KeyedSender<(K, T)> {
    fn take(&mut self, list: &mut Numbered<K, T>) {
        if list.unshared {
            self.send_unshared(list, |tuple| tuple);
        }
        self.learn(&list.keys);
        let mut numbers = Numbers::of(&mut list.numbers);
        for tuple in list.tuples.drain(..) {
            let number = numbers.take();
            self.send(number, (list.keys[number as usize].clone(), tuple));
        }
        self.end_list(list.then);
    }
}

/// Keeps a partial value for each key, and sends those.
pub(super) struct PreCombine<K, T, C: Combiner<T>> {
    combiner: Arc<C>,
    partials: Vec<Option<C::Value>>,
    touched: Vec<u32>,
    sender: KeyedSender<(K, C::Value)>,
}

impl<K: Key, T, C: Combiner<T>> PreCombine<K, T, C> {
    pub(super) fn new(cx: &Rc<Context>, combiner: Arc<C>) -> Self {
        Self { combiner, partials: Vec::new(), touched: Vec::new(), sender: KeyedSender::new(cx) }
    }

    #[inline(never)]
    fn send(sender: &mut KeyedSender<(K, C::Value)>, keys: &[K], number: u32, partial: C::Value) {
        sender.send(number, (keys[number as usize].clone(), partial));
    }
}

impl<K: Key, T, C: Combiner<T>> Target<K, T> for PreCombine<K, T, C> {
    fn take(&mut self, list: &mut Numbered<K, T>) {
        let Self { combiner, partials, touched, sender } = self;
        list.combined = true;
        if list.unshared {
            sender.send_unshared(list, |tuple| combiner.init(&tuple));
        }
        let Numbered { keys, numbers, tuples, then, .. } = list;
        sender.learn(keys);
        while partials.len() < keys.len() {
            partials.push(None);
        }
        let partials = &mut partials[..];
        // Without a branch between them, the cache misses overlap.
        let mut present = 0;
        for number in &*numbers {
            present += usize::from(partials[*number as usize].is_some());
        }
        std::hint::black_box(present);
        for (&number, tuple) in numbers.iter().zip(&*tuples) {
            let part = combiner.init(tuple);
            match &mut partials[number as usize] {
                Some(partial) if combiner.check(partial, &part).is_ok() => combiner.combine(partial, part),
                // Whether this is an overflow is for the key's owner to say, who knows the total.
                Some(partial) => Self::send(sender, keys, number, std::mem::replace(partial, part)),
                untouched => {
                    *untouched = Some(part);
                    touched.push(number);
                }
            }
        }
        numbers.clear();
        tuples.clear();
        if *then != Then::More {
            for number in touched.drain(..) {
                if let Some(partial) = partials[number as usize].take() {
                    Self::send(sender, keys, number, partial);
                }
            }
        }
        sender.end_list(*then);
    }
}
