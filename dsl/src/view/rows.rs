//! The two kinds of node that every verb is made of: one that changes each row, and one that remembers rows.

use std::rc::Rc;

use super::circuit::{Maintainer, Update};
use super::datum::{Datum, Row};
use crate::exec::{Context, Local, Operator, Step};
use crate::plan::{Port, Verb};
use crate::state::Delta;
use crate::tuples::{CHUNK, Tuples};
use crate::verbs::each_of;
use crate::{Error, Key, Stream, Txid, Value};

/// The rows that each batch adds and takes back.
#[derive(Clone)]
pub(super) struct Rows<K: Key, V: Value>(pub Stream<Delta<K, V>>);

impl<K: Key, V: Value> Rows<K, V> {
    #[track_caller]
    pub(super) fn flat_map<G: Key, W: Value, I: IntoIterator<Item = (G, W)>>(
        self,
        verb: Verb,
        function: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> Rows<G, W> {
        self.try_flat_map(verb, move |key, value| Ok(function(key, value)))
    }

    /// A step within a verb, which the drawn graph leaves out.
    #[track_caller]
    pub(super) fn reshape<G: Key, W: Value>(
        self,
        verb: Verb,
        function: impl Fn(K, V) -> (G, W) + Send + Sync + 'static,
    ) -> Rows<G, W> {
        self.flat_map(verb, move |key, value| Some(function(key, value))).internal()
    }

    /// An error fails the batch.
    #[track_caller]
    pub(super) fn try_flat_map<G: Key, W: Value, I: IntoIterator<Item = (G, W)>>(
        self,
        verb: Verb,
        function: impl Fn(K, V) -> Result<I, Error> + Send + Sync + 'static,
    ) -> Rows<G, W> {
        Rows(each_of(&self.0.node(verb), move |_, Delta { key, value, diff, restored }, out| {
            for (key, value) in function(key, value)? {
                out.emit(Delta { key, value, diff, restored });
            }
            Ok(())
        }))
    }

    pub(super) fn internal(self) -> Self {
        Self(self.0.internal())
    }
}

impl<K: Row, V: Value> Rows<K, V> {
    /// Sends the rows by key to a maintainer on each worker. `erase` gives the input that a value is for, and the
    /// value as that wants it; `read` takes what the maintainer makes.
    #[track_caller]
    pub(super) fn maintain<W: Value>(
        self,
        verb: Verb,
        start: impl Fn() -> Box<dyn Maintainer> + Send + Sync + 'static,
        erase: fn(V) -> (usize, Datum),
        read: fn(&Datum) -> W,
    ) -> Rows<K, W> {
        let node = self.0.exchange_deltas(verb).receiver(verb);
        let (deltas, out) = node.output();
        node.run(Box::new(Maintain { start: Box::new(start), erase, read, out }));
        Rows(deltas)
    }
}

/// For a maintainer with one input, that takes the values as they are.
pub(super) fn as_is<V: Row>(value: V) -> (usize, Datum) {
    (0, Datum::new(value))
}

type Start = Box<dyn Fn() -> Box<dyn Maintainer> + Send + Sync>;

struct Maintain<K, V, W> {
    start: Start,
    erase: fn(V) -> (usize, Datum),
    read: fn(&Datum) -> W,
    out: Port<Delta<K, W>>,
}

/// One worker's maintainer, and what it has made of the batch.
struct Maintained {
    maintainer: Box<dyn Maintainer>,
    unsettled: bool,
    results: Vec<Update>,
}

impl Maintained {
    fn of<'a>(local: &'a mut Local, start: &Start) -> &'a mut Self {
        local.get_or(&|| Self { maintainer: start(), unsettled: false, results: Vec::new() })
    }

    /// Does a slice of the work. `emit` gets a key, a value, a difference, and whether the row is restored.
    fn step(&mut self, txid: Txid, emit: &mut dyn FnMut(&Datum, &Datum, isize, bool)) -> Step {
        if self.unsettled {
            if let Some(results) = self.maintainer.settle(txid) {
                self.results = results;
                self.unsettled = false;
            }
        } else if self.results.is_empty() {
            self.results = Vec::new();
            return Step::Done;
        } else {
            for (key, value, time, diff) in self.results.drain(self.results.len().saturating_sub(CHUNK)..) {
                emit(&key, &value, diff, time < txid);
            }
        }
        Step::More
    }
}

impl<K: Row, V: Value, W: Value> Operator for Maintain<K, V, W> {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, deltas: &mut dyn Tuples) -> Result<(), Error> {
        let txid = cx.txid();
        let maintained = Maintained::of(local, &self.start);
        for Delta { key, value, diff, restored } in deltas.typed::<Delta<K, V>>().drain(..) {
            let (input, value) = (self.erase)(value);
            maintained.maintainer.update(input, Datum::new(key), value, (txid, restored), diff);
        }
        maintained.unsettled = true;
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let mut out = cx.output(self.out);
        Ok(Maintained::of(local, &self.start).step(cx.txid(), &mut |key, value, diff, restored| {
            out.emit(Delta { key: key.cloned(), value: (self.read)(value), diff, restored });
        }))
    }
}
