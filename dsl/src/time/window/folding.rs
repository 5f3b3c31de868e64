//! Combiners and reducers, as windows use them.

use crate::aggregate::{AsCombiner, AsReducer, Combiner, Reducer};
use crate::{Error, ErrorKind, Value};

/// A [`Combiner`] or a [`Reducer`] of tuples of type `T`. A tuple of combiners is one too.
#[diagnostic::on_unimplemented(message = "`{Self}` is no combiner or reducer of `{T}`")]
pub trait WindowAggregation<T, Kind> {
    /// What a window's tuples add up to.
    type Value: Value;

    #[doc(hidden)]
    type Folding: Folding<T, Value = Self::Value>;

    #[doc(hidden)]
    fn into_folding(self) -> Self::Folding;
}

/// It cannot be named outside, which seals [`WindowAggregation`].
pub trait Folding<T>: Send + Sync + 'static {
    type Value: Value;
    /// What crosses the exchange for tuples of type `U`.
    type Part<U: Value>: Value;
    /// Whether [`merge`](Self::merge) can be called.
    const MERGES: bool;

    fn zero(&self) -> Self::Value;
    fn add(&self, total: &mut Self::Value, tuple: T) -> Result<(), Error>;
    fn merge(&self, total: &mut Self::Value, later: Self::Value) -> Result<(), Error>;

    fn part(&self, tuple: T) -> Self::Part<T>
    where
        T: Value;

    /// Gives the later part back if the two cannot be made one.
    fn try_join(&self, part: &mut Self::Part<T>, later: Self::Part<T>) -> Option<Self::Part<T>>
    where
        T: Value;

    fn add_part(&self, total: &mut Self::Value, part: Self::Part<T>) -> Result<(), Error>
    where
        T: Value;
}

pub struct ByCombiner<C>(C);
pub struct ByReducer<R>(R);

impl<T, C: Combiner<T>> WindowAggregation<T, AsCombiner> for C {
    type Value = C::Value;
    type Folding = ByCombiner<C>;

    fn into_folding(self) -> ByCombiner<C> {
        ByCombiner(self)
    }
}

impl<T, R: Reducer<T>> WindowAggregation<T, AsReducer> for R {
    type Value = R::Value;
    type Folding = ByReducer<R>;

    fn into_folding(self) -> ByReducer<R> {
        ByReducer(self)
    }
}

impl<T, C: Combiner<T>> Folding<T> for ByCombiner<C> {
    type Value = C::Value;
    type Part<U: Value> = C::Value;
    const MERGES: bool = true;

    fn zero(&self) -> C::Value {
        self.0.zero()
    }

    #[inline]
    fn add(&self, total: &mut C::Value, tuple: T) -> Result<(), Error> {
        self.merge(total, self.0.init(&tuple))
    }

    #[inline]
    fn part(&self, tuple: T) -> C::Value
    where
        T: Value,
    {
        self.0.init(&tuple)
    }

    #[inline]
    fn try_join(&self, part: &mut C::Value, later: C::Value) -> Option<C::Value>
    where
        T: Value,
    {
        if self.0.check(part, &later).is_err() {
            return Some(later);
        }
        self.0.combine(part, later);
        None
    }

    #[inline]
    fn add_part(&self, total: &mut C::Value, part: C::Value) -> Result<(), Error>
    where
        T: Value,
    {
        self.merge(total, part)
    }

    #[inline]
    fn merge(&self, total: &mut C::Value, later: C::Value) -> Result<(), Error> {
        if let Err(cause) = self.0.check(total, &later) {
            return Err(overflow(cause));
        }
        self.0.combine(total, later);
        Ok(())
    }
}

impl<T, R: Reducer<T>> Folding<T> for ByReducer<R> {
    type Value = R::Value;
    type Part<U: Value> = U;
    const MERGES: bool = false;

    fn zero(&self) -> R::Value {
        self.0.init()
    }

    #[inline]
    fn add(&self, total: &mut R::Value, tuple: T) -> Result<(), Error> {
        self.0.reduce(total, tuple);
        Ok(())
    }

    #[inline]
    fn part(&self, tuple: T) -> T
    where
        T: Value,
    {
        tuple
    }

    fn try_join(&self, _: &mut T, later: T) -> Option<T>
    where
        T: Value,
    {
        Some(later)
    }

    #[inline]
    fn add_part(&self, total: &mut R::Value, tuple: T) -> Result<(), Error>
    where
        T: Value,
    {
        self.add(total, tuple)
    }

    fn merge(&self, _: &mut R::Value, _: R::Value) -> Result<(), Error> {
        unreachable!("a reducer keeps whole windows")
    }
}

#[cold]
fn overflow(cause: anyhow::Error) -> Error {
    Error::new(ErrorKind::Input, Error::from(cause))
}

/// The total of one window's parts, which `part` gives by their indexes. A reducer has only one.
pub(super) fn total<'a, T, F: Folding<T>>(
    folding: &F,
    mut indexes: std::ops::Range<usize>,
    part: &dyn Fn(usize) -> &'a F::Value,
) -> Result<F::Value, Error> {
    let Some(first) = indexes.next() else { return Ok(folding.zero()) };
    let mut total = part(first).clone();
    for index in indexes {
        folding.merge(&mut total, part(index).clone())?;
    }
    Ok(total)
}
