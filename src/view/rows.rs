//! The two kinds of node that every verb is made of: one that changes each row, and one that remembers rows.

use std::rc::Rc;
use std::sync::Arc;

use leister_dsl::exec::{CHUNK, Env, Mailbox, Operator, Outlet, Step};
use leister_dsl::state::Delta;

use super::Row;
use super::circuit::{Circuit, Recipe, Update};
use super::datum::Datum;
use crate::{Error, Key, Stream, Value};

/// The rows that each batch adds and takes back.
#[derive(Clone)]
pub(super) struct Rows<K: Key, V: Value>(pub Stream<Delta<K, V>>);

impl<K: Key, V: Value> Rows<K, V> {
    #[track_caller]
    pub(super) fn flat_map<G: Key, W: Value, I: IntoIterator<Item = (G, W)>>(
        self,
        verb: &'static str,
        function: impl Fn(K, V) -> I + Send + Sync + 'static,
    ) -> Rows<G, W> {
        self.try_flat_map(verb, move |key, value| Ok(function(key, value)))
    }

    /// A step within a verb, which the drawn graph leaves out.
    #[track_caller]
    pub(super) fn reshape<G: Key, W: Value>(
        self,
        verb: &'static str,
        function: impl Fn(K, V) -> (G, W) + Send + Sync + 'static,
    ) -> Rows<G, W> {
        self.flat_map(verb, move |key, value| Some(function(key, value))).hidden()
    }

    /// An error fails the batch.
    #[track_caller]
    pub(super) fn try_flat_map<G: Key, W: Value, I: IntoIterator<Item = (G, W)>>(
        self,
        verb: &'static str,
        function: impl Fn(K, V) -> Result<I, Error> + Send + Sync + 'static,
    ) -> Rows<G, W> {
        let node = self.0.node(verb);
        let function = Arc::new(function);
        node.build(move |wiring| {
            let function = function.clone();
            let probe = wiring.probe();
            let mut out = wiring.output(0);
            wiring.inlet(move |Delta { key, value, diff, restored }| match function(key, value) {
                Ok(rows) => {
                    rows.into_iter().for_each(|(key, value)| out(Delta { key, value, diff, restored }))
                }
                Err(error) => probe.fail(error),
            });
        });
        Rows(node.output())
    }

    pub(super) fn hidden(self) -> Self {
        Self(self.0.hidden())
    }
}

impl<K: Row, V: Value> Rows<K, V> {
    /// Posts the rows by key to a circuit on each worker. `erase` gives a value's input of the circuit, and the
    /// value as the recipe wants it; `read` takes what the recipe makes.
    #[track_caller]
    pub(super) fn maintain<W: Value>(
        self,
        verb: &'static str,
        recipe: impl Fn() -> Recipe + Send + Sync + 'static,
        erase: fn(V) -> (usize, Datum),
        read: fn(&Datum) -> W,
    ) -> Rows<K, W> {
        let node = self.0.post_by_key(verb, |delta| delta.key.clone()).receiver(verb);
        node.build(move |wiring| {
            let maintainer = Maintainer::<K, V, W> {
                env: wiring.env(),
                mailbox: wiring.mailbox(),
                circuit: Circuit::new(recipe()),
                unsettled: false,
                results: Vec::new(),
                erase,
                read,
                out: wiring.output(0),
            };
            wiring.operator(maintainer);
        });
        Rows(node.output())
    }
}

/// For a recipe with one input, that takes the values as they are.
pub(super) fn as_is<V: Row>(value: V) -> (usize, Datum) {
    (0, Datum::new(value))
}

struct Maintainer<K, V, W> {
    env: Rc<Env>,
    mailbox: Mailbox<Delta<K, V>>,
    circuit: Circuit,
    unsettled: bool,
    results: Vec<Update>,
    erase: fn(V) -> (usize, Datum),
    read: fn(&Datum) -> W,
    out: Outlet<Delta<K, W>>,
}

impl<K: Row, V: Value, W> Operator for Maintainer<K, V, W> {
    fn drain(&mut self) -> Result<Step, Error> {
        let txid = self.env.txid();
        if let Some(deltas) = self.mailbox.next()? {
            for Delta { key, value, diff, restored } in deltas {
                let (input, value) = (self.erase)(value);
                self.circuit.update(input, Datum::new(key), value, txid - u64::from(restored), diff);
            }
            self.unsettled = true;
        } else if self.unsettled {
            if let Some(results) = self.circuit.settle(txid) {
                self.results = results;
                self.unsettled = false;
            }
        } else if self.results.is_empty() {
            self.results = Vec::new();
            return Ok(Step::Done);
        } else {
            for (((_, key), value), time, diff) in
                self.results.drain(self.results.len().saturating_sub(CHUNK)..)
            {
                (self.out)(Delta {
                    key: key.cloned(),
                    value: (self.read)(&value),
                    diff,
                    restored: time < txid,
                });
            }
        }
        Ok(Step::More)
    }
}
