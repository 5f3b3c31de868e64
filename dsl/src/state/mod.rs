//! What a topology remembers from batch to batch, and how it is queried.

mod corrections;
mod custom;
#[cfg(feature = "views")]
mod derived;
mod handle;
mod machine;
mod persist;
mod persister;
mod query;
mod reads;
mod slot;
mod static_state;

pub use custom::{CustomState, State, StateCommit};
#[cfg(feature = "views")]
pub(crate) use derived::{Delta, derive};
pub use handle::MapState;
pub(crate) use handle::StateHandle;
pub(crate) use machine::{persist, persist_each};
pub(crate) use persister::{KeyRejects, Logic, Places, Update};
pub use query::{MapGet, MapScan, Query, SnapshotGet};
pub(crate) use reads::{Found, gather_found};
pub use slot::Slot;
pub use static_state::{BulkSource, StaticState};

pub use crate::plan::StateRecover;
pub use crate::state_spec::{NonTransactional, Opaque, StateSpec, Transactional};
