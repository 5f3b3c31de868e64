//! One kind of aggregation seen as another.

use std::marker::PhantomData;
use std::sync::Arc;

use super::{Aggregator, BatchInfo, Combiner, Reducer};
use crate::{Emitter, Error, ErrorKind, Value};

/// A reducer that starts from `init` and calls `step` on each tuple.
///
/// ```
/// # use leister::{prelude::*, testing::collect};
/// let spell = fold(String::new(), |word, letter| word.push(letter));
/// assert_eq!(collect([['o', 'x']], |letters| letters.aggregate(spell))?, ["ox"]);
/// # anyhow::Ok(())
/// ```
pub fn fold<T, V, F>(init: V, step: F) -> Fold<V, F>
where
    V: Value + Sync,
    F: Fn(&mut V, T) + Send + Sync + 'static,
{
    Fold { init, step }
}

/// The reducer that [`fold`] makes.
#[derive(Clone, Copy, Debug)]
pub struct Fold<V, F> {
    init: V,
    step: F,
}

impl<T, V: Value + Sync, F: Fn(&mut V, T) + Send + Sync + 'static> Reducer<T> for Fold<V, F> {
    type Value = V;

    fn init(&self) -> V {
        self.init.clone()
    }

    #[inline]
    fn reduce(&self, value: &mut V, tuple: T) {
        (self.step)(value, tuple);
    }
}

/// A combiner as an aggregator. It is still a combiner, so that a chain of them is one too.
pub struct Combining<C>(pub Arc<C>);

/// A combiner as an aggregator of its own partial values.
pub struct Merging<C, T>(pub Arc<C>, pub PhantomData<fn(T)>);

/// A combiner as an aggregator that emits a partial value early where it could take no more. Whether that is an
/// overflow is for the state to say, which knows the total.
pub(super) struct Partials<C>(pub Arc<C>);

/// A reducer as an aggregator.
pub struct Reducing<R>(pub R);

/// An aggregation of a part of each tuple.
pub struct Of<F, A>(pub F, pub A);

#[inline]
fn add<T, C: Combiner<T>>(combiner: &C, total: &mut C::Value, part: C::Value) -> anyhow::Result<()> {
    combiner.check(total, &part).map_err(|cause| Error::new(ErrorKind::Input, Error::from(cause)))?;
    combiner.combine(total, part);
    Ok(())
}

/// The parts of an [`Aggregator`] that starts from `$init` and emits its state at the end.
macro_rules! emits_its_state {
    ($value:ty, |$this:ident| $init:expr) => {
        type State = $value;
        type Output = $value;

        fn init(&self, _: &BatchInfo) -> $value {
            let $this = self;
            $init
        }

        fn complete(&self, value: $value, out: &mut Emitter<'_, $value>) -> anyhow::Result<()> {
            out.emit(value);
            Ok(())
        }
    };
}

impl<T, C: Combiner<T>> Aggregator<T> for Combining<C> {
    emits_its_state!(C::Value, |this| this.0.zero());

    #[inline]
    fn aggregate(&self, total: &mut C::Value, tuple: T, _: &mut Emitter<'_, C::Value>) -> anyhow::Result<()> {
        add(&*self.0, total, self.0.init(&tuple))
    }
}

impl<T: 'static, C: Combiner<T>> Aggregator<C::Value> for Merging<C, T> {
    emits_its_state!(C::Value, |this| this.0.zero());

    #[inline]
    fn aggregate(
        &self,
        total: &mut C::Value,
        part: C::Value,
        _: &mut Emitter<'_, C::Value>,
    ) -> anyhow::Result<()> {
        add(&*self.0, total, part)
    }
}

impl<T, C: Combiner<T>> Aggregator<T> for Partials<C> {
    emits_its_state!(C::Value, |this| this.0.zero());

    #[inline]
    fn aggregate(
        &self,
        partial: &mut C::Value,
        tuple: T,
        out: &mut Emitter<'_, C::Value>,
    ) -> anyhow::Result<()> {
        let part = self.0.init(&tuple);
        match self.0.check(partial, &part) {
            Ok(()) => self.0.combine(partial, part),
            Err(_) => out.emit(std::mem::replace(partial, part)),
        }
        Ok(())
    }
}

impl<T, R: Reducer<T>> Aggregator<T> for Reducing<R> {
    emits_its_state!(R::Value, |this| this.0.init());

    #[inline]
    fn aggregate(&self, value: &mut R::Value, tuple: T, _: &mut Emitter<'_, R::Value>) -> anyhow::Result<()> {
        self.0.reduce(value, tuple);
        Ok(())
    }
}

/// The parts of a [`Combiner`] that leaves values to the one in `self.$field`.
macro_rules! combines_as {
    ($field:tt) => {
        type Value = C::Value;

        fn zero(&self) -> C::Value {
            self.$field.zero()
        }

        #[inline]
        fn combine(&self, total: &mut C::Value, part: C::Value) {
            self.$field.combine(total, part);
        }

        #[inline]
        fn check(&self, total: &C::Value, part: &C::Value) -> anyhow::Result<()> {
            self.$field.check(total, part)
        }
    };
}

impl<T, C: Combiner<T>> Combiner<T> for Combining<C> {
    combines_as!(0);

    #[inline]
    fn init(&self, tuple: &T) -> C::Value {
        self.0.init(tuple)
    }
}

impl<T, U, F: Fn(&T) -> U + Send + Sync + 'static, C: Combiner<U>> Combiner<T> for Of<F, C> {
    combines_as!(1);

    #[inline]
    fn init(&self, tuple: &T) -> C::Value {
        self.1.init(&self.0(tuple))
    }
}

impl<T, U, F: Fn(&T) -> U + Send + Sync + 'static, A: Aggregator<U>> Aggregator<T> for Of<F, A> {
    type State = A::State;
    type Output = A::Output;

    fn init(&self, batch: &BatchInfo) -> A::State {
        self.1.init(batch)
    }

    #[inline]
    fn aggregate(
        &self,
        state: &mut A::State,
        tuple: T,
        out: &mut Emitter<'_, A::Output>,
    ) -> anyhow::Result<()> {
        self.1.aggregate(state, self.0(&tuple), out)
    }

    fn complete(&self, state: A::State, out: &mut Emitter<'_, A::Output>) -> anyhow::Result<()> {
        self.1.complete(state, out)
    }
}
