use parking_lot::Mutex;

use crate::pending::{Promise, enlist};
use crate::{Error, Pending};

/// A result that is set once, and that any number of callers can wait for.
pub(crate) struct Latch<T>(Mutex<State<T>>);

enum State<T> {
    Waiting(Vec<Promise<T>>),
    Set(Result<T, Error>),
}

impl<T> Default for Latch<T> {
    fn default() -> Self {
        Self(Mutex::new(State::Waiting(Vec::new())))
    }
}

impl<T: Clone> Latch<T> {
    pub(crate) fn subscribe(&self) -> Pending<T> {
        match &mut *self.0.lock() {
            State::Set(result) => Pending::ready(result.clone()),
            State::Waiting(promises) => enlist(promises),
        }
    }

    /// Does nothing if the result is already set.
    pub(crate) fn set(&self, result: Result<T, Error>) {
        let mut state = self.0.lock();
        let State::Waiting(promises) = &mut *state else { return };
        let promises = std::mem::take(promises);
        *state = State::Set(result.clone());
        drop(state);
        promises.into_iter().for_each(|promise| promise.keep(result.clone()));
    }
}
