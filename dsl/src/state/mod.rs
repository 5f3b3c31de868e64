//! What a topology remembers from batch to batch, and how it is queried.

mod binding;
mod custom;
mod derived;
mod handle;
mod persist;
mod persister;
mod query;
mod shard;
mod slot;
mod spec;
mod static_state;

#[doc(hidden)]
pub use binding::{Binding, Dues, Seed, StoredState, ValueFormat};
pub use custom::{CustomState, State, StateCommit, StateRecover};
#[doc(hidden)]
pub use custom::{CustomStates, CustomTraits};
#[doc(hidden)]
pub use derived::{Delta, derive};
pub use handle::MapState;
#[doc(hidden)]
pub use handle::shard;
#[doc(hidden)]
pub use persist::{Machine, persist};
pub(crate) use persister::{Logic, Turn, WAY_PAST, blame_key, persist_with};
pub use query::{MapGet, MapScan, Query, SnapshotGet};
#[doc(hidden)]
pub use shard::Shard;
pub use slot::Slot;
#[doc(hidden)]
pub use spec::Placement;
pub use spec::{NonTransactional, Opaque, StateSpec, Transactional};
pub use static_state::{BulkSource, StaticState};
