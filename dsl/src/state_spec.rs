use std::fmt;
use std::sync::Arc;

use crate::Guarantee;
use crate::store::Store;

/// A state's kind and its store. [`Opaque`], [`Transactional`] and [`NonTransactional`] make one.
///
/// Where the log and every state share a store with transactions, as they do by default, a batch commits in one
/// transaction and every kind is as exact as its spout. The kinds differ only elsewhere.
#[derive(Clone)]
#[non_exhaustive]
#[doc(alias = "StateFactory")]
pub struct StateSpec {
    pub(crate) kind: Guarantee,
    pub(crate) placement: Placement,
}

#[derive(Clone)]
pub enum Placement {
    Embedded,
    Memory,
    WithLog,
    In(Arc<dyn Store>),
}

macro_rules! kind {
    ($(#[$attribute:meta])* $kind:ident) => {
        $(#[$attribute])*
        #[derive(Debug)]
        pub enum $kind {}

        impl $kind {
            /// In the embedded store, in the folder that `Config::data_dir` names.
            pub fn embedded() -> StateSpec {
                StateSpec { kind: Guarantee::$kind, placement: Placement::Embedded }
            }

            /// In memory, for a topology that keeps nothing.
            #[doc(alias = "MemoryMapState")]
            pub fn memory() -> StateSpec {
                StateSpec { kind: Guarantee::$kind, placement: Placement::Memory }
            }

            /// Wherever the batch log is, so that the `Config` alone decides.
            pub fn with_log() -> StateSpec {
                StateSpec { kind: Guarantee::$kind, placement: Placement::WithLog }
            }

            /// In this store.
            pub fn in_store(store: impl Store) -> StateSpec {
                StateSpec { kind: Guarantee::$kind, placement: Placement::In(Arc::new(store)) }
            }
        }
    };
}

kind! {
    /// State that undoes a failed attempt, and so is exact behind any replayable spout. Choose it unless you have
    /// measured that you need another.
    #[doc(alias = "OpaqueMap")]
    Opaque
}

kind! {
    /// State that skips the keys that a failed attempt wrote. It writes less than [`Opaque`], and is exact if the
    /// spout is transactional and the functions are deterministic.
    #[doc(alias = "TransactionalMap")]
    Transactional
}

kind! {
    /// State that stores bare values, and applies a batch again after a failure: at least once.
    #[doc(alias = "NonTransactionalMap")]
    NonTransactional
}

impl fmt::Debug for StateSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StateSpec").field("kind", &self.kind).finish_non_exhaustive()
    }
}
