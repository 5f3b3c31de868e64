use std::hash::Hash;

use crate::{Key, Text};

/// A key that borrows from a tuple, for [`KeyedEmitter::emit`](super::KeyedEmitter::emit).
///
/// It must hash exactly as its owned key does.
pub trait KeyRef: Hash {
    /// The key that is stored.
    type Owned: Key;

    /// Whether this is that key.
    fn matches(&self, key: &Self::Owned) -> bool;

    /// Copies the key, the first time that it is seen.
    fn to_key(&self) -> Self::Owned;

    /// The key, if it is a [`Text`].
    #[doc(hidden)]
    #[inline]
    fn as_text(&self) -> Option<&str> {
        None
    }
}

impl KeyRef for str {
    type Owned = Text;

    #[inline]
    fn matches(&self, key: &Text) -> bool {
        key == self
    }

    #[inline]
    fn to_key(&self) -> Text {
        self.into()
    }

    #[inline]
    fn as_text(&self) -> Option<&str> {
        Some(self)
    }
}

impl<T: Key> KeyRef for [T] {
    type Owned = Vec<T>;

    fn matches(&self, key: &Vec<T>) -> bool {
        key == self
    }

    fn to_key(&self) -> Vec<T> {
        self.to_vec()
    }
}

impl<B: Key> KeyRef for (&str, B) {
    type Owned = (Text, B);

    fn matches(&self, key: &(Text, B)) -> bool {
        key.0 == self.0 && key.1 == self.1
    }

    fn to_key(&self) -> (Text, B) {
        (self.0.into(), self.1.clone())
    }
}
