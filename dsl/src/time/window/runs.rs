//! The half of a session window that comes before the exchange: it combines each key's tuples that follow closely.

use std::rc::Rc;
use std::sync::Arc;

use super::folding::Folding;
use crate::exec::Context;
use crate::grouped::{KeyedSender, Numbered, Numbers, Target, Then};
use crate::time::watermark::WatermarkId;
use crate::tuples::{Parts, Reader, pack, unpack};
use crate::{Data, Key, Value};

/// What a worker adds to a key's sessions.
pub(super) enum Run<T, P> {
    /// A tuple that may be late, or that is for a reducer.
    One(i64, T),
    /// The times of the first and the last of some tuples with no gap between them, and what they add up to.
    Several(i64, i64, P),
}

impl<T, P> Run<T, P> {
    /// Those of its first and its last tuple.
    #[inline]
    pub fn times(&self) -> (i64, i64) {
        match *self {
            Self::One(time, _) => (time, time),
            Self::Several(first, last, _) => (first, last),
        }
    }
}

pub(super) struct KeyedRun<K, T, P>(pub K, pub Run<T, P>);

impl<K: Data, T: Data, P: Data> Parts for KeyedRun<K, T, P> {
    fn pack(&self, out: &mut Vec<u8>) -> anyhow::Result<()> {
        pack(&self.0, out)?;
        pack(&(self.1.times(), matches!(self.1, Run::One(..))), out)?;
        match &self.1 {
            Run::One(_, tuple) => pack(tuple, out),
            Run::Several(_, _, part) => pack(part, out),
        }
    }

    fn unpack(from: &mut Reader<'_>) -> anyhow::Result<Self> {
        let key = unpack(from)?;
        let ((first, last), is_one) = unpack(from)?;
        Ok(Self(
            key,
            if is_one { Run::One(first, unpack(from)?) } else { Run::Several(first, last, unpack(from)?) },
        ))
    }
}

#[derive(Clone)]
pub(super) struct Rules {
    pub gap: i64,
    pub retention: i64,
    pub watermark: WatermarkId,
}

impl Rules {
    /// A tuple from this time on cannot be late, whatever sessions its key has.
    fn punctual_from(&self, cx: &Context) -> i64 {
        let watermarks = self.watermark.on(cx);
        let after_horizon = watermarks.horizon(cx.txid(), self.retention).saturating_sub(self.gap - 1);
        after_horizon.max(watermarks.after(cx.txid() - 1).swept.saturating_add(self.gap))
    }
}

/// The times of its first and last tuple, and its total.
type OpenRun<P> = Option<(i64, i64, P)>;

/// One worker's sender.
pub(super) struct CombineRuns<K, T: Value, F: Folding<T>> {
    rules: Rules,
    folding: Arc<F>,
    /// By key, the run that its next tuple may join.
    open: Vec<OpenRun<F::Part<T>>>,
    touched: Vec<u32>,
    sender: KeyedSender<KeyedRun<K, T, F::Part<T>>>,
}

impl<K: Key, T: Value, F: Folding<T>> CombineRuns<K, T, F> {
    pub fn new(cx: &Rc<Context>, rules: Rules, folding: Arc<F>) -> Self {
        Self { rules, folding, open: Vec::new(), touched: Vec::new(), sender: KeyedSender::new(cx) }
    }

    #[inline(never)]
    fn end_run(&mut self, keys: &[K], number: u32) {
        if let Some((first, last, part)) = self.open[number as usize].take() {
            self.sender
                .send(number, KeyedRun(keys[number as usize].clone(), Run::Several(first, last, part)));
        }
    }
}

impl<K: Key, T: Value, F: Folding<T>> Target<K, (K, (i64, T))> for CombineRuns<K, T, F> {
    fn take(
        &mut self,
        Numbered { keys, numbers, tuples, then, combined, .. }: &mut Numbered<K, (K, (i64, T))>,
    ) {
        let punctual_from =
            if F::MERGES { self.rules.punctual_from(&self.sender.sender.cx) } else { i64::MAX };
        let gap = self.rules.gap;
        *combined = F::MERGES;
        self.sender.learn(keys);
        while self.open.len() < keys.len() {
            self.open.push(None);
        }
        let mut numbers = Numbers::of(numbers);
        for (key, (time, tuple)) in tuples.drain(..) {
            let number = numbers.take();
            if !F::MERGES || time < punctual_from {
                self.end_run(keys, number);
                self.sender.send(number, KeyedRun(key, Run::One(time, tuple)));
                continue;
            }
            let mut part = self.folding.part(tuple);
            match &mut self.open[number as usize] {
                Some((first, last, total)) if time < *last + gap && *first < time + gap => {
                    // Whether this is an overflow is for the key's owner to say, who knows the total.
                    let Some(refused) = self.folding.try_join(total, part) else {
                        *first = time.min(*first);
                        *last = time.max(*last);
                        continue;
                    };
                    part = refused;
                }
                Some(_) => {}
                None => self.touched.push(number),
            }
            self.end_run(keys, number);
            self.open[number as usize] = Some((time, time, part));
        }
        if *then != Then::More {
            for index in 0..self.touched.len() {
                self.end_run(keys, self.touched[index]);
            }
            self.touched.clear();
        }
        self.sender.end_list(*then);
    }
}
