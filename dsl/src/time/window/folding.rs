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
    /// Whether [`merge`](Self::merge) can be called.
    const MERGES: bool;

    fn zero(&self) -> Self::Value;
    fn add(&self, total: &mut Self::Value, tuple: T) -> Result<(), Error>;
    fn merge(&self, total: &mut Self::Value, later: Self::Value) -> Result<(), Error>;

    /// Like [`add`](Self::add), but gives back a tuple that does not fit.
    fn try_add(&self, total: &mut Self::Value, tuple: T) -> Option<T>;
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
    const MERGES: bool = true;

    fn zero(&self) -> C::Value {
        self.0.zero()
    }

    #[inline]
    fn add(&self, total: &mut C::Value, tuple: T) -> Result<(), Error> {
        self.merge(total, self.0.init(&tuple))
    }

    #[inline]
    fn try_add(&self, total: &mut C::Value, tuple: T) -> Option<T> {
        self.merge(total, self.0.init(&tuple)).err().map(|_| tuple)
    }

    #[inline]
    fn merge(&self, total: &mut C::Value, later: C::Value) -> Result<(), Error> {
        self.0.check(total, &later).map_err(|cause| Error::new(ErrorKind::Input, Error::from(cause)))?;
        self.0.combine(total, later);
        Ok(())
    }
}

impl<T, R: Reducer<T>> Folding<T> for ByReducer<R> {
    type Value = R::Value;
    const MERGES: bool = false;

    fn zero(&self) -> R::Value {
        self.0.init()
    }

    #[inline]
    fn add(&self, total: &mut R::Value, tuple: T) -> Result<(), Error> {
        self.0.reduce(total, tuple);
        Ok(())
    }

    fn try_add(&self, total: &mut R::Value, tuple: T) -> Option<T> {
        self.0.reduce(total, tuple);
        None
    }

    fn merge(&self, _: &mut R::Value, _: R::Value) -> Result<(), Error> {
        unreachable!("a reducer keeps whole windows")
    }
}

/// The total of one window's parts, in order. A reducer has only one.
pub(super) fn total<T, F: Folding<T>>(
    folding: &F,
    mut parts: impl Iterator<Item = F::Value>,
) -> Result<F::Value, Error> {
    let mut total = parts.next().unwrap_or_else(|| folding.zero());
    parts.try_for_each(|part| folding.merge(&mut total, part))?;
    Ok(total)
}
