//! Tuples whose keys are given as numbers.

use crate::tuples::{Tuples, mismatch};

/// What a [`KeyedEmitter`](super::KeyedEmitter) lends to the steps after it.
pub(crate) struct Numbered<K, T> {
    pub keys: Vec<K>,
    /// Each with the index of its key.
    pub rows: Vec<(u32, T)>,
    pub then: Then,
    /// Each row has its own key, at its own index, and may take it.
    pub unshared: bool,
    /// The last step says here that it combines the tuples of a key.
    pub combined: bool,
}

/// What follows a list of rows.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Then {
    More,
    /// The numbers will be used for other keys.
    Forget,
    EndOfBatch,
}

/// Takes the rows of a list, and passes on what it holds unless more follow.
pub(crate) trait Target<K, T> {
    fn take(&mut self, list: &mut Numbered<K, T>);
}

impl<K, T> Default for Numbered<K, T> {
    fn default() -> Self {
        Self { keys: Vec::new(), rows: Vec::new(), then: Then::More, unshared: false, combined: false }
    }
}

/// It passes only between neighbours in one stage, which never copy it.
impl<K: Send + 'static, T: Send + 'static> Tuples for Numbered<K, T> {
    fn count(&self) -> usize {
        self.rows.len()
    }

    fn clear(&mut self) {
        self.rows.clear();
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
