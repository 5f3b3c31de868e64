//! Tuples whose keys are given as numbers.

use crate::tuples::{Tuples, mismatch};

/// What a [`KeyedEmitter`](super::KeyedEmitter) lends to the steps after it.
pub(crate) struct Numbered<K, T> {
    pub keys: Vec<K>,
    /// For each tuple, the index of its key. In a list of pairs, their padding would make each copy stall.
    pub numbers: Vec<u32>,
    pub tuples: Vec<T>,
    pub then: Then,
    /// Each tuple has its own key, at its own index, and may take it.
    pub unshared: bool,
    /// The last step says here that it combines the tuples of a key.
    pub combined: bool,
}

/// What follows a list.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    More,
    /// The numbers will be used for other keys.
    Forget,
    EndOfBatch,
}

/// Takes the tuples of a list, and passes on what it holds unless more follow.
pub(crate) trait Target<K, T> {
    fn take(&mut self, list: &mut Numbered<K, T>);
}

impl<K, T> Default for Numbered<K, T> {
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            numbers: Vec::new(),
            tuples: Vec::new(),
            then: Then::More,
            unshared: false,
            combined: false,
        }
    }
}

/// It passes only between neighbours in one stage, which never copy it.
impl<K: Send + 'static, T: Send + 'static> Tuples for Numbered<K, T> {
    fn count(&self) -> usize {
        self.tuples.len()
    }

    fn clear(&mut self) {
        self.numbers.clear();
        self.tuples.clear();
    }

    fn bytes(&self) -> usize {
        mismatch()
    }

    fn empty(&self) -> Box<dyn Tuples> {
        mismatch()
    }

    fn move_to(&mut self, _: &mut dyn Tuples) {
        mismatch()
    }
}

/// The numbers of a list's tuples, in order. It empties their list when it is dropped.
pub(crate) struct Numbers<'a>(std::vec::Drain<'a, u32>);

impl<'a> Numbers<'a> {
    #[inline]
    pub fn of(numbers: &'a mut Vec<u32>) -> Self {
        Self(numbers.drain(..))
    }

    #[inline]
    pub fn take(&mut self) -> u32 {
        self.0.next().unwrap_or_default()
    }
}
