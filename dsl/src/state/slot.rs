use std::fmt;

use crate::shard::Shard;
use crate::{Key, Txid, Value};

/// One key's value in a state, for [`persistent_each`](crate::GroupedStream::persistent_each).
///
/// A key is written back only if its slot was changed or mutably borrowed.
pub struct Slot<'a, K, V> {
    shard: &'a mut Shard<K, V>,
    index: usize,
    txid: Txid,
}

impl<'a, K: Key, V: Value> Slot<'a, K, V> {
    #[inline]
    pub(crate) fn new(shard: &'a mut Shard<K, V>, index: usize, txid: Txid) -> Self {
        Self { shard, index, txid }
    }

    pub(crate) fn key(&self) -> &K {
        self.shard.key(self.index)
    }

    /// The value, if the key has one.
    #[inline]
    pub fn get(&self) -> Option<&V> {
        self.shard.latest(self.index)
    }

    /// The value, to be changed in place.
    #[inline]
    pub fn get_mut(&mut self) -> Option<&mut V> {
        self.get()?;
        self.value_mut().as_mut()
    }

    /// The value, made first if the key has none.
    #[inline]
    pub fn get_or_insert_with(&mut self, make: impl FnOnce() -> V) -> &mut V {
        self.value_mut().get_or_insert_with(make)
    }

    /// The value, which is the default if the key has none.
    pub fn get_or_default(&mut self) -> &mut V
    where
        V: Default,
    {
        self.get_or_insert_with(V::default)
    }

    /// Replaces the value, and returns the old one.
    pub fn set(&mut self, value: V) -> Option<V> {
        self.value_mut().replace(value)
    }

    /// Removes the key from the state, and returns its value.
    #[doc(alias = "multiRemove")]
    pub fn remove(&mut self) -> Option<V> {
        self.get()?;
        self.shard.remove(self.index, self.txid)
    }

    #[inline]
    pub(crate) fn value_mut(&mut self) -> &mut Option<V> {
        self.shard.change(self.index, self.txid)
    }
}

impl<K: Key, V: Value + fmt::Debug> fmt::Debug for Slot<'_, K, V> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Slot").field(&self.get()).finish()
    }
}
