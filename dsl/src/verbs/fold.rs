//! Running an aggregator over the tuples that one worker has of a batch, as a whole or by key.

use std::marker::PhantomData;
use std::rc::Rc;

use crate::aggregate::{Aggregator, BatchInfo};
use crate::exec::{Context, Local, Operator, Step};
use crate::keys::Groups;
use crate::plan::{Port, Verb};
use crate::tuples::{CHUNK, Tuples};
use crate::{Emitter, Error, Key, Stream};

impl<T: Send + 'static> Stream<T> {
    #[track_caller]
    pub(crate) fn fold<A: Aggregator<T>>(self, verb: Verb, aggregator: A) -> Stream<A::Output> {
        let node = self.node(verb);
        let (stream, out) = node.output();
        node.run(Box::new(Fold { aggregator, out, input: PhantomData }));
        stream
    }
}

impl<K: Key, T: Send + 'static> Stream<(K, T)> {
    #[track_caller]
    pub(crate) fn fold_groups<A: Aggregator<T>>(self, verb: Verb, aggregator: A) -> Stream<(K, A::Output)> {
        let node = self.node(verb);
        let (stream, out) = node.output();
        node.run(Box::new(FoldGroups { aggregator, out, input: PhantomData }));
        stream
    }
}

struct Fold<T, A: Aggregator<T>> {
    aggregator: A,
    out: Port<A::Output>,
    input: PhantomData<fn(T)>,
}

impl<T: 'static, A: Aggregator<T>> Operator for Fold<T, A> {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let state = match local.get::<Option<A::State>>() {
            Some(state) => state,
            unstarted => unstarted.insert(self.aggregator.init(&BatchInfo::of(cx))),
        };
        let mut out = cx.output(self.out);
        for tuple in tuples.typed().drain(..) {
            self.aggregator.aggregate(state, tuple, &mut Emitter::new(&mut out.outlet()))?;
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let state = match local.get::<Option<A::State>>().take() {
            Some(state) => state,
            None if cx.is_host() => self.aggregator.init(&BatchInfo::of(cx)),
            None => return Ok(Step::Done),
        };
        self.aggregator.complete(state, &mut Emitter::new(&mut cx.output(self.out).outlet()))?;
        Ok(Step::Done)
    }
}

struct FoldGroups<K, T, A: Aggregator<T>> {
    aggregator: A,
    out: Port<(K, A::Output)>,
    input: PhantomData<fn(T)>,
}

/// The groups that take tuples, and those that are being completed.
type Folding<K, S> = (Groups<K, S>, std::vec::IntoIter<(K, S)>);

impl<K: Key, T: 'static, A: Aggregator<T>> Operator for FoldGroups<K, T, A> {
    fn push(&self, cx: &Rc<Context>, local: &mut Local, tuples: &mut dyn Tuples) -> Result<(), Error> {
        let (groups, _) = local.get::<Folding<K, A::State>>();
        let batch = BatchInfo::of(cx);
        let mut out = cx.output(self.out);
        for (key, tuple) in tuples.typed::<(K, T)>().drain(..) {
            let (key, state) = groups.entry(key, || self.aggregator.init(&batch));
            self.aggregator.aggregate(
                state,
                tuple,
                &mut Emitter::new(&mut |made| out.emit((key.clone(), made))),
            )?;
        }
        Ok(())
    }

    fn finish(&self, cx: &Rc<Context>, local: &mut Local) -> Result<Step, Error> {
        let (groups, completing) = local.get::<Folding<K, A::State>>();
        if completing.len() == 0 {
            *completing = groups.take().into_iter();
        }
        let mut out = cx.output(self.out);
        for _ in 0..CHUNK {
            let Some((key, state)) = completing.next() else { return Ok(Step::Done) };
            self.aggregator.complete(state, &mut Emitter::new(&mut |made| out.emit((key.clone(), made))))?;
        }
        Ok(Step::done_if(completing.len() == 0))
    }
}
