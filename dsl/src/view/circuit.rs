//! One verb's differential dataflow, on a single-threaded timely worker of its own.

use std::cell::RefCell;
use std::rc::Rc;

use differential_dataflow::consolidation::consolidate_updates;
use differential_dataflow::difference::Semigroup;
use differential_dataflow::input::InputSession;
use differential_dataflow::operators::arrange::arrangement::arrange_core;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::trace::implementations::{ValBatcher, ValBuilder, ValSpine};
use differential_dataflow::{AsCollection, Data, Hashable, VecCollection};
use timely::communication::Allocator;
use timely::communication::allocator::thread::Thread;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::probe::Handle;
use timely::dataflow::operators::vec::Map;
use timely::worker::Worker;

use super::datum::Datum;
use crate::Txid;

/// A key behind a hash of it, which settles most comparisons.
type Keyed = (u64, Datum);
type Rows<'scope, V = Datum, R = isize> = VecCollection<'scope, Txid, (Keyed, V), R>;
type Index<'scope, V, R> = Arranged<'scope, TraceAgent<ValSpine<Keyed, V, Txid, R>>>;
/// A key, a value, its batch, and how many copies come or go.
pub(super) type Update = (Datum, Datum, Txid, isize);
pub(super) type Reducer = Box<dyn Fn(&Datum, &[(&Datum, isize)]) -> Datum>;

/// What a circuit makes of each key's values.
pub(super) enum Recipe {
    /// One value, from all of them in order.
    Reduce(Reducer),
    /// Their sum, as an `Option<i128>` that is `None` on overflow. They are `i128`.
    Sum,
    /// Each pair of a value from input 0 and one from input 1, as a `(Datum, Option<Datum>)`.
    Join { keep_unmatched: bool },
}

/// Remembers one verb's rows on one worker.
pub(super) trait Maintainer {
    /// Takes a change in a batch. A restored row counts as one of the batch before.
    fn update(&mut self, input: usize, key: Datum, value: Datum, when: (Txid, bool), diff: isize);

    /// Does some of the work for every batch up to `txid`. At the end it gives their net changes, so that no
    /// later function sees a row that never was.
    fn settle(&mut self, txid: Txid) -> Option<Vec<Update>>;
}

struct Circuit {
    inputs: [InputSession<Txid, (Keyed, Datum), isize>; 2],
    #[allow(clippy::type_complexity)]
    output: Rc<RefCell<Vec<((Keyed, Datum), Txid, isize)>>>,
    probe: Handle<Txid>,
    worker: Worker,
}

impl Recipe {
    pub(super) fn start(self) -> Box<dyn Maintainer> {
        Box::new(Circuit::new(self))
    }
}

impl Circuit {
    fn new(recipe: Recipe) -> Self {
        let mut worker =
            Worker::new(timely::WorkerConfig::default(), Allocator::Thread(Thread::default()), None);
        let mut inputs = [InputSession::new(), InputSession::new()];
        let probe = Handle::new();
        let output = Rc::new(RefCell::new(Vec::new()));
        worker.dataflow(|scope| {
            let [rows, others] = inputs.each_mut().map(|input| input.to_collection(scope));
            let result = match recipe {
                Recipe::Reduce(reducer) => {
                    reduce(rows, move |key, values, out| out.push((reducer(key, values), 1)))
                }
                Recipe::Sum => sum(rows),
                Recipe::Join { keep_unmatched } => join(rows, others, keep_unmatched),
            };
            let output = output.clone();
            result
                .inspect_batch(move |_, updates| output.borrow_mut().extend_from_slice(updates))
                .probe_with(&probe);
        });
        Self { inputs, output, probe, worker }
    }
}

impl Maintainer for Circuit {
    fn update(
        &mut self,
        input: usize,
        key: Datum,
        value: Datum,
        (txid, restored): (Txid, bool),
        diff: isize,
    ) {
        self.inputs[input].update_at(((key.hashed(), key), value), txid - u64::from(restored), diff);
    }

    fn settle(&mut self, txid: Txid) -> Option<Vec<Update>> {
        for input in &mut self.inputs {
            input.advance_to(txid + 1);
            input.flush();
        }
        self.worker.step();
        if self.probe.less_equal(&txid) {
            return None;
        }
        let mut updates = self.output.take();
        consolidate_updates(&mut updates);
        Some(updates.into_iter().map(|(((_, key), value), time, diff)| (key, value, time, diff)).collect())
    }
}

/// Differential's own `arrange_by_key` would exchange rows, and so need them to be `Send`.
fn index<V: Data, R: Semigroup + Data>(rows: Rows<'_, V, R>) -> Index<'_, V, R> {
    arrange_core(rows.inner, Pipeline, "index", ValBatcher::new)
}

type Logic<V, R> = Box<dyn FnMut(&Datum, &[(&V, R)], &mut Vec<(Datum, isize)>)>;

fn reduce<V: Data, R: Semigroup + Data>(
    rows: Rows<'_, V, R>,
    logic: impl FnMut(&Datum, &[(&V, R)], &mut Vec<(Datum, isize)>) + 'static,
) -> Rows<'_> {
    reduce_boxed(rows, Box::new(logic))
}

fn reduce_boxed<V: Data, R: Semigroup + Data>(rows: Rows<'_, V, R>, mut logic: Logic<V, R>) -> Rows<'_> {
    index(rows)
        .reduce_abelian::<_, ValBuilder<_, _, _, _>, ValSpine<Keyed, Datum, Txid, isize>, _, _>(
            "reduce",
            move |(_, key), values, out| logic(key, values, out),
            |buffer, key, updates| {
                buffer.clear();
                buffer
                    .extend(updates.drain(..).map(|(value, txid, diff)| ((key.clone(), value), txid, diff)));
            },
        )
        .as_collection(|key, value| (key.clone(), value.clone()))
}

/// Values become weights, which differential adds up as they arrive, so a key keeps one row however many it has.
/// Each is split into halves whose sums cannot overflow, and a count keeps a key whose sum is zero.
fn sum(rows: Rows<'_>) -> Rows<'_> {
    const LOW: i128 = u64::MAX as i128;
    let weights = rows.inner.map(|((key, value), txid, diff)| {
        let value = *value.get::<i128>();
        let copies = diff as i128;
        ((key, ()), txid, (copies, (value >> 64) * copies, (value & LOW) * copies))
    });
    reduce(weights.as_collection(), |_, totals, out| {
        let (_, high, low): (i128, i128, i128) = totals[0].1;
        out.push((Datum::new((high + (low >> 64)).checked_mul(1 << 64).map(|high| high + (low & LOW))), 1));
    })
}

fn join<'scope>(left: Rows<'scope>, right: Rows<'scope>, keep_unmatched: bool) -> Rows<'scope> {
    let indexed = index(left.clone());
    let pair_up = |right: Rows<'scope>, show: bool| {
        indexed.clone().join_core(index(right), move |key: &Keyed, left: &Datum, right: &Datum| {
            Some((key.clone(), Datum::new((left.clone(), show.then(|| right.clone())))))
        })
    };
    let pairs = pair_up(right.clone(), true);
    if !keep_unmatched {
        return pairs;
    }
    let unit = Datum::new(());
    let keys = reduce(right.map(move |(key, _)| (key, unit.clone())), |_, units, out| {
        out.push((units[0].0.clone(), 1));
    });
    let alone = left.map(|(key, value)| (key, Datum::new((value, None::<Datum>))));
    pairs.concat(alone).concat(pair_up(keys, false).negate())
}
